/*
 * The second half of compaction: writing the segments anew without their dead records, merged
 * where they fit. They are replaced oldest first, each durably before the next, so a tombstone
 * never goes before the values that it deleted.
 */
#ifndef TANK_LOG_SWEEP_H
#define TANK_LOG_SWEEP_H

#include "log/marks.h"
#include "log/rewrite.h"

struct tank_sweep {
	struct tank_upkeep *upkeep;
	struct tank_marks *marks;
	struct tank_cleaner *cleaner; /* saved before a segment is replaced */
	struct tank_rewrite output;
	size_t first, count; /* the closed segments that make up the output */
	bool is_deferred; /* the only one does not change, and is copied only if another joins it */
	bool has_replaced;
};

/* Borrows both. */
struct tank_sweep tank_sweep_of(struct tank_marks *marks, struct tank_cleaner *cleaner);
/* Takes the next closed segment, which is in the marked stretch. */
int tank_sweep_add(struct tank_sweep *sweep, struct tank_err *err);
/* Puts the output in place of the segments that it was made from. */
int tank_sweep_commit(struct tank_sweep *sweep, struct tank_err *err);
void tank_sweep_close(struct tank_sweep *sweep);

/* Whether two closed segments would be merged even if neither changed. */
bool tank_sweep_would_merge(const struct tank_upkeep *upkeep, const struct tank_extent *first,
			    const struct tank_extent *second);

#endif
