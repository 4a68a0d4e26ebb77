#include "log/checkpoint.h"

#include <stdlib.h>

#include "base/hash.h"
#include "log/producers.h"
#include "log/staged.h"
#include "log/tail.h"

static const struct tank_topic *topic_of(const struct tank_checkpoint *checkpoint)
{
	return tank_writer_topic(checkpoint->writer);
}

int tank_checkpoint_open(struct tank_checkpoint *checkpoint, const struct tank_dir *root,
			 const char *topic, const struct tank_checkpoint_options *options,
			 struct tank_err *err)
{
	*checkpoint = (struct tank_checkpoint){ .options = *options };
	checkpoint->options.writing.no_sync = false;

	if (tank_writer_open(root, topic, &checkpoint->options.writing, &checkpoint->writer, err) ||
	    tank_writer_check(checkpoint->writer, &(struct tank_record){ 0 }, 0, err))
		return -1;
	return tank_slot_open(&checkpoint->slot, &tank_checkpoint_kind, topic_of(checkpoint),
			      options->name, err);
}

void tank_checkpoint_close(struct tank_checkpoint *checkpoint)
{
	/* The writer first: the lock must outlast any write that is still on its way. */
	tank_writer_close(checkpoint->writer);
	tank_slot_close(&checkpoint->slot);
	tank_checkpoint_record_free(&checkpoint->record);
	tank_buf_free(&checkpoint->staged);
	free(checkpoint->stored);
	*checkpoint = (struct tank_checkpoint){ 0 };
}

static int count_nothing_stored(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	free(checkpoint->stored);
	checkpoint->stored = calloc(checkpoint->record.shares.count + 1, sizeof(int64_t));
	return checkpoint->stored ? 0 : tank_fail_memory(err);
}

/* Finds how many of a share's pending records are in the log, and syncs those. */
static int count_stored(struct tank_checkpoint *checkpoint, int partition, struct tank_err *err)
{
	const struct tank_share *share = &checkpoint->record.shares.items[partition];
	const struct tank_partition part = tank_partition_of(topic_of(checkpoint), partition);
	struct tank_producers producers = { .next = share->from };
	int rc = tank_producers_catch_up(&producers, &part, INT64_MAX, err);
	const struct tank_producer_state *state =
		tank_producers_find(&producers, checkpoint->record.producer);
	int64_t synced;

	if (rc == 0 && state && state->recent[0].offset >= share->from) {
		const struct tank_produced *last = &state->recent[0];
		int64_t count = tank_sequence_after(last->sequence, last->count - share->sequence);

		checkpoint->stored[partition] = count <= share->pending ? count : 0;
		rc = tank_sync_through(part.topic, partition, last->offset + last->count, &synced,
				       err);
	}
	free(producers.items);
	return rc;
}

/* Hands the writer the records of the saved output that are not in the log. */
static int append_missing(struct tank_checkpoint *checkpoint, struct tank_bytes output,
			  struct tank_err *err)
{
	const struct tank_checkpoint_record *record = &checkpoint->record;
	int64_t *seen = calloc(record->shares.count + 1, sizeof *seen);
	int rc = seen ? 0 : tank_fail_memory(err);
	struct tank_staged staged;

	checkpoint->is_unsynced = true;
	while (rc == 0 && output.len) {
		if (!tank_staged_next(&output, &staged) ||
		    (size_t)staged.partition >= record->shares.count) {
			rc = tank_slot_fail_damaged(&checkpoint->slot, err);
			break;
		}
		int64_t number = seen[staged.partition]++;
		int32_t first = (int32_t)record->shares.items[staged.partition].sequence;
		struct tank_producer producer = { .id = record->producer,
						  .sequence = tank_sequence_after(first, number) };

		if (number >= checkpoint->stored[staged.partition])
			rc = tank_writer_add_as(checkpoint->writer, &staged.record,
						staged.partition, producer, err);
	}
	free(seen);
	return rc ? -1 : tank_writer_send(checkpoint->writer, err);
}

