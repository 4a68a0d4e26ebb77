/* Kafka's nullable byte string inside a record: a zigzag length, -1 for null, and the bytes. */
#ifndef TANK_FORMAT_FIELD_H
#define TANK_FORMAT_FIELD_H

#include "base/buf.h"
#include "base/varint.h"

static inline size_t tank_field_size(struct tank_bytes field)
{
	return tank_varint_size((int64_t)field.len) + field.len;
}

static inline uint8_t *tank_field_put(uint8_t *at, struct tank_bytes field)
{
	if (!field.data)
		return tank_varint_put(at, -1);
	return mempcpy(tank_varint_put(at, (int64_t)field.len), field.data, field.len);
}

/* Returns the byte after the field, or NULL when it does not fit before `end`. */
static inline const uint8_t *tank_field_get(const uint8_t *at, const uint8_t *end,
					    struct tank_bytes *out)
{
	int64_t len;

	at = tank_varint_get(at, end, &len);
	if (!at || len < -1 || len > end - at)
		return NULL;
	*out = len < 0 ? (struct tank_bytes){ 0 } : (struct tank_bytes){ at, (size_t)len };
	return at + out->len;
}

#endif
