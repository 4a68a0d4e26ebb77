#include "log/producers.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/lock.h"
#include "log/checkpoint_file.h"
#include "log/reader.h"
#include "log/sync.h"

#define LOCK_FILE TANK_PRODUCERS_FILE ".lock"
#define CLIENT_EXPIRY_MS (INT64_C(7) * 24 * 3600 * 1000)

static const struct tank_state_kind kind = { "TKPR", 1 };

static size_t search(const struct tank_producers *producers, int64_t id)
{
	size_t low = 0, high = producers->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (producers->items[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct tank_producer_state *tank_producers_find(const struct tank_producers *producers,
						      int64_t id)
{
	size_t at = search(producers, id);

	return at < producers->count && producers->items[at].id == id ? &producers->items[at] :
									NULL;
}

static struct tank_producer_state *find_or_add(struct tank_producers *producers, int64_t id)
{
	size_t at = search(producers, id);

	if (at < producers->count && producers->items[at].id == id)
		return &producers->items[at];
	if (!tank_array_add(producers))
		return NULL;

	struct tank_producer_state *state = &producers->items[at];
	memmove(state + 1, state, (producers->count - 1 - at) * sizeof *state);
	*state = (struct tank_producer_state){ .id = id };
	return state;
}

int tank_producers_note(struct tank_producers *producers, const struct tank_batch *batch,
			struct tank_err *err)
{
	const struct tank_producer *producer = &batch->producer;

	if (producer->id >= 0 && producer->sequence >= 0 && batch->count) {
		struct tank_producer_state *state = find_or_add(producers, producer->id);

		if (!state)
			return tank_fail_memory(err);
		if (!state->count || state->recent[0].offset < batch->first) {
			state->count = state->epoch == producer->epoch ? state->count : 0;
			state->count = TANK_MIN(state->count + 1, TANK_RECENT_BATCHES);
			memmove(state->recent + 1, state->recent,
				sizeof state->recent - sizeof state->recent[0]);
			state->recent[0] = (struct tank_produced){ batch->first, producer->sequence,
								   batch->count };
			state->epoch = producer->epoch;
			state->seen_at = tank_now();
		}
	}
	producers->next = TANK_MAX(producers->next, batch->last + 1);
	return 0;
}

static struct tank_producer_state decode_state(struct tank_fields *fields)
{
	struct tank_producer_state state = { .id = tank_fields_take(fields) };

	state.epoch = (int16_t)tank_fields_take(fields);
	state.seen_at = tank_fields_take_time(fields);
	int64_t count = tank_fields_take(fields);
	fields->overrun |= count < 1 || count > TANK_RECENT_BATCHES;
	for (; !fields->overrun && state.count < count; state.count++) {
		struct tank_produced *batch = &state.recent[state.count];

		batch->offset = tank_fields_take_offset(fields);
		batch->sequence = (int32_t)tank_fields_take(fields);
		batch->count = (int32_t)tank_fields_take_within(fields, 0, INT32_MAX);
	}
	return state;
}

int tank_producers_load(struct tank_producers *producers, const struct tank_partition *part,
			struct tank_err *err)
{
	struct tank_buf buf = { 0 };
	struct tank_fields fields = { 0 };
	int rc = tank_state_load(&part->dir, TANK_PRODUCERS_FILE, &kind, &buf, &fields, err);
	int64_t next = rc > 0 ? tank_fields_take_offset(&fields) : 0;

	while (rc > 0 && tank_fields_remain(&fields)) {
		struct tank_producer_state saved = decode_state(&fields);
		struct tank_producer_state *state = find_or_add(producers, saved.id);

		if (!state)
			rc = tank_fail_memory(err);
		else if (!state->count || state->recent[0].offset <= saved.recent[0].offset)
			*state = saved;
	}
	if (rc > 0 && fields.overrun)
		rc = tank_state_fail_damaged(&part->dir, TANK_PRODUCERS_FILE, err);
	if (rc > 0)
		producers->next = TANK_MAX(producers->next, next);
	tank_buf_free(&buf);
	return rc;
}

static int scan(struct tank_producers *producers, struct tank_reader *reader, int64_t end,
		struct tank_err *err)
{
	int64_t from = TANK_MAX(producers->next, reader->start);
	struct tank_batch batch;
	int rc;

	reader->stop = TANK_MIN(end, reader->end);
	if (from < reader->stop && tank_reader_seek(reader, from, err))
		return -1;
	while (from < reader->stop && (rc = tank_reader_next(reader, &batch, err))) {
		/* What expired is in the file, and a damaged batch is as good as not stored. */
		if (rc < 0 && err->status != TANK_OUT_OF_RANGE && err->status != TANK_DAMAGED)
			return -1;
		if (rc > 0 && tank_producers_note(producers, &batch, err))
			return -1;
	}
	producers->next = TANK_MAX(producers->next, reader->stop);
	return 0;
}

int tank_producers_catch_up(struct tank_producers *producers, const struct tank_partition *part,
			    int64_t end, struct tank_err *err)
{
	struct tank_reader reader;

	if (producers->next >= end)
		return 0;
	/* The file last: it is saved before a segment changes, so it has whatever the scan missed.
	 */
	int failed = tank_reader_open(&reader, part->topic, part->number, err) ||
		     scan(producers, &reader, end, err) || tank_partition_open(&reader.part, err) ||
		     tank_producers_load(producers, &reader.part, err) < 0;
	tank_reader_close(&reader);
	return -failed;
}

static int store(const struct tank_producers *producers, const struct tank_partition *part,
		 struct tank_err *err)
{
	struct tank_buf buf = { 0 };

	tank_state_begin(&buf, &kind);
	tank_state_add(&buf, producers->next);
	for (size_t i = 0; i < producers->count; i++) {
		const struct tank_producer_state *state = &producers->items[i];

		tank_state_add(&buf, state->id);
		tank_state_add(&buf, state->epoch);
		tank_state_add(&buf, state->seen_at);
		tank_state_add(&buf, state->count);
		for (int j = 0; j < state->count; j++) {
			tank_state_add(&buf, state->recent[j].offset);
			tank_state_add(&buf, state->recent[j].sequence);
			tank_state_add(&buf, state->recent[j].count);
		}
	}
	int rc = tank_state_save(&part->dir, TANK_PRODUCERS_FILE, &buf, err);
	tank_buf_free(&buf);
	return rc;
}

/* With `unsettled` NULL, every checkpoint's producer is kept. */
static void forget_old(struct tank_producers *producers, const struct tank_unsettled *unsettled)
{
	int64_t oldest = tank_now() - CLIENT_EXPIRY_MS;
	size_t kept = 0;

	for (size_t i = 0; i < producers->count; i++) {
		const struct tank_producer_state *state = &producers->items[i];

		if (state->id & TANK_CHECKPOINT_ID_BIT ?
			    !unsettled || tank_unsettled_has(unsettled, state->id) :
			    state->seen_at >= oldest)
			producers->items[kept++] = *state;
	}
	producers->count = kept;
}

static int lock_file(const struct tank_partition *part, struct tank_err *err)
{
	int fd = tank_file_open(&part->dir, LOCK_FILE, TANK_CREATE, err);

	if (fd >= 0 && tank_lock_bytes(fd, 0, 1, true, part->dir.path, err))
		tank_file_close(&fd);
	return fd;
}

static int save(struct tank_producers *producers, const struct tank_partition *part,
		const struct tank_unsettled *unsettled, struct tank_err *err)
{
	int rc = -1, fd = lock_file(part, err);
	int64_t synced;

	if (fd >= 0 && tank_producers_load(producers, part, err) >= 0 &&
	    tank_sync_through(part->topic, part->number, producers->next, &synced, err) == 0) {
		forget_old(producers, unsettled);
		rc = store(producers, part, err);
	}
	tank_file_close(&fd);
	return rc;
}

int tank_producers_save(struct tank_producers *producers, const struct tank_partition *part,
			struct tank_err *err)
{
	return save(producers, part, NULL, err);
}

int tank_producers_reset(const struct tank_partition *part, struct tank_err *err)
{
	int fd = lock_file(part, err);
	int rc = fd < 0 ? -1 : store(&(struct tank_producers){ 0 }, part, err);

	tank_file_close(&fd);
	return rc;
}

static void keep_only(struct tank_producers *producers, bool of_checkpoints)
{
	size_t kept = 0;

	for (size_t i = 0; i < producers->count; i++)
		if (((producers->items[i].id & TANK_CHECKPOINT_ID_BIT) != 0) == of_checkpoints)
			producers->items[kept++] = producers->items[i];
	producers->count = kept;
}

int tank_producers_replace_clients(struct tank_producers *clients,
				   const struct tank_partition *part, int64_t end,
				   struct tank_err *err)
{
	struct tank_producers all = { 0 };
	int fd = lock_file(part, err);
	int64_t synced;
	int failed = fd < 0 || tank_producers_load(&all, part, err) < 0 ||
		     tank_sync_through(part->topic, part->number, end, &synced, err);

	keep_only(&all, true);
	keep_only(clients, false);
	for (size_t i = 0; !failed && i < clients->count; i++) {
		struct tank_producer_state *state = find_or_add(&all, clients->items[i].id);

		if (!state) {
			failed = tank_fail_memory(err) != 0;
			break;
		}
		*state = clients->items[i];
		for (int j = 0; j < state->count; j++)
			state->recent[j].offset = TANK_MIN(state->recent[j].offset, end - 1);
	}
	all.next = end;
	failed = failed || store(&all, part, err);
	tank_file_close(&fd);
	free(all.items);
	return -failed;
}

int tank_producers_preserve(const struct tank_partition *part, int64_t below, struct tank_err *err)
{
	struct tank_producers producers = { 0 };
	struct tank_unsettled unsettled = { 0 };
	int rc = tank_unsettled_find(part, &unsettled, err);
	int found = rc ? -1 : tank_producers_load(&producers, part, err);

	producers.next = TANK_MIN(found > 0 ? producers.next : INT64_MAX, unsettled.from);
	if (found < 0 ||
	    (producers.next < below && (tank_producers_catch_up(&producers, part, below, err) ||
					save(&producers, part, &unsettled, err))))
		rc = -1;
	free(producers.items);
	free(unsettled.ids.items);
	return rc;
}