int tank_checkpoint_sync(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	if (!checkpoint->is_unsynced)
		return 0;
	if (tank_writer_finish(checkpoint->writer, err))
		return -1;
	checkpoint->is_unsynced = false;
	checkpoint->completed_serial = checkpoint->record.serial;
	return 0;
}

static void copy_bytes(struct tank_buf *to, struct tank_bytes from)
{
	to->len = 0;
	tank_buf_add(to, from.data, from.len);
}

/* None of a remade output was stored, so its owner is free to make another. */
static void take_back(struct tank_checkpoint_record *record)
{
	for (size_t i = 0; i < record->shares.count; i++)
		record->shares.items[i].pending = 0;
	record->is_pending = false;
	copy_bytes(&record->progress, tank_buf_bytes(&record->earlier));
}

static int complete(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	struct tank_checkpoint_record *record = &checkpoint->record;
	int64_t pending = 0, stored = 0;

	/* Records that outlived their checkpoint in a power cut would be added again. */
	if (tank_slot_sync(&checkpoint->slot, err) || count_nothing_stored(checkpoint, err))
		return -1;
	for (size_t i = 0; i < record->shares.count; i++) {
		if (record->shares.items[i].pending && count_stored(checkpoint, (int)i, err))
			return -1;
		pending += record->shares.items[i].pending;
		stored += checkpoint->stored[i];
	}
	checkpoint->was_pending = true;
	if (stored == pending)
		checkpoint->completed_serial = record->serial;
	else if (record->is_remade && !stored)
		take_back(record);
	else if (record->is_remade)
		checkpoint->must_remake = true;
	else if (append_missing(checkpoint, tank_buf_bytes(&record->output), err))
		return tank_fail_in(err, "completing an interrupted run");
	return tank_checkpoint_sync(checkpoint, err);
}

int tank_checkpoint_lock(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	struct tank_checkpoint_record *record = &checkpoint->record;
	unsigned how = checkpoint->options.wait ? TANK_LOCK_WAIT : 0;

	checkpoint->was_pending = checkpoint->must_remake = false;
	if (tank_slot_lock(&checkpoint->slot, 0, 1, how, err) ||
	    tank_checkpoint_record_load(&checkpoint->slot, record, err) < 0)
		return -1;
	if (!record->serial) {
		record->producer = tank_random() | TANK_CHECKPOINT_ID_BIT;
		record->is_remade = checkpoint->options.is_remade;
		record->keyless = tank_random() % topic_of(checkpoint)->partitions;
	}
	if (record->serial != checkpoint->completed_serial && record->is_pending &&
	    complete(checkpoint, err))
		return -1;
	if (!checkpoint->staged.len) {
		checkpoint->partitions = checkpoint->must_remake ? (int)record->partitions :
								   topic_of(checkpoint)->partitions;
		checkpoint->keyless = (int)(record->keyless % checkpoint->partitions);
		checkpoint->first_keyless = checkpoint->keyless;
	}
	return 0;
}

void tank_checkpoint_unlock(struct tank_checkpoint *checkpoint)
{
	tank_slot_unlock(&checkpoint->slot, 0, 1);
}

int tank_checkpoint_add(struct tank_checkpoint *checkpoint, const struct tank_record *record,
			int partition, struct tank_err *err)
{
	struct tank_staged staged = { *record, partition, partition != TANK_ANY_PARTITION };

	if (!staged.is_chosen)
		staged.partition = tank_route(record, checkpoint->partitions, checkpoint->keyless);
	if (tank_writer_check(checkpoint->writer, record, staged.partition, err))
		return -1;
	if (checkpoint->staged.len > TANK_CHECKPOINT_OUTPUT_MAX)
		return tank_fail(err, 0, "more than %zu MiB of output in one step",
				 TANK_CHECKPOINT_OUTPUT_MAX / TANK_MIB);
	tank_staged_add(&checkpoint->staged, &staged);
	if (checkpoint->options.writing.spread && !record->key.data)
		checkpoint->keyless = (checkpoint->keyless + 1) % checkpoint->partitions;
	return checkpoint->staged.failed ? tank_fail_memory(err) : 0;
}

