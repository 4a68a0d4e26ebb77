#include "append/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/stop.h"
#include "cli/progress.h"
#include "format/format.h"

/* A record's tag is its input's number above its line's. */
#define LINE_BITS 44
#define FIRST_LINE_LIMIT (1 * TANK_MIB)
#define PIPE_SIZE (1 << 20)

static bool is_standard_input(const char *path)
{
	return strcmp(path, "-") == 0;
}

static const char *name_of(const struct tank_feed *feed, int input)
{
	if (input >= feed->path_count)
		return "--message";
	return is_standard_input(feed->paths[input]) ? "standard input" : feed->paths[input];
}

int tank_feed_check_inputs(const struct tank_feed *feed, struct tank_err *err)
{
	struct stat st;

	for (int i = 0; i < feed->path_count; i++) {
		const char *path = feed->paths[i];

		if (is_standard_input(path))
			continue;
		if (stat(path, &st) || faccessat(AT_FDCWD, path, R_OK, AT_EACCESS))
			return tank_fail(err, errno, "%s", path);
		if (S_ISDIR(st.st_mode))
			return tank_fail(err, EISDIR, "%s", path);
	}
	return 0;
}

/* A glob such as *.log can catch one, and it would grow as it is read until the disk is full. */
static bool is_own_segment(const struct tank_topic *topic, const char *path)
{
	char *real = is_standard_input(path) ? NULL : realpath(path, NULL);
	struct tank_segment segment;
	struct stat st;
	bool is_own = real && tank_format_of_file(strrchr(real, '/') + 1, &segment) &&
		      stat(dirname(dirname(real)), &st) == 0 && st.st_dev == topic->device &&
		      st.st_ino == topic->inode;

	free(real);
	return is_own;
}

static int fail_at_line(const struct tank_feed *feed, int64_t line, struct tank_err *err)
{
	/* A write that fails concerns earlier lines, which tank_feed_explain_failure names. */
	if (tank_writer_has_failed(feed->writer) || (feed->once && feed->once->has_failed))
		return -1;
	if (feed->terminator == TANK_NO_TERMINATOR || !feed->path_count)
		return tank_fail_in(err, "%s", name_of(feed, feed->input));
	return tank_fail_in(err, "%s: line %" PRId64, name_of(feed, feed->input), line);
}

static inline int parse_line(struct tank_feed *feed, struct tank_bytes line, int64_t now,
			     struct tank_record *record, int *partition, struct tank_err *err)
{
	*partition = feed->partition;
	if (feed->lines.number == 1 && tank_parser_check_start(&feed->parser, line, err))
		return -1;
	return tank_parser_parse(&feed->parser, line, now, record, partition, err);
}

static int add_line_once(struct tank_feed *feed, struct tank_bytes line, int64_t now,
			 struct tank_err *err)
{
	struct tank_once *once = feed->once;
	int partition, rc = once->method->admit(once, line, err);
	struct tank_record record;

	if (rc <= 0)
		return rc;
	rc = parse_line(feed, line, now, &record, &partition, err);
	if (rc > 0)
		rc = tank_checkpoint_add(&once->checkpoint, &record, partition, err);
	return rc < 0 ? fail_at_line(feed, feed->lines.number, err) :
			tank_once_pass(once, line, err);
}

static inline int add_line(struct tank_feed *feed, struct tank_bytes line, int64_t now,
			   struct tank_err *err)
{
	if (feed->once)
		return add_line_once(feed, line, now, err);

	int64_t number = feed->lines.number;
	uint64_t tag = (uint64_t)feed->input << LINE_BITS | (uint64_t)number;
	struct tank_record record;
	int partition, rc = parse_line(feed, line, now, &record, &partition, err);
	if (rc > 0)
		rc = tank_writer_add(feed->writer, &record, partition, tag, err);
	return rc < 0 ? fail_at_line(feed, number, err) : 0;
}

int tank_feed_value(struct tank_feed *feed, struct tank_bytes value, struct tank_err *err)
{
	feed->lines.number++;
	return add_line(feed, value, tank_now(), err);
}

/* An endless line must be refused before it has filled the memory. */
static int check_partial_line(struct tank_feed *feed, struct tank_err *err)
{
	size_t len = tank_lines_partial(&feed->lines);

	if (len <= TANK_MAX(feed->line_limit, FIRST_LINE_LIMIT))
		return 0;
	size_t record_limit = tank_writer_record_limit(feed->writer);
	feed->line_limit = tank_parser_line_limit(&feed->parser, record_limit);
	if (len <= feed->line_limit)
		return 0;
	tank_fail(err, 0, "the record is over message.max.bytes (%zu)", record_limit);
	return fail_at_line(feed, feed->lines.number + 1, err);
}

static int add_buffered_lines(struct tank_feed *feed, struct tank_err *err)
{
	int64_t now = tank_now();
	struct tank_bytes line;

	while (tank_lines_next(&feed->lines, &line) ||
	       (!feed->leaves_last_line && tank_lines_last(&feed->lines, &line)))
		if (add_line(feed, line, now, err))
			return -1;
	if (feed->once && feed->once->method->release)
		feed->once->method->release(feed->once);
	return check_partial_line(feed, err);
}

