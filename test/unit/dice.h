/* Seeded chance for property tests. TANK_SEED=N tries other cases, and repeats a failure. */
#ifndef TANK_TEST_DICE_H
#define TANK_TEST_DICE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "format/record.h"

static unsigned short dice_state[3];

/* A setup function, so that each test's cases depend on the seed alone. */
static inline int dice_seed(void **state)
{
	const char *text = getenv("TANK_SEED");
	unsigned long seed = text ? strtoul(text, NULL, 10) : 1;

	(void)state;
	dice_state[0] = 0x330e;
	dice_state[1] = (unsigned short)seed;
	dice_state[2] = (unsigned short)(seed >> 16);
	return 0;
}

#define dice_test(function) cmocka_unit_test_setup(function, dice_seed)

static inline uint64_t dice_bits(void)
{
	uint64_t high = (uint32_t)jrand48(dice_state);

	return high << 32 | (uint32_t)jrand48(dice_state);
}

static inline size_t dice_below(size_t limit)
{
	return (size_t)((dice_bits() >> 16) % limit);
}

#define dice_pick(array) ((array)[dice_below(TANK_COUNT(array))])

/* Of either sign, with every magnitude as likely as any other. */
static inline int64_t dice_int(void)
{
	int64_t magnitude = (int64_t)(dice_bits() >> 1 >> dice_below(64));

	return dice_below(2) ? magnitude : ~magnitude;
}

/* Null, empty, text that is awkward in JSON, or any bytes. The result borrows *storage. */
static inline struct tank_bytes dice_field(struct tank_buf *storage, bool may_be_null)
{
	static const char *const pieces[] = { "null", "\"", "\\", "\\u0041",	  "\n",
					      "\x7f", "é",  "😀",  "\xef\xbb\xbf", "plain text " };
	static const size_t most[] = { 0, 3, 20, 70, 300 };
	size_t kind = dice_below(6);

	storage->len = 0;
	if (kind == 0 && may_be_null)
		return (struct tank_bytes){ 0 };
	for (size_t len = dice_below(dice_pick(most) + 1); storage->len < len;)
		if (kind == 1 || dice_below(8) == 0)
			tank_buf_add_byte(storage, (uint8_t)dice_below(kind <= 2 ? 256 : 128));
		else
			tank_buf_add_text(storage, dice_pick(pieces));
	return tank_buf_bytes(storage);
}

/* A record and the bytes that it borrows. Zeroed is ready. */
struct dice_record {
	struct tank_record record;
	struct tank_buf key, value, headers;
};

static inline void dice_record(struct dice_record *out)
{
	out->headers.len = 0;
	for (size_t left = dice_below(3) ? 0 : dice_below(5); left; left--) {
		struct tank_header header = { .name = dice_field(&out->key, false) };

		header.value = dice_field(&out->value, true);
		tank_headers_add(&out->headers, header);
	}
	out->record.headers = tank_buf_bytes(&out->headers);
	out->record.key = dice_field(&out->key, true);
	out->record.value = dice_field(&out->value, true);
	out->record.timestamp = dice_int();
}

static inline void dice_record_free(struct dice_record *record)
{
	tank_buf_free(&record->key);
	tank_buf_free(&record->value);
	tank_buf_free(&record->headers);
}

/* Changes, removes or cuts off at one byte. */
static inline void dice_mangle(struct tank_buf *buf, size_t from)
{
	if (buf->len <= from)
		return;
	size_t at = from + dice_below(buf->len - from), how = dice_below(8);

	if (how == 0)
		buf->len = at;
	else if (how == 1)
		memmove(buf->data + at, buf->data + at + 1, --buf->len - at);
	else
		buf->data[at] ^= (uint8_t)(how < 5 ? 1U << dice_below(8) : 1 + dice_below(255));
}

/* With nothing after it, so that the sanitizer sees a read past the end. The caller frees it. */
static inline uint8_t *exact_copy(const struct tank_buf *buf)
{
	uint8_t *copy = malloc(TANK_MAX(buf->len, 1));

	if (!copy)
		abort();
	return memcpy(copy, tank_buf_bytes(buf).data, buf->len);
}

static inline void assert_same_contents(const struct tank_record *got,
					const struct tank_record *wanted)
{
	assert_int_equal(got->timestamp, wanted->timestamp);
	assert_true(tank_bytes_equal(got->key, wanted->key));
	assert_true(tank_bytes_equal(got->value, wanted->value));
	assert_int_equal(got->headers.len, wanted->headers.len);
	assert_memory_equal(got->headers.data, wanted->headers.data, got->headers.len);
}

#endif
