#include <errno.h>
#include <unistd.h>

#include "base/stop.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cli/print_options.h"
#include "log/stream.h"

enum {
	TAIL = TANK_LONG_ONLY,
	SINCE,
	UNTIL,
	MERGE
};

static const struct tank_option options[] = {
	{ 'p', "partitions", "LIST", "only these partitions, such as 0,2-3" },
	{ 'o', "offset", "WHERE", "start each at beginning, end, N or -N" },
	{ TAIL, "tail", "N", "only the newest N records of the topic" },
	{ SINCE, "since", "TIME", "only records stamped at or after TIME" },
	{ UNTIL, "until", "TIME", "only records stamped before TIME" },
	{ 'k', "key", "KEY", "only records with this key" },
	{ 'c', "count", "N", "stop after N records" },
	{ MERGE, "merge", NULL, "interleave the partitions by timestamp" },
	{ 'f', "follow", NULL, "go on printing what is appended" },
	TANK_PRINT_OPTIONS,
	{ 0 },
};

static const struct tank_command command = {
	.name = "tank-cat",
	.usage = "[OPTION]... TOPIC...",
	.summary = "Print the records of topics, one value a line.",
	.options = options,
	.example = "tank-cat logs --since 1hour -F '%p:%o %s\\n'\ntank-cat logs -f | grep install",
};

struct cat {
	struct tank_selection selection;
	struct tank_print_options print;
	bool has_offset, has_tail, merge, follow;
	uint64_t left; /* of --count */

	struct tank_dir root;
	struct tank_stream stream;
	struct tank_printer printer;
	struct tank_output output;
};

static void take_option(struct cat *cat, int key, const char *argument)
{
	struct tank_selection *selection = &cat->selection;
	struct tank_err err;

	switch (key) {
	case 'p':
		tank_cli_check_option(
			tank_partition_set_parse(&selection->partitions, argument, &err), &err);
		break;
	case 'o':
		tank_cli_check_option(tank_start_parse(argument, &selection->start, &err), &err);
		cat->has_offset = true;
		break;
	case TAIL:
		selection->start = (struct tank_start){ TANK_AT_TAIL, tank_cli_int(0, INT64_MAX) };
		cat->has_tail = cat->merge = true;
		break;
	case SINCE:
		selection->filter.since = tank_cli_time();
		break;
	case UNTIL:
		selection->filter.until = tank_cli_time();
		break;
	case 'k':
		selection->filter.key = tank_bytes_of(argument);
		break;
	case 'c':
		cat->left = (uint64_t)tank_cli_int(0, INT64_MAX);
		break;
	case MERGE:
		cat->merge = true;
		break;
	case 'f':
		cat->follow = true;
		break;
	default:
		tank_print_option(&cat->print, key, argument);
	}
}

static void parse_options(struct cat *cat)
{
	const char *argument;

	cat->selection.filter = TANK_NO_FILTER;
	cat->left = UINT64_MAX;
	for (int key; (key = tank_cli_option(&argument));)
		take_option(cat, key, argument);
	if (!tank_cli.operand_count)
		tank_cli_usage_error("name a topic");
	if (cat->has_offset && cat->has_tail)
		tank_cli_usage_error("give only one of --offset and --tail");
}

/* Prints what the stream has for now, and flushes it. */
static int print_available(struct cat *cat, struct tank_err *err)
{
	struct tank_run run;

	while (cat->left && !tank_stop_signal() &&
	       tank_stream_next(&cat->stream, cat->left, &run)) {
		struct tank_provenance from = { run.source->topic->name, run.source->partition,
						run.source->cursor.is_append_time };

		tank_printer_print(&cat->printer, &cat->output.buf, &from, run.records, run.count);
		cat->left -= run.count;
		if (tank_output_is_full(&cat->output) && tank_output_flush(&cat->output, err))
			return -1;
	}
	return tank_output_flush(&cat->output, err);
}

static int print_all(struct cat *cat, struct tank_err *err)
{
	/* Watching for no event still tells of a reader that has gone, which an idle log never
	 * would. */
	struct pollfd reader = { .fd = cat->output.is_pipe ? STDOUT_FILENO : -1 };

	while (print_available(cat, err) == 0) {
		/* A follower that went on without a partition would hide that it had failed. */
		if (!cat->follow || !cat->left || tank_stop_signal() || cat->stream.has_failed ||
		    !cat->stream.topics.count)
			return 0;
		if (tank_stream_wait(&cat->stream, &reader, TANK_FOREVER, err))
			return -1;
		if (reader.revents)
			return tank_fail(err, EPIPE, "standard output");
	}
	return -1;
}

int main(int argc, char **argv)
{
	static struct cat cat;
	struct tank_err err;

	tank_cli_start(&command, argc, argv);
	parse_options(&cat);
	tank_output_open(&cat.output);
	if (tank_printer_init(&cat.printer, &cat.print, cat.output.is_terminal, &err) ||
	    tank_root_open(tank_cli.dir, false, &cat.root, &err))
		tank_cli_die(&err);
	tank_stop_catch();
	tank_stream_init(&cat.stream,
			 &(struct tank_stream_options){ .selection = &cat.selection,
							.merge = cat.merge,
							.on_failure = tank_cli_on_failure });
	for (int i = 0; i < tank_cli.operand_count; i++)
		if (tank_stream_add(&cat.stream, &cat.root, tank_cli.operands[i], &err))
			tank_cli_report(&err);

	if (print_all(&cat, &err) && err.code != EINTR) {
		if (err.code == EPIPE)
			tank_cli_die_quietly();
		tank_cli_report(&err);
	}
	if (!cat.follow)
		tank_cli_die_if_stopped();
	tank_stream_close(&cat.stream);
	tank_printer_free(&cat.printer);
	tank_output_close(&cat.output);
	tank_dir_close(&cat.root);
	return tank_cli_finish();
}
