/* The key that `PUBLIC_KEY=... make` compiled in. */
#ifndef TANK_EVENTS_BUILT_IN_KEY_H
#define TANK_EVENTS_BUILT_IN_KEY_H

/* PEM, in whole lines; empty when there is none. */
extern const char tank_built_in_key[];

#endif
