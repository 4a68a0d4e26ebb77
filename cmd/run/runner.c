#include "run/runner.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/stop.h"

static void fail(struct tank_runner *runner, const struct tank_err *err)
{
	if (err->code != EINTR)
		tank_cli_report(err);
	runner->has_failed = true;
}

static bool is_ending(const struct tank_runner *runner)
{
	/* A follower that went on without a partition would hide that it had failed. */
	return runner->has_failed || tank_stop_signal() ||
	       (runner->consume.follow && runner->stream.has_failed);
}

static int settle(void *context, struct tank_err *err)
{
	struct tank_runner *runner = context;

	if (runner->to && tank_relay_settle(&runner->output, err))
		return -1;
	return runner->dead_letter ? tank_relay_settle(&runner->rejects, err) : 0;
}

static int add_jobs(struct tank_runner *runner, struct tank_err *err)
{
	while (runner->jobs.count < runner->stream.sources.count) {
		struct tank_job *job = tank_array_add(&runner->jobs);

		if (!job)
			return tank_fail_memory(err);
		job->source = runner->stream.sources.items[runner->jobs.count - 1];
	}
	return 0;
}

/* When a job that has a batch may start; INT64_MAX while it is paused. */
static int64_t start_time(struct tank_runner *runner, struct tank_job *job, int64_t now)
{
	const struct tank_pace *pace = &runner->consume.pace;
	struct tank_bucket *bucket = &job->source->bucket;

	if (tank_pace_rate(pace) && !job->is_paid) {
		job->is_paid = tank_bucket_take(bucket, &pace->rate, now, job->count, job->count);
		if (!job->is_paid)
			return tank_bucket_due(bucket);
	}
	return tank_pace_is_paused(pace) ? INT64_MAX : job->retry_at;
}

/* Returns whether any batch waits, and lowers *due to when the first of those can start. */
static bool start_jobs(struct tank_runner *runner, int64_t *due)
{
	size_t count = runner->jobs.count, first = runner->turn;
	bool has_waiting = false;
	struct tank_err err;

	for (size_t i = 0;
	     i < count && runner->running < runner->most_running && !is_ending(runner); i++) {
		struct tank_job *job = &runner->jobs.items[(first + i) % count];

		if (!job->count && tank_job_gather(runner, job, &err))
			fail(runner, &err);
		if (!job->count || job->is_running || runner->has_failed)
			continue;

		int64_t now = tank_monotonic_ns(), start = start_time(runner, job, now);
		if (start > now) {
			has_waiting = true;
			*due = TANK_MIN(*due, start);
			continue;
		}
		runner->turn = (first + i + 1) % count;
		if (tank_job_start(runner, job, &err))
			fail(runner, &err);
	}
	return has_waiting;
}

/* Returns the milliseconds until a running command's next deadline. */
static int64_t time_to_deadline(const struct tank_runner *runner)
{
	int64_t deadline = TANK_FOREVER;

	for (size_t i = 0; i < runner->jobs.count; i++)
		if (runner->jobs.items[i].is_running)
			deadline = TANK_MIN(deadline, runner->jobs.items[i].child.deadline);
	return deadline == TANK_FOREVER ? deadline : TANK_MAX(deadline - tank_monotonic_ms(), 0);
}

static int await_news(struct tank_runner *runner, int children, int64_t due, struct tank_err *err)
{
	struct pollfd news = { .fd = children, .events = POLLIN };
	int64_t deadline = time_to_deadline(runner);
	int64_t paced = tank_pace_patience(&runner->consume.pace, due);
	int64_t patience = TANK_MIN(deadline, paced);

	/* After a stop request tank_stop_poll no longer waits, and the commands are to finish. */
	if (is_ending(runner)) {
		poll(&news, 1, (int)TANK_MIN(deadline, INT32_MAX));
		return 0;
	}
	if (runner->consume.follow && runner->running < runner->most_running)
		return tank_stream_wait(&runner->stream, &news, patience, err);
	return tank_stop_poll(&news, 1, patience) < 0 ? tank_fail(err, errno, "wait") : 0;
}

static void conclude_jobs(struct tank_runner *runner)
{
	struct tank_err err;

	tank_children_collect();
	for (size_t i = 0; i < runner->jobs.count; i++) {
		struct tank_job *job = &runner->jobs.items[i];

		if (job->is_running && tank_child_tend(&job->child) &&
		    tank_job_conclude(runner, job, &err))
			fail(runner, &err);
	}
}

static void work(struct tank_runner *runner, int children)
{
	struct tank_pace *pace = &runner->consume.pace;
	bool follows = runner->consume.follow;
	struct tank_err err;

	for (;;) {
		int64_t due = INT64_MAX;

		tank_pace_refresh(pace);
		/* With every slot always taken, new records would otherwise never be noticed. */
		if (follows && !is_ending(runner) &&
		    tank_stream_wait(&runner->stream, &(struct pollfd){ .fd = -1 }, 0, &err))
			fail(runner, &err);
		if (add_jobs(runner, &err))
			fail(runner, &err);

		bool has_waiting = start_jobs(runner, &due);
		if (has_waiting && !follows && !runner->running && tank_pace_is_paused(pace) &&
		    tank_pace_fail_paused(&err))
			fail(runner, &err);
		if (!runner->running && (is_ending(runner) || (!has_waiting && !follows)))
			return;
		if (await_news(runner, children, due, &err))
			fail(runner, &err);
		conclude_jobs(runner);
	}
}

static int open_all(struct tank_runner *runner, const struct tank_dir *root, const char *topic,
		    struct tank_err *err)
{
	struct tank_membership *membership = &runner->consume.membership;
	struct tank_stream_options reading = {
		.selection = &runner->consume.selection,
		.membership = membership,
		.rate = tank_pace_rate(&runner->consume.pace),
		.on_failure = tank_cli_on_failure,
	};

	membership->on_locked = settle;
	membership->context = runner;
	tank_stream_init(&runner->stream, &reading);
	if ((runner->to &&
	     tank_relay_open(&runner->output, root, runner->to, membership->name, err)) ||
	    (runner->dead_letter &&
	     tank_relay_open(&runner->rejects, root, runner->dead_letter, membership->name, err)))
		return -1;
	return tank_stream_add(&runner->stream, root, topic, err);
}

void tank_runner_run(struct tank_runner *runner, const struct tank_dir *root, const char *topic)
{
	struct tank_err err;
	int children = tank_children_open(&err);

	if (children < 0 || open_all(runner, root, topic, &err)) {
		fail(runner, &err);
	} else {
		work(runner, children);
		if (!runner->is_broken &&
		    (tank_stream_save(&runner->stream, &err) || settle(runner, &err)))
			fail(runner, &err);
	}
	for (size_t i = 0; i < runner->jobs.count; i++)
		tank_job_clear(&runner->jobs.items[i]);
	free(runner->jobs.items);
	/* The group's locks go last, so that no other run starts beside a write of ours. */
	tank_relay_close(&runner->output);
	tank_relay_close(&runner->rejects);
	tank_stream_close(&runner->stream);
	tank_children_close();
}
