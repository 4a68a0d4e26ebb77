/* Which file holds the monitor's state, when --state names none. */
#ifndef TANK_MONITOR_STATE_PLACE_H
#define TANK_MONITOR_STATE_PLACE_H

#include "monitor/watch.h"

/* Opens watch->state, locked if the run is going to save it, and sets watch->has_state. */
int state_place_open(struct watch *watch, struct tank_err *err);

#endif