void tank_checkpoint_discard(struct tank_checkpoint *checkpoint)
{
	checkpoint->staged.len = 0;
	checkpoint->keyless = checkpoint->first_keyless;
}

/* Where the partition ends, and an offset that even a power cut cannot bring the end below. */
static int find_end(const struct tank_topic *topic, int partition, int64_t *end, int64_t *floor,
		    struct tank_err *err)
{
	struct tank_partition part = tank_partition_of(topic, partition);
	struct tank_tail tail = { 0 };
	int rc = tank_tail_find(&part, &tail, err);

	*end = tail.end;
	*floor = tail.has_hint ? tail.hint.mark.at.offset : tail.segment.base;
	tank_partition_close(&part);
	return rc;
}

/* The pending records are in the log and synced: they become part of the past. */
static int retire_pending(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	struct tank_checkpoint_record *record = &checkpoint->record;

	for (size_t i = 0; i < record->shares.count; i++) {
		struct tank_share *share = &record->shares.items[i];

		if (!share->pending)
			continue;
		if (find_end(topic_of(checkpoint), (int)i, &share->end, &share->from, err))
			return -1;
		share->sequence = tank_sequence_after((int32_t)share->sequence, share->pending);
		share->pending = 0;
	}
	record->output.len = record->earlier.len = 0;
	record->is_pending = false;
	return 0;
}

static int count_staged(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	struct tank_bytes rest = tank_buf_bytes(&checkpoint->staged);
	struct tank_staged staged;
	int64_t end;

	while (tank_staged_next(&rest, &staged)) {
		struct tank_share *share =
			tank_checkpoint_share(&checkpoint->record, staged.partition);

		if (!share)
			return tank_fail_memory(err);
		if (!share->pending++ &&
		    find_end(topic_of(checkpoint), staged.partition, &end, &share->from, err))
			return -1;
	}
	return count_nothing_stored(checkpoint, err);
}

static int save_staged(struct tank_checkpoint *checkpoint, struct tank_bytes progress,
		       struct tank_err *err)
{
	struct tank_checkpoint_record *record = &checkpoint->record;

	/* The last output first: once it is replaced here, nothing could add it again. */
	if (tank_checkpoint_sync(checkpoint, err) || retire_pending(checkpoint, err) ||
	    count_staged(checkpoint, err))
		return -1;
	record->is_pending = true;
	record->partitions = checkpoint->partitions;
	record->keyless = checkpoint->first_keyless;
	if (record->is_remade)
		copy_bytes(&record->earlier, tank_buf_bytes(&record->progress));
	else
		copy_bytes(&record->output, tank_buf_bytes(&checkpoint->staged));
	copy_bytes(&record->progress, progress);
	return tank_checkpoint_record_save(&checkpoint->slot, record, err);
}

int tank_checkpoint_commit(struct tank_checkpoint *checkpoint, struct tank_bytes progress,
			   struct tank_err *err)
{
	if ((!checkpoint->must_remake && save_staged(checkpoint, progress, err)) ||
	    append_missing(checkpoint, tank_buf_bytes(&checkpoint->staged), err))
		return -1;
	checkpoint->must_remake = false;
	checkpoint->staged.len = 0;
	checkpoint->partitions = topic_of(checkpoint)->partitions;
	checkpoint->first_keyless = checkpoint->keyless;
	return 0;
}

int tank_checkpoint_settle(struct tank_checkpoint *checkpoint, struct tank_err *err)
{
	if (tank_checkpoint_sync(checkpoint, err))
		return -1;
	if (checkpoint->must_remake || !checkpoint->record.is_pending)
		return 0;
	if (retire_pending(checkpoint, err))
		return -1;
	return tank_checkpoint_record_save(&checkpoint->slot, &checkpoint->record, err);
}
