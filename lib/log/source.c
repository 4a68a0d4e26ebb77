#include "log/source.h"

static bool comes_before(const struct tank_source *source, size_t record,
			 const struct tank_source *other)
{
	int64_t time = source->cursor.records[record].timestamp;
	int64_t other_time = other->cursor.records[0].timestamp;

	return time != other_time ? time < other_time : source->rank < other->rank;
}

int tank_heap_push(struct tank_sources *heap, struct tank_source *source, struct tank_err *err)
{
	size_t at = heap->count;

	if (!tank_array_add(heap))
		return tank_fail_memory(err);
	for (; at && comes_before(source, 0, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
		heap->items[at] = heap->items[(at - 1) / 2];
	heap->items[at] = source;
	return 0;
}

struct tank_source *tank_heap_pop(struct tank_sources *heap)
{
	struct tank_source **items = heap->items;
	size_t at = 0;

	if (!heap->count)
		return NULL;
	struct tank_source *first = items[0], *moved = items[--heap->count];
	for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
		if (child + 1 < heap->count && comes_before(items[child + 1], 0, items[child]))
			child++;
		if (comes_before(moved, 0, items[child]))
			break;
		items[at] = items[child];
	}
	items[at] = moved;
	return first;
}

size_t tank_heap_lead(const struct tank_sources *heap, const struct tank_source *source)
{
	size_t lead = heap->count ? 1 : source->cursor.count;

	while (lead < source->cursor.count && comes_before(source, lead, heap->items[0]))
		lead++;
	return lead;
}
