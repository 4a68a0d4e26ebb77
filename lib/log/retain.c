#include "log/retain.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/stop.h"
#include "base/units.h"
#include "log/cleaner.h"
#include "log/leftovers.h"
#include "log/spans.h"

struct expiry {
	struct tank_upkeep *upkeep;
	const struct tank_retention *retention;
	int64_t count, bytes; /* of the closed segments that are left */
	size_t removed;
};

#define EXPLAIN(step, ...) snprintf((step)->reason, sizeof(step)->reason, __VA_ARGS__)

/* Decides on the oldest segment that is left. */
static void judge(const struct expiry *expiry, struct tank_step *step)
{
	const int64_t *limits = expiry->upkeep->config.values;
	int64_t max_count = limits[TANK_RETENTION_SEGMENTS], max_age = limits[TANK_RETENTION_MS];
	int64_t max_bytes = limits[TANK_RETENTION_BYTES];
	int64_t age = TANK_MAX(expiry->upkeep->options.now - step->segment->appended, 0);

	step->action = TANK_REMOVE;
	if (step->segment->next <= expiry->retention->before_offset) {
		EXPLAIN(step, "below offset %" PRId64, expiry->retention->before_offset);
	} else if (max_age && age > max_age) {
		EXPLAIN(step, "last append %s ago; the limit is %s", tank_label_duration(age).text,
			tank_label_duration(max_age).text);
	} else if (max_count && expiry->count > max_count) {
		EXPLAIN(step, "%" PRId64 " closed segments; the limit is %" PRId64, expiry->count,
			max_count);
	} else if (max_bytes && expiry->bytes > max_bytes) {
		EXPLAIN(step, "%s in closed segments; the limit is %s",
			tank_label_size(expiry->bytes).text, tank_label_size(max_bytes).text);
	} else {
		step->action = TANK_KEEP;
		if (max_age)
			EXPLAIN(step, "expires in %s", tank_label_duration(max_age - age).text);
		else
			EXPLAIN(step,
				max_count || max_bytes ? "within the limits" : "no limit is set");
	}
}

static int remove_expired(struct expiry *expiry, struct tank_err *err)
{
	struct tank_upkeep *upkeep = expiry->upkeep;

	expiry->count = (int64_t)upkeep->closed.count;
	for (size_t i = 0; i < upkeep->closed.count; i++)
		expiry->bytes += upkeep->closed.items[i].size;
	for (size_t i = 0; i < upkeep->closed.count; i++) {
		struct tank_step step = { .segment = &upkeep->closed.items[i] };

		judge(expiry, &step);
		if (step.action == TANK_REMOVE && i > expiry->removed) {
			step.action = TANK_KEEP; /* the log must have no hole */
			EXPLAIN(&step, "an earlier segment stays");
		}
		if (step.action == TANK_REMOVE) {
			if (tank_stop_signal())
				return tank_fail(err, EINTR, "%s", upkeep->part->dir.path);
			if (tank_upkeep_remove(upkeep, step.segment, err))
				return -1;
			expiry->removed++;
			expiry->count--;
			expiry->bytes -= step.segment->size;
		}
		tank_upkeep_report(upkeep, &step);
	}
	return 0;
}

/* Leftovers would count twice toward the limits, and outlive the segment that replaced them. */
static int clear_leftovers(struct tank_upkeep *upkeep, struct tank_err *err)
{
	struct tank_cleaner cleaner;
	bool may_have_some =
		tank_cleaner_load(upkeep->part, &cleaner, err) || cleaner.is_unfinished;

	tank_cleaner_free(&cleaner);
	return may_have_some ? tank_leftovers_clear(upkeep, err) : 0;
}

static int roll(struct tank_upkeep *upkeep, int64_t before_offset, struct tank_err *err)
{
	if (before_offset && before_offset == upkeep->active.next)
		return tank_upkeep_roll(upkeep, "all of it is to go", err);
	return tank_upkeep_roll_if_due(upkeep, upkeep->config.values[TANK_RETENTION_MS], err);
}

static int expire(struct tank_upkeep *upkeep, const struct tank_retention *retention,
		  struct tank_err *err)
{
	struct expiry expiry = { .upkeep = upkeep, .retention = retention };

	if (remove_expired(&expiry, err))
		return -1;
	tank_upkeep_tell_active(upkeep);
	if (!expiry.removed || upkeep->options.is_dry)
		return 0;
	if (tank_upkeep_sync(upkeep, err))
		return -1;
	return tank_spans_prune(upkeep->part, upkeep->closed.items[expiry.removed - 1].next, err);
}

int tank_retain(struct tank_upkeep *upkeep, const struct tank_retention *retention,
		struct tank_err *err)
{
	struct tank_err deferred;

	if (retention->before_offset > upkeep->active.next)
		return tank_fail_as(
			err, TANK_OUT_OF_RANGE,
			"%s: offset %" PRId64 " is past the log, which ends before %" PRId64,
			upkeep->part->dir.path, retention->before_offset, upkeep->active.next);
	/* These two need space, and a full disk is just when the removals must go ahead. */
	int roll_rc = roll(upkeep, retention->before_offset, &deferred);
	int clear_rc = clear_leftovers(upkeep, roll_rc ? err : &deferred);
	if (expire(upkeep, retention, err))
		return -1;
	if (!roll_rc && !clear_rc)
		return 0;
	*err = deferred;
	return -1;
}
