#include "log/lost.h"

#include <stdlib.h>

#include "base/state.h"

static const struct tank_state_kind kind = { "TKLO", 1 };

static int append(struct tank_losses *losses, struct tank_lost range, struct tank_err *err)
{
	struct tank_lost *slot = tank_array_add(losses);

	if (!slot)
		return tank_fail_memory(err);
	*slot = range;
	return 0;
}

int tank_lost_load(struct tank_partition *part, struct tank_losses *out, struct tank_err *err)
{
	struct tank_buf file = { 0 };
	struct tank_fields fields;

	if (tank_partition_open(part, err))
		return -1;
	int rc = tank_state_load(&part->dir, TANK_LOST_FILE, &kind, &file, &fields, err);
	while (rc > 0 && tank_fields_remain(&fields)) {
		struct tank_lost range;

		range.first = tank_fields_take(&fields);
		range.next = tank_fields_take(&fields);
		range.time = tank_fields_take_time(&fields);
		if (fields.overrun || range.first < 0 || range.first >= range.next ||
		    range.next > TANK_OFFSET_MAX)
			rc = tank_state_fail_damaged(&part->dir, TANK_LOST_FILE, err);
		else if (append(out, range, err))
			rc = -1;
	}
	tank_buf_free(&file);
	return rc < 0 ? -1 : 0;
}

int tank_lost_find(struct tank_partition *part, int64_t offset, struct tank_lost *out,
		   struct tank_err *err)
{
	struct tank_losses losses = { 0 };
	int rc = tank_lost_load(part, &losses, err);

	for (size_t i = 0; rc == 0 && i < losses.count; i++) {
		*out = losses.items[i];
		rc = out->next > offset;
	}
	free(losses.items);
	return rc;
}

static int compare(const void *a, const void *b)
{
	const struct tank_lost *left = a, *right = b;

	return (left->first > right->first) - (left->first < right->first);
}

static void encode(struct tank_losses *losses, struct tank_buf *out)
{
	qsort(losses->items, losses->count, sizeof *losses->items, compare);
	tank_state_begin(out, &kind);
	for (size_t i = 0; i < losses->count;) {
		struct tank_lost range = losses->items[i];

		for (i++; i < losses->count && losses->items[i].first <= range.next; i++) {
			range.next = TANK_MAX(range.next, losses->items[i].next);
			range.time = TANK_MAX(range.time, losses->items[i].time);
		}
		tank_state_add(out, range.first);
		tank_state_add(out, range.next);
		tank_state_add(out, range.time);
	}
}

int tank_lost_add(struct tank_partition *part, const struct tank_losses *losses,
		  struct tank_err *err)
{
	struct tank_losses all = { 0 };
	struct tank_buf file = { 0 };

	if (!losses->count)
		return 0;
	int rc = tank_lost_load(part, &all, err);
	for (size_t i = 0; rc == 0 && i < losses->count; i++)
		rc = append(&all, losses->items[i], err);
	if (rc == 0) {
		encode(&all, &file);
		rc = tank_state_save(&part->dir, TANK_LOST_FILE, &file, err);
	}
	tank_buf_free(&file);
	free(all.items);
	return rc;
}
