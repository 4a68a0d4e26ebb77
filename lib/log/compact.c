#include "log/compact.h"

#include <stdio.h>

#include "base/units.h"
#include "log/leftovers.h"
#include "log/sweep.h"

struct run {
	struct tank_upkeep *upkeep;
	const struct tank_compaction *compaction;
	struct tank_cleaner cleaner;
	struct tank_cleaner due; /* the clean offset, and the sightings whose time is up */
};

/* 0 is for ever. */
static int64_t tombstone_age(const struct tank_upkeep *upkeep)
{
	if (upkeep->part->format->upkeep.keeps_tombstones &&
	    upkeep->config.origins[TANK_TOMBSTONE_MS] == TANK_FROM_DEFAULT)
		return 0;
	return upkeep->config.values[TANK_TOMBSTONE_MS];
}

static bool is_due(const struct tank_upkeep *upkeep, const struct tank_sighting *sighting)
{
	int64_t age = tombstone_age(upkeep);

	return age && upkeep->options.now - sighting->time >= age;
}

static int add_sighting(struct tank_cleaner *cleaner, struct tank_sighting sighting,
			struct tank_err *err)
{
	struct tank_sighting *slot = tank_array_add(&cleaner->sightings);

	if (!slot)
		return tank_fail_memory(err);
	*slot = sighting;
	return 0;
}

static int load_books(struct run *run, struct tank_err *err)
{
	struct tank_cleaner *cleaner = &run->cleaner;

	if (tank_cleaner_load(run->upkeep->part, cleaner, err))
		return -1;
	/* Someone has put other segments here, of which it knows nothing. */
	if (cleaner->clean > run->upkeep->active.file.base)
		tank_cleaner_free(cleaner);
	run->due.clean = cleaner->clean;
	for (size_t i = 0; i < cleaner->sightings.count; i++)
		if (is_due(run->upkeep, &cleaner->sightings.items[i]) &&
		    add_sighting(&run->due, cleaner->sightings.items[i], err))
			return -1;
	return 0;
}

static int close_books(struct run *run, struct tank_sighting fresh, struct tank_err *err)
{
	const struct tank_upkeep *upkeep = run->upkeep;
	struct tank_cleaner *cleaner = &run->cleaner;
	size_t kept = 0;

	for (size_t i = 0; i < cleaner->sightings.count; i++)
		if (!is_due(upkeep, &cleaner->sightings.items[i]))
			cleaner->sightings.items[kept++] = cleaner->sightings.items[i];
	cleaner->sightings.count = kept;
	if (fresh.first <= fresh.last) {
		/* Where none ever falls due, one sighting does for all, or the file would only
		 * grow. */
		if (kept && !tombstone_age(upkeep))
			fresh.first = cleaner->sightings.items[--cleaner->sightings.count].first;
		if (add_sighting(cleaner, fresh, err))
			return -1;
	}
	cleaner->clean = upkeep->active.file.base;
	cleaner->is_unfinished = false;
	return upkeep->options.is_dry ? 0 : tank_cleaner_save(upkeep->part, cleaner, err);
}

static bool has_small_neighbours(const struct tank_upkeep *upkeep)
{
	for (size_t i = 1; i < upkeep->closed.count; i++)
		if (tank_sweep_would_merge(upkeep, &upkeep->closed.items[i - 1],
					   &upkeep->closed.items[i]))
			return true;
	return false;
}

/* Judges by names and sizes alone. When there is nothing to do, `why_not` says so. */
static bool has_work(const struct run *run, char *why_not, size_t size)
{
	const struct tank_upkeep *upkeep = run->upkeep;
	double ratio = (double)upkeep->config.values[TANK_CLEANABLE_RATIO] / TANK_MILLION;
	double dirty = 0, total = 0;

	if (run->cleaner.is_unfinished || run->due.sightings.count)
		return true;
	for (size_t i = 0; i < upkeep->closed.count; i++) {
		const struct tank_extent *segment = &upkeep->closed.items[i];

		total += (double)segment->size;
		dirty += segment->next > run->cleaner.clean ? (double)segment->size : 0;
	}
	if (dirty == 0) {
		snprintf(why_not, size, "already compacted");
		return run->compaction->force && has_small_neighbours(upkeep);
	}
	snprintf(why_not, size, "%d%% of closed bytes are new; due at %g%%",
		 (int)(100 * dirty / total), 100 * ratio);
	return run->compaction->force || dirty / total >= ratio;
}

static int mark_and_sweep(struct run *run, struct tank_err *err)
{
	struct tank_marks marks;
	int rc = tank_marks_open(&marks, run->upkeep, &run->due, run->compaction->memory, err);
	struct tank_sweep sweep = tank_sweep_of(&marks, &run->cleaner);

	for (size_t i = 0; rc == 0 && i < run->upkeep->closed.count; i++)
		rc = (i == marks.to && tank_marks_advance(&marks, err)) ||
		     tank_sweep_add(&sweep, err);
	int failed = rc || tank_sweep_commit(&sweep, err) || close_books(run, marks.fresh, err);
	tank_sweep_close(&sweep);
	tank_marks_close(&marks);
	return -failed;
}

/* Whether a segment has gone or been replaced since the survey, as only a dry run can see. */
static bool is_overtaken(const struct tank_upkeep *upkeep)
{
	const struct tank_dir *dir = &upkeep->part->dir;
	struct stat st;

	for (size_t i = 0; i < upkeep->closed.count; i++) {
		const struct tank_extent *segment = &upkeep->closed.items[i];
		bool may_grow = upkeep->has_rolled && i + 1 == upkeep->closed.count;

		if (fstatat(dir->fd, segment->file.name, &st, 0) || st.st_size < segment->size ||
		    (st.st_size > segment->size && !may_grow))
			return true;
	}
	return !upkeep->has_rolled && !tank_dir_has(dir, upkeep->active.file.name);
}

static int explain_damage(const struct tank_upkeep *upkeep, struct tank_err *err)
{
	if (!upkeep->options.is_dry)
		tank_err_append(err, "; compaction stopped there");
	else if (is_overtaken(upkeep))
		tank_fail_as(err, TANK_BUSY, "%s: skipped: another run is maintaining it",
			     upkeep->part->dir.path);
	return -1;
}

static int compact(struct run *run, struct tank_err *err)
{
	struct tank_upkeep *upkeep = run->upkeep;
	char why_not[96];

	if ((run->compaction->force ? tank_upkeep_roll(upkeep, "forced", err) :
				      tank_upkeep_roll_if_due(upkeep, 0, err)) ||
	    load_books(run, err))
		return -1;
	if (!has_work(run, why_not, sizeof why_not)) {
		for (size_t i = 0; i < upkeep->closed.count; i++)
			tank_upkeep_tell(upkeep, &upkeep->closed.items[i], TANK_KEEP, "%s",
					 why_not);
	} else if (tank_leftovers_clear(upkeep, err) || mark_and_sweep(run, err)) {
		return err->status == TANK_DAMAGED ? explain_damage(upkeep, err) : -1;
	}
	tank_upkeep_tell_active(upkeep);
	return 0;
}

int tank_compact(struct tank_upkeep *upkeep, const struct tank_compaction *compaction,
		 struct tank_err *err)
{
	struct run run = { .upkeep = upkeep, .compaction = compaction };
	int rc = upkeep->part->segments.count ? compact(&run, err) : 0;

	tank_cleaner_free(&run.cleaner);
	tank_cleaner_free(&run.due);
	return rc;
}
