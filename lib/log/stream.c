#include "log/stream.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/stop.h"

#define DESCRIPTORS_PER_SOURCE 2
/* What all the partitions of a merge may read ahead between them. */
#define MERGE_LOOKAHEAD (4 * TANK_MIB)
/* A follower that never runs dry still looks up this often, so a busy partition starves no other.
 */
#define FOLLOW_SLICE_MS 50

struct tank_stream_topic {
	struct tank_topic topic;
	int partitions_seen;
};

void tank_stream_init(struct tank_stream *stream, const struct tank_stream_options *options)
{
	*stream = (struct tank_stream){
		.options = *options,
		.spare_descriptors = tank_descriptor_budget(),
		.watch.fd = -1,
	};
}

void tank_stream_close(struct tank_stream *stream)
{
	for (size_t i = 0; i < stream->sources.count; i++) {
		tank_cursor_close(&stream->sources.items[i]->cursor);
		free(stream->sources.items[i]);
	}
	for (size_t i = 0; i < stream->topics.count; i++) {
		tank_topic_close(&stream->topics.items[i]->topic);
		free(stream->topics.items[i]);
	}
	free(stream->sources.items);
	free(stream->topics.items);
	free(stream->heap.items);
	tank_watch_close(&stream->watch);
}

static int fail_gone(const struct tank_topic *topic, struct tank_err *err)
{
	if (tank_dir_has(topic->root, topic->name))
		return tank_fail_as(err, TANK_OUT_OF_RANGE,
				    "%s: the topic was replaced while it was being read",
				    topic->name);
	return tank_fail(err, 0, "%s: the topic was removed while it was being read", topic->name);
}

static void drop(struct tank_stream *stream, struct tank_source *source, struct tank_err *err)
{
	/* Its files vanishing one by one would otherwise read as expiry or damage. */
	if (!tank_topic_is_current(source->topic))
		fail_gone(source->topic, err);
	source->has_failed = stream->has_failed = true;
	tank_cursor_close(&source->cursor);
	stream->options.on_failure(stream->options.context, err);
}

static void set_aside(struct tank_source *source)
{
	if (source && !source->keeps_files)
		tank_reader_rest(&source->cursor.reader);
}

/* Whether the source has records in hand, after reading more if it had none. */
static bool fill(struct tank_stream *stream, struct tank_source *source)
{
	struct tank_err err;

	if (source->has_failed || !source->is_awake)
		return false;
	int rc = tank_cursor_fill(&source->cursor, &err);
	if (rc > 0)
		return true;
	source->is_awake = false;
	if (rc < 0) {
		drop(stream, source, &err);
	} else if (stream->sources.count > 1) {
		tank_cursor_shrink(&source->cursor);
		set_aside(source);
	}
	return false;
}

static void enqueue(struct tank_stream *stream, struct tank_sources *heap,
		    struct tank_source *source)
{
	size_t sharers = TANK_MAX(stream->sources.count, 1);
	struct tank_err err;

	source->cursor.reader.scan.max_lookahead = MERGE_LOOKAHEAD / sharers + 1;
	if (fill(stream, source) && tank_heap_push(heap, source, &err))
		drop(stream, source, &err);
	set_aside(source);
}

/* Each partition stands at its own last N; the oldest of those are not the topic's newest N. */
static void pass_oldest(struct tank_stream *stream, size_t first_source, int64_t surplus)
{
	struct tank_sources heap = { 0 };

	for (size_t i = first_source; i < stream->sources.count; i++)
		enqueue(stream, &heap, stream->sources.items[i]);
	for (struct tank_source *source; surplus > 0 && (source = tank_heap_pop(&heap));) {
		size_t lead = tank_heap_lead(&heap, source);

		lead = TANK_MIN(lead, (size_t)surplus);
		tank_cursor_take(&source->cursor, lead);
		surplus -= (int64_t)lead;
		enqueue(stream, &heap, source);
	}
	free(heap.items);
}

static void follow(struct tank_stream *stream, struct tank_source *source)
{
	tank_watch_source(&stream->watch, source);
	source->cursor.reader.stop = INT64_MAX;
	source->is_awake = true;
}

static int add_source(struct tank_stream *stream, const struct tank_topic *topic, int partition,
		      int64_t *found, struct tank_err *err)
{
	const struct tank_selection *selection = stream->options.selection;
	struct tank_source *source = calloc(1, sizeof *source);
	struct tank_source **slot = source ? tank_array_add(&stream->sources) : NULL;

	if (!slot) {
		free(source);
		return tank_fail_memory(err);
	}
	*slot = source;
	source->topic = topic;
	source->partition = partition;
	source->rank = stream->sources.count;
	source->is_awake = true;
	source->keeps_files = stream->spare_descriptors >= DESCRIPTORS_PER_SOURCE;
	stream->spare_descriptors -= DESCRIPTORS_PER_SOURCE;
	/* A partition that appears while we follow is new from its first record on. */
	if (tank_cursor_open(&source->cursor, topic, partition, selection->filter, err) ||
	    (!stream->is_following &&
	     tank_start_seek(selection->start, &source->cursor, found, err)))
		drop(stream, source, err);
	else if (stream->is_following)
		follow(stream, source);
	set_aside(source);
	return 0;
}

