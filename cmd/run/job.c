/* One batch: gathering it, running the command on it, and what becomes of it then. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/stop.h"
#include "base/units.h"
#include "log/staged.h"
#include "run/runner.h"

#define LONGEST_BACK_OFF_MS INT64_C(300000)

void tank_job_clear(struct tank_job *job)
{
	tank_buf_free(&job->input);
	tank_buf_free(&job->dead_letters);
	tank_buf_free(&job->child.output);
	free(job->offsets.items);
	job->source->is_held = false;
	*job = (struct tank_job){ .source = job->source };
}

static void keep_for_dead_letter(struct tank_job *job, const struct tank_run *run)
{
	for (size_t i = 0; i < run->count; i++) {
		int64_t *offset = tank_array_add(&job->offsets);

		if (offset)
			*offset = run->records[i].offset;
		else
			job->dead_letters.failed = true;
		tank_staged_add(&job->dead_letters,
				&(struct tank_staged){ .record = run->records[i] });
	}
}

int tank_job_gather(struct tank_runner *runner, struct tank_job *job, struct tank_err *err)
{
	struct tank_source *source = job->source;
	struct tank_run run;

	while (job->count < runner->batch &&
	       tank_stream_take(&runner->stream, source, runner->batch - job->count, &run)) {
		struct tank_provenance from = { source->topic->name, source->partition,
						source->cursor.is_append_time };

		tank_printer_print(&runner->printer, &job->input, &from, run.records, run.count);
		if (runner->dead_letter)
			keep_for_dead_letter(job, &run);
		if (!job->count)
			job->first = run.records[0].offset;
		job->last = run.records[run.count - 1].offset;
		job->count += run.count;
	}
	source->is_held = job->count > 0;
	return job->input.failed || job->dead_letters.failed ? tank_fail_memory(err) : 0;
}

static int export_number(const char *name, int64_t value)
{
	char text[24];

	snprintf(text, sizeof text, "%" PRId64, value);
	return setenv(name, text, 1);
}

int tank_job_start(struct tank_runner *runner, struct tank_job *job, struct tank_err *err)
{
	if (setenv("TANK_TOPIC", job->source->topic->name, 1) ||
	    export_number("TANK_PARTITION", job->source->partition) ||
	    export_number("TANK_FIRST_OFFSET", job->first) ||
	    export_number("TANK_LAST_OFFSET", job->last))
		return tank_fail_memory(err);
	tank_buf_free(&job->child.output);
	if (tank_child_start(&job->child, &runner->command, tank_buf_bytes(&job->input), err))
		return -1;
	job->is_running = true;
	runner->running++;
	return 0;
}

/* Records with no key keep their order, by all going to one partition. */
static int add(struct tank_relay *relay, const struct tank_job *job,
	       const struct tank_record *record, struct tank_err *err)
{
	struct tank_checkpoint *checkpoint = &relay->checkpoint;

	checkpoint->keyless = job->source->partition % checkpoint->partitions;
	return tank_checkpoint_add(checkpoint, record, TANK_ANY_PARTITION, err);
}

static int stage_output(struct tank_runner *runner, const struct tank_job *job,
			struct tank_err *err)
{
	struct tank_bytes rest = tank_buf_bytes(&job->child.output);
	int64_t now = tank_now();

	for (int64_t number = 1; rest.len; number++) {
		const uint8_t *end = memchr(rest.data, '\n', rest.len);
		struct tank_bytes line = { rest.data, end ? (size_t)(end - rest.data) : rest.len };
		size_t used = line.len + (end != NULL);
		struct tank_record record;
		int partition, rc = tank_parser_parse(&runner->parser, line, now, &record,
						      &partition, err);

		if (rc < 0 || (rc > 0 && add(&runner->output, job, &record, err))) {
			tank_checkpoint_discard(&runner->output.checkpoint);
			return tank_fail_in(err, "line %" PRId64 " of the output of %s", number,
					    runner->command.argv[0]);
		}
		rest = (struct tank_bytes){ rest.data + used, rest.len - used };
	}
	return 0;
}

static void add_header(struct tank_buf *headers, const char *name, const char *value)
{
	tank_headers_add(headers,
			 (struct tank_header){ tank_bytes_of(name), tank_bytes_of(value) });
}

