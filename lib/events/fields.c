#include "events/fields.h"

#include <ctype.h>

#define EXPONENT_MAX 1000
/* "Never" is written in many ways, and sums of times must not overflow. */
#define LAST_TIME INT64_C(253402300799000)

struct scaled {
	int64_t whole;
	bool has_fraction, is_too_large;
};

static size_t count_digits(const uint8_t *at, const uint8_t *end)
{
	size_t count = 0;

	while (at + count < end && isdigit(at[count]))
		count++;
	return count;
}

static int64_t exponent_of(const uint8_t *at, const uint8_t *end)
{
	int64_t exponent = 0, sign = 1;

	for (; at < end; at++)
		if (*at == '-')
			sign = -1;
		else if (isdigit(*at))
			exponent = TANK_MIN(exponent * 10 + (*at - '0'), EXPONENT_MAX);
	return sign * exponent;
}

static void add_digit(struct scaled *number, int digit)
{
	number->is_too_large |= __builtin_mul_overflow(number->whole, 10, &number->whole) ||
				__builtin_add_overflow(number->whole, digit, &number->whole);
}

/* The value times 10 to the power `scale`. */
static bool read_scaled(const struct tank_json *value, int scale, struct scaled *out)
{
	if (value->type != TANK_JSON_NUMBER && value->type != TANK_JSON_STRING)
		return false;
	const uint8_t *at = value->text.data, *end = at + value->text.len, *digits_end = at;
	size_t leading = count_digits(at, end);

	if (!leading || (value->type == TANK_JSON_STRING && leading != value->text.len))
		return false;
	while (digits_end < end && (isdigit(*digits_end) || *digits_end == '.'))
		digits_end++;
	int64_t places = (int64_t)leading + exponent_of(digits_end, end) + scale;

	*out = (struct scaled){ 0 };
	for (; at < digits_end; at++)
		if (*at != '.' && places-- > 0)
			add_digit(out, *at - '0');
		else if (*at != '.')
			out->has_fraction |= *at != '0';
	for (; places > 0; places--)
		add_digit(out, 0);
	return true;
}

bool tank_field_bytes(const struct tank_json *value, int64_t *out)
{
	struct scaled number;

	if (!read_scaled(value, 0, &number) || number.has_fraction)
		return false;
	*out = number.is_too_large ? INT64_MAX : number.whole;
	return true;
}

bool tank_field_time(const struct tank_json *value, int64_t *out)
{
	struct scaled number;

	if (!read_scaled(value, 3, &number))
		return false;
	*out = number.is_too_large ? LAST_TIME : TANK_MIN(number.whole, LAST_TIME);
	return true;
}
