/*
 * Records that are routed and wait to be appended, in one buffer. Each is a zigzag varint for its
 * partition (doubled, plus one if the caller chose it), one for its timestamp, and its key, value
 * and headers as Kafka's nullable byte strings.
 */
#ifndef TANK_LOG_STAGED_H
#define TANK_LOG_STAGED_H

#include "format/field.h"
#include "format/record.h"

struct tank_staged {
	struct tank_record record; /* without an offset */
	int partition;
	bool is_chosen;
};

static inline void tank_staged_add(struct tank_buf *out, const struct tank_staged *staged)
{
	const struct tank_record *record = &staged->record;
	uint8_t *start = tank_buf_room(out, 5 * TANK_VARINT_MAX + tank_record_size(record)), *at;

	if (!start)
		return;
	at = tank_varint_put(start, 2 * staged->partition + staged->is_chosen);
	at = tank_field_put(tank_varint_put(at, record->timestamp), record->key);
	at = tank_field_put(tank_field_put(at, record->value), record->headers);
	out->len += (size_t)(at - start);
}

/* Takes the first record off *rest. False at the end, or with bytes left that are no record. */
static inline bool tank_staged_next(struct tank_bytes *rest, struct tank_staged *out)
{
	const uint8_t *at = rest->data, *end = at + rest->len;
	struct tank_record *record = &out->record;
	int64_t placing = 0;

	at = rest->len ? tank_varint_get(at, end, &placing) : NULL;
	at = at ? tank_varint_get(at, end, &record->timestamp) : NULL;
	at = at ? tank_field_get(at, end, &record->key) : NULL;
	at = at ? tank_field_get(at, end, &record->value) : NULL;
	at = at ? tank_field_get(at, end, &record->headers) : NULL;
	if (!at || placing < 0 || placing > INT32_MAX)
		return false;
	record->offset = 0;
	out->partition = (int)(placing / 2);
	out->is_chosen = placing % 2;
	*rest = (struct tank_bytes){ at, (size_t)(end - at) };
	return true;
}

#endif
