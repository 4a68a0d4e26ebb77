/*
 * Holds one period's usage against the licences, and writes alerts as lines of JSON. The order of
 * calls: init; restore, if there is a state; then add and review in any order. It alerts on nothing
 * before the first review, so counts that are read again need not be told from new ones.
 */
#ifndef TANK_EVENTS_MONITOR_H
#define TANK_EVENTS_MONITOR_H

#include "events/inlet.h"
#include "events/licenses.h"
#include "events/period.h"
#include "events/roster.h"

struct tank_sum {
	int64_t bytes, counts;
};

struct tank_account {
	struct tank_bytes name;
	struct tank_sum read;		/* from the input, in this period */
	struct tank_sum judged;		/* as much of that as has been held against the limit */
	struct tank_sum ahead;		/* stamped in the next period, by a clock that runs fast */
	int64_t unaccounted;		/* the judged bytes that came while it had no licence */
	int64_t reached_at, unknown_at; /* when those alerts were last sent, or TANK_NO_TIME */

	/* As of the last review. */
	bool is_licensed;
	int64_t limit, expiry; /* the sum, and the earliest */
};

/* A licence whose expiry has been sent. */
struct tank_lapse {
	struct tank_bytes uuid;
	int64_t expiry;
};

struct tank_monitor {
	/* The caller sets these after init. Other licences take effect at the next full review. */
	struct tank_licenses licenses;
	bool must_announce;

	struct tank_timer timer;
	int64_t alert_interval;
	int64_t now, period_start;
	struct tank_roster accounts, lapses;
	struct tank_buf announced; /* the valid licences, as of the last review */
	bool has_history;	   /* `announced` is known */
	bool is_judging;
	int64_t next_review;
	struct tank_buf unescaped;
	struct tank_skipped skipped;

	/* The caller sends the lines and empties them; then it may save, and clear the flag. */
	struct tank_buf lines;
	bool has_changed;
};

void tank_monitor_init(struct tank_monitor *monitor, struct tank_timer timer,
		       int64_t alert_interval, int64_t now);
void tank_monitor_free(struct tank_monitor *monitor);
/* Finds or makes it. NULL when memory runs out. */
struct tank_account *tank_monitor_account(struct tank_monitor *monitor, struct tank_bytes name);

/* Returns whether that began a new period. A clock that goes back never reopens an old one. */
bool tank_monitor_set_time(struct tank_monitor *monitor, int64_t now);
/* Makes the next review announce, even that of a later run, if the state is saved meanwhile. */
int tank_monitor_owe_announcement(struct tank_monitor *monitor, struct tank_err *err);
int tank_monitor_add(struct tank_monitor *monitor, const struct tank_message *message,
		     struct tank_err *err);
/* Writes the alerts that are due. Cheap when there are none; call it by `next_review`. */
int tank_monitor_review(struct tank_monitor *monitor, struct tank_err *err);

static inline int64_t tank_account_usage(const struct tank_account *account)
{
	return account->judged.bytes - account->unaccounted;
}

#endif
