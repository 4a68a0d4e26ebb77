/* Entries of one size, found by a name of any bytes and kept in the order in which they came. */
#ifndef TANK_EVENTS_ROSTER_H
#define TANK_EVENTS_ROSTER_H

#include "base/buf.h"

/* Each entry begins with a struct tank_bytes, its name, which the roster owns and ends with NUL. */
struct tank_roster {
	size_t entry_size;
	TANK_ARRAY(void *) entries;
	struct tank_bytes **slots;
	size_t slot_count;
	uint64_t seed;
};

#define TANK_ROSTER_OF(type) ((struct tank_roster){ .entry_size = sizeof(type) })

/* NULL when there is none. */
void *tank_roster_find(const struct tank_roster *roster, struct tank_bytes name);
/* Adds a zeroed entry if there is none. NULL when memory runs out. */
void *tank_roster_get(struct tank_roster *roster, struct tank_bytes name);
/* Frees everything; the roster can be used again. */
void tank_roster_clear(struct tank_roster *roster);

#endif