static int stage_dead_letters(struct tank_runner *runner, const struct tank_job *job,
			      const char *cause, struct tank_err *err)
{
	struct tank_bytes rest = tank_buf_bytes(&job->dead_letters);
	struct tank_buf headers = { 0 };
	char partition[24], offset[24];
	struct tank_staged staged;
	int rc = 0;

	snprintf(partition, sizeof partition, "%d", job->source->partition);
	for (size_t i = 0; rc == 0 && tank_staged_next(&rest, &staged); i++) {
		snprintf(offset, sizeof offset, "%" PRId64, job->offsets.items[i]);
		headers.len = 0;
		tank_buf_add(&headers, staged.record.headers.data, staged.record.headers.len);
		add_header(&headers, "tank.topic", job->source->topic->name);
		add_header(&headers, "tank.partition", partition);
		add_header(&headers, "tank.offset", offset);
		add_header(&headers, "tank.group", runner->consume.membership.name);
		add_header(&headers, "tank.error", cause);
		staged.record.headers = tank_buf_bytes(&headers);
		rc = headers.failed ? tank_fail_memory(err) :
				      add(&runner->rejects, job, &staged.record, err);
	}
	tank_buf_free(&headers);
	if (rc == 0)
		return 0;
	tank_checkpoint_discard(&runner->rejects.checkpoint);
	return tank_fail_in(err, "%s; and %s cannot take the records", cause, runner->dead_letter);
}

/* `relay` is NULL when nothing is to be appended. */
static int commit(struct tank_runner *runner, struct tank_job *job, struct tank_relay *relay,
		  struct tank_err *err)
{
	job->source->member.delivered = job->last + 1;
	tank_job_clear(job);
	runner->is_broken =
		relay ? tank_relay_commit(relay, &runner->stream, (struct tank_bytes){ 0 }, err) :
			tank_stream_save(&runner->stream, err);
	return -runner->is_broken;
}

static void name_batch(const struct tank_job *job, struct tank_err *err)
{
	const struct tank_source *source = job->source;

	if (job->count == 1)
		tank_err_prefix(err, "%s/%d: offset %" PRId64, source->topic->name,
				source->partition, job->first);
	else
		tank_err_prefix(err, "%s/%d: offsets %" PRId64 "-%" PRId64, source->topic->name,
				source->partition, job->first, job->last);
}

static bool is_output_closed(void)
{
	struct pollfd output = { .fd = STDOUT_FILENO };

	return poll(&output, 1, 0) > 0 && output.revents & (POLLERR | POLLHUP);
}

static int handle_failure(struct tank_runner *runner, struct tank_job *job, struct tank_err *err)
{
	const struct tank_err cause = *err;

	name_batch(job, err);
	/* The same Ctrl-C reaches the command, and that is no fault of these records. */
	if (tank_stop_signal())
		return 0;
	/* Nor is a closed pipe, which would make dead letters of all the rest. */
	if (!runner->to && is_output_closed()) {
		runner->has_lost_reader = runner->has_failed = true;
		return 0;
	}
	if (job->failures++ < runner->retries) {
		int64_t delay = runner->retry_delay;

		for (int64_t i = 1; i < job->failures && delay && delay < LONGEST_BACK_OFF_MS; i++)
			delay = TANK_MIN(2 * delay, LONGEST_BACK_OFF_MS);
		tank_explain("%s; trying again in %s", err->msg, tank_label_duration(delay).text);
		job->retry_at = tank_monotonic_ns() + delay * TANK_MILLION;
		return 0;
	}
	if (!runner->dead_letter) {
		tank_err_append(err, "; the position stays at %" PRId64,
				job->source->member.delivered);
		return -1;
	}

	const struct tank_err placed = *err;
	if (stage_dead_letters(runner, job, cause.msg, err)) {
		name_batch(job, err);
		return -1;
	}
	if (commit(runner, job, &runner->rejects, err))
		return -1;
	tank_warn("%s; stored in %s", placed.msg, runner->dead_letter);
	return 0;
}

int tank_job_conclude(struct tank_runner *runner, struct tank_job *job, struct tank_err *err)
{
	job->is_running = false;
	runner->running--;
	if (runner->is_broken)
		return 0;
	if (tank_child_outcome(&job->child, err) ||
	    (runner->to && stage_output(runner, job, err))) {
		err->status = TANK_FAILED;
		return handle_failure(runner, job, err);
	}
	return commit(runner, job, runner->to ? &runner->output : NULL, err);
}