/* Returns the bytes read, or -1. */
static int64_t read_and_add(struct tank_feed *feed, struct tank_err *err)
{
	struct tank_lines *lines = &feed->lines;
	size_t held = tank_lines_partial(lines);

	if (tank_lines_read(lines)) {
		tank_fail(err, errno, "read");
		return fail_at_line(feed, lines->number + 1, err);
	}
	int64_t got = (int64_t)(tank_lines_partial(lines) - held);
	return add_buffered_lines(feed, err) ? -1 : got;
}

/* A file can be read again, but what waits in a pipe would go with it, so that is stored first. */
static int stop_early(struct tank_feed *feed, int fd, bool is_file, struct tank_err *err)
{
	struct tank_lines *lines = &feed->lines;
	int waiting = 0;

	if (is_file || ioctl(fd, FIONREAD, &waiting))
		waiting = 0;
	for (int64_t left = waiting, got = 1; left > 0 && got > 0; left -= got) {
		got = read_and_add(feed, err);
		if (got < 0)
			return -1;
	}
	tank_fail(err, 0, "stopped by a signal%s",
		  tank_lines_partial(lines) && !is_file ? " before the line was complete" : "");
	return fail_at_line(feed, lines->number + 1, err);
}

static int await_input(struct tank_feed *feed, int fd, struct tank_err *err)
{
	return feed->once ? tank_once_wait(feed->once, fd, err) :
			    tank_writer_wait(feed->writer, fd, err);
}

int tank_feed_descriptor(struct tank_feed *feed, int fd, int64_t lines_before, struct tank_err *err)
{
	const char *name = name_of(feed, feed->input);
	struct tank_lines *lines = &feed->lines;
	struct stat st;
	bool is_file = fstat(fd, &st) == 0 && S_ISREG(st.st_mode), is_widened = is_file;

	tank_lines_start(lines, fd, feed->terminator);
	lines->number = lines_before;
	for (int64_t done = 0; !lines->is_at_end;) {
		/* A file never pauses, and the writer sees to its syncs at each round. */
		if (!is_file && await_input(feed, fd, err))
			return -1;
		if (tank_stop_signal())
			return stop_early(feed, fd, is_file, err);
		int64_t got = read_and_add(feed, err);
		if (got < 0)
			return -1;
		done += got;
		if (is_file)
			tank_progress(name, done, st.st_size);
		/* For bulk input only: wide pipes count against a limit that the user's processes
		 * share. */
		if (!is_widened && done > PIPE_SIZE) {
			is_widened = true;
			fcntl(fd, F_SETPIPE_SZ, PIPE_SIZE);
		}
	}
	return 0;
}

int tank_feed_refuse_own_segments(const struct tank_feed *feed, struct tank_err *err)
{
	for (int i = 0; i < feed->path_count; i++)
		if (is_own_segment(tank_writer_topic(feed->writer), feed->paths[i]))
			return tank_fail(err, 0, "%s: is a segment of the topic itself",
					 feed->paths[i]);
	return 0;
}

int tank_feed_inputs(struct tank_feed *feed, struct tank_err *err)
{
	for (; feed->input < feed->path_count; feed->input++) {
		const char *path = feed->paths[feed->input];
		/* O_NONBLOCK: a FIFO with no writer yet must not hold back the records already
		 * read. */
		int fd = is_standard_input(path) ? dup(STDIN_FILENO) :
						   open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

		if (fd < 0)
			return tank_fail(err, errno, "%s: open", name_of(feed, feed->input));
		int rc = tank_feed_descriptor(feed, fd, 0, err);
		close(fd);
		if (rc)
			return -1;
	}
	return 0;
}

void tank_feed_explain_failure(const struct tank_feed *feed, struct tank_err *err)
{
	struct tank_tally tally = tank_writer_tally(feed->writer);
	bool is_one = tally.stored == 1;

	/* Which lines those are does not matter where a rerun finds out by itself. */
	if (feed->once)
		tally.has_unstored = false;
	if (tally.has_unstored && feed->path_count)
		tank_err_append(err, "; stopped at line %" PRIu64 " of %s",
				tally.first_unstored & ((UINT64_C(1) << LINE_BITS) - 1),
				name_of(feed, (int)(tally.first_unstored >> LINE_BITS)));
	const char *doubt = err->code == EHOSTUNREACH || err->code == EROFS ?
				    "written, but not acknowledged" :
				    "written, but not known to be on the disk";
	tank_err_append(err, "; %" PRId64 " record%s %s", tally.stored, is_one ? "" : "s",
			tally.has_sync_failed ? doubt : "stored");
	if (tally.has_unstored && tally.stored && tally.last_stored > tally.first_unstored)
		tank_err_append(err,
				", some of them from later lines that went to other partitions");
}

void tank_feed_free(struct tank_feed *feed)
{
	tank_parser_free(&feed->parser);
	tank_lines_free(&feed->lines);
}
