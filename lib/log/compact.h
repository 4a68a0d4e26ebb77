/*
 * Compaction: of a partition's closed records, only the newest of each key stays. This file decides
 * whether a run is due and keeps its books; marks.h finds the dead records, sweep.h drops them.
 */
#ifndef TANK_LOG_COMPACT_H
#define TANK_LOG_COMPACT_H

#include "log/upkeep.h"

struct tank_compaction {
	int64_t memory; /* for the key table and the marks */
	bool force;	/* roll now, and ignore the ratio */
};

int tank_compact(struct tank_upkeep *upkeep, const struct tank_compaction *compaction,
		 struct tank_err *err);

#endif