static int add_new_partitions(struct tank_stream *stream, struct tank_stream_topic *entry,
			      struct tank_err *err)
{
	const struct tank_selection *selection = stream->options.selection;
	size_t first_source = stream->sources.count;
	int64_t total = 0;

	for (; entry->partitions_seen < entry->topic.partitions; entry->partitions_seen++) {
		int64_t found = 0;

		if (tank_partition_set_has(&selection->partitions, entry->partitions_seen) &&
		    add_source(stream, &entry->topic, entry->partitions_seen, &found, err))
			return -1;
		total += found;
	}
	if (selection->start.kind == TANK_AT_TAIL && total > selection->start.number)
		pass_oldest(stream, first_source, total - selection->start.number);
	stream->must_gather = true;
	return 0;
}

int tank_stream_add(struct tank_stream *stream, const struct tank_dir *root, const char *topic,
		    struct tank_err *err)
{
	struct tank_stream_topic *entry = calloc(1, sizeof *entry), **slot;

	if (!entry)
		return tank_fail_memory(err);
	if (tank_topic_open(root, topic, &entry->topic, err) == 0 &&
	    tank_partition_set_check(&stream->options.selection->partitions, &entry->topic, err) ==
		    0) {
		slot = tank_array_add(&stream->topics);
		if (slot) {
			*slot = entry;
			stream->spare_descriptors--;
			return add_new_partitions(stream, entry, err);
		}
		tank_fail_memory(err);
	}
	tank_topic_close(&entry->topic);
	free(entry);
	return -1;
}

static struct tank_source *next_merged(struct tank_stream *stream, size_t *count)
{
	if (stream->must_gather) {
		stream->heap.count = 0;
		for (size_t i = 0; i < stream->sources.count; i++)
			enqueue(stream, &stream->heap, stream->sources.items[i]);
	} else if (stream->current) {
		enqueue(stream, &stream->heap, stream->current);
	}
	stream->must_gather = false;

	struct tank_source *source = tank_heap_pop(&stream->heap);
	*count = source ? tank_heap_lead(&stream->heap, source) : 0;
	return source;
}

/* The first pass drains each partition in turn; a follower then takes one run from each. */
static struct tank_source *next_in_turn(struct tank_stream *stream, size_t *count)
{
	for (size_t asked = 0; asked < stream->sources.count; asked++) {
		struct tank_source *source = stream->sources.items[stream->turn];
		bool has_records = fill(stream, source);

		if (!has_records || stream->is_following) {
			stream->turn = (stream->turn + 1) % stream->sources.count;
			set_aside(source);
		}
		if (has_records) {
			*count = source->cursor.count;
			return source;
		}
	}
	return NULL;
}

bool tank_stream_next(struct tank_stream *stream, size_t most, struct tank_run *out)
{
	size_t count = 0;

	if (stream->is_following && tank_monotonic_ms() - stream->woke_at > FOLLOW_SLICE_MS)
		return false;
	stream->current =
		stream->options.merge ? next_merged(stream, &count) : next_in_turn(stream, &count);
	if (!stream->current)
		return false;
	*out = (struct tank_run){ stream->current, stream->current->cursor.records,
				  TANK_MIN(count, most) };
	tank_cursor_take(&stream->current->cursor, out->count);
	return true;
}

static void start_following(struct tank_stream *stream)
{
	stream->is_following = true;
	tank_watch_open(&stream->watch);
	for (size_t i = 0; i < stream->topics.count; i++)
		tank_watch_topic(&stream->watch, &stream->topics.items[i]->topic);
	for (size_t i = 0; i < stream->sources.count; i++)
		follow(stream, stream->sources.items[i]);
	stream->watch.must_poll = true; /* for what changed before the watches were there */
}

static int poll_everything(struct tank_stream *stream, struct tank_err *err)
{
	stream->watch.must_poll = false;
	for (size_t i = 0; i < stream->sources.count; i++)
		stream->sources.items[i]->is_awake = true;
	for (size_t i = 0; i < stream->topics.count; i++) {
		struct tank_stream_topic *entry = stream->topics.items[i];

		if (!tank_topic_is_current(&entry->topic))
			return fail_gone(&entry->topic, err);
		tank_topic_notice_growth(&entry->topic);
		if (add_new_partitions(stream, entry, err))
			return -1;
	}
	return 0;
}

static bool has_awake_source(const struct tank_stream *stream)
{
	for (size_t i = 0; i < stream->sources.count; i++)
		if (stream->sources.items[i]->is_awake && !stream->sources.items[i]->has_failed)
			return true;
	return false;
}

int tank_stream_wait(struct tank_stream *stream, struct pollfd *other, int64_t timeout_ms,
		     struct tank_err *err)
{
	if (!stream->is_following)
		start_following(stream);

	struct pollfd fds[] = { { .fd = stream->watch.fd, .events = POLLIN }, *other };
	int64_t patience = has_awake_source(stream) ? 0 : tank_watch_patience(&stream->watch);
	if (tank_stop_poll(fds, TANK_COUNT(fds), TANK_MIN(patience, timeout_ms)) < 0)
		return tank_fail(err, errno, "wait for records");
	other->revents = fds[1].revents;
	tank_watch_collect(&stream->watch);
	int rc = stream->watch.must_poll ? poll_everything(stream, err) : 0;
	stream->must_gather = true;
	stream->woke_at = tank_monotonic_ms();
	return rc;
}
