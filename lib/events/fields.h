/* The numbers in counts and licences. They are read from their text, since a double is not exact.
 */
#ifndef TANK_EVENTS_FIELDS_H
#define TANK_EVENTS_FIELDS_H

#include "text/json.h"

/* Each takes a JSON number that is not negative, or a string of digits; false for all else. */
bool tank_field_bytes(const struct tank_json *value, int64_t *out);
/* Unix seconds, with or without a fraction, as milliseconds. */
bool tank_field_time(const struct tank_json *value, int64_t *out);

/* A total that would overflow stays at the most there can be, which is over any limit. */
static inline int64_t tank_add_capped(int64_t a, int64_t b)
{
	return a > INT64_MAX - b ? INT64_MAX : a + b;
}

#endif
