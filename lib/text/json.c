#include "text/json.h"

#include <ctype.h>

#include "base/endian.h"
#include "base/unicode.h"

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static const char escape_letters[] = "\"\\/bfnrt", escaped_bytes[] = "\"\\/\b\f\n\r\t";

static inline const uint8_t *skip_space(const uint8_t *at, const uint8_t *end)
{
	while (at < end && *at <= ' ' && (*at == ' ' || *at == '\t' || *at == '\n' || *at == '\r'))
		at++;
	return at;
}

/* The next quote, backslash or control byte, looking at eight at a time. */
static inline const uint8_t *skip_plain(const uint8_t *at, const uint8_t *end)
{
	for (; end - at >= 8; at += 8) {
		uint64_t word = tank_get_le64(at);
		uint64_t special = ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
				   ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)) |
				   (word - EACH_BYTE(' '));

		special &= ~word & EACH_BYTE(0x80);
		if (special)
			return at + __builtin_ctzll(special) / 8;
	}
	while (at < end && *at != '"' && *at != '\\' && *at >= ' ')
		at++;
	return at;
}

/* The value of \uXXXX at `at`, or -1. */
static int32_t read_code_unit(const uint8_t *at, const uint8_t *end)
{
	int32_t unit = 0;

	if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
		return -1;
	for (int i = 2; i < 6; i++) {
		if (!isxdigit(at[i]))
			return -1;
		unit = unit * 16 + (at[i] <= '9' ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
	}
	return unit;
}

/* Each scan_ function starts at the thing's first byte and returns the one after it, or NULL. */

static inline const uint8_t *scan_string(const uint8_t *at, const uint8_t *end,
					 struct tank_json *out)
{
	const uint8_t *text = at + 1;

	*out = (struct tank_json){ .type = TANK_JSON_STRING };
	for (at = skip_plain(text, end); at < end && *at == '\\'; at = skip_plain(at, end)) {
		out->has_escapes = true;
		if (end - at >= 2 && at[1] && strchr(escape_letters, at[1]))
			at += 2;
		else if (read_code_unit(at, end) >= 0)
			at += 6;
		else
			return NULL;
	}
	out->text = (struct tank_bytes){ text, (size_t)(at - text) };
	return at < end && *at == '"' ? at + 1 : NULL;
}

static inline const uint8_t *scan_digits(const uint8_t *at, const uint8_t *end)
{
	const uint8_t *start = at;

	while (at < end && *at >= '0' && *at <= '9')
		at++;
	return at > start ? at : NULL;
}

static inline const uint8_t *scan_number(const uint8_t *at, const uint8_t *end)
{
	at += *at == '-';
	at = at < end && *at == '0' ? at + 1 : scan_digits(at, end);
	if (at && at < end && *at == '.')
		at = scan_digits(at + 1, end);
	if (at && at < end && (*at | 0x20) == 'e')
		at = scan_digits(at + 1 + (end - at > 1 && (at[1] == '+' || at[1] == '-')), end);
	return at;
}

static inline const uint8_t *scan_word(const uint8_t *at, const uint8_t *end, const char *word)
{
	size_t len = strlen(word);

	return (size_t)(end - at) >= len && memcmp(at, word, len) == 0 ? at + len : NULL;
}

static inline const uint8_t *scan_scalar(const uint8_t *at, const uint8_t *end,
					 struct tank_json *out)
{
	const uint8_t *after;

	if (*at == '"')
		return scan_string(at, end, out);
	*out = (struct tank_json){ .type = TANK_JSON_BOOLEAN };
	if (*at == 't') {
		after = scan_word(at, end, "true");
	} else if (*at == 'f') {
		after = scan_word(at, end, "false");
	} else if (*at == 'n') {
		out->type = TANK_JSON_NULL;
		after = scan_word(at, end, "null");
	} else {
		out->type = TANK_JSON_NUMBER;
		after = scan_number(at, end);
	}
	out->text = (struct tank_bytes){ at, after ? (size_t)(after - at) : 0 };
	return after;
}

/* Passes a member's name and colon, and the space around them. */
static inline const uint8_t *scan_name(const uint8_t *at, const uint8_t *end, struct tank_json *out)
{
	at = at < end && *at == '"' ? scan_string(at, end, out) : NULL;
	at = at ? skip_space(at, end) : end;
	return at < end && *at == ':' ? skip_space(at + 1, end) : NULL;
}

static bool is_opener(uint8_t byte)
{
	return byte == '[' || byte == '{';
}

static uint8_t closer_of(uint8_t opener)
{
	return opener == '[' ? ']' : '}';
}

/* A loop and not recursion, so that depth costs one byte a level. */
static const uint8_t *scan_container(const uint8_t *at, const uint8_t *end, size_t max_depth)
{
	uint8_t closers[TANK_JSON_MAX_DEPTH];
	struct tank_json ignored;
	size_t depth = 0;

	while (at && at < end) {
		bool has_opened = is_opener(*at);

		if (has_opened && depth == max_depth)
			return NULL;
		if (has_opened)
			closers[depth++] = closer_of(*at++);
		else
			at = scan_scalar(at, end, &ignored);
		if (!at || !depth)
			return at;
		for (at = skip_space(at, end); at < end && *at == closers[depth - 1];) {
			if (--depth == 0)
				return at + 1;
			has_opened = false;
			at = skip_space(at + 1, end);
		}
		if (!has_opened && (at == end || *at++ != ','))
			return NULL;
		at = skip_space(at, end);
		if (closers[depth - 1] == '}')
			at = scan_name(at, end, &ignored);
	}
	return NULL;
}

static inline const uint8_t *scan_value(const uint8_t *at, const uint8_t *end, size_t max_depth,
					struct tank_json *out)
{
	if (at == end)
		return NULL;
	if (!is_opener(*at))
		return scan_scalar(at, end, out);
	const uint8_t *after = scan_container(at, end, max_depth);
	*out = (struct tank_json){ .type = *at == '[' ? TANK_JSON_ARRAY : TANK_JSON_OBJECT,
				   .text = { at, after ? (size_t)(after - at) : 0 } };
	return after;
}

bool tank_json_is_valid(struct tank_bytes document)
{
	const uint8_t *end = document.data + document.len;
	struct tank_json value;
	const uint8_t *at =
		scan_value(skip_space(document.data, end), end, TANK_JSON_MAX_DEPTH, &value);

	return at && skip_space(at, end) == end;
}

bool tank_json_enter(struct tank_json_walk *walk, struct tank_bytes document,
		     enum tank_json_type type)
{
	uint8_t opener = type == TANK_JSON_ARRAY ? '[' : '{';
	const uint8_t *end = document.data + document.len, *at = skip_space(document.data, end);
	bool is_right = at < end && *at == opener;

	*walk = (struct tank_json_walk){ document.data, at + is_right, end, closer_of(opener),
					 true };
	return is_right;
}

int tank_json_next(struct tank_json_walk *walk, struct tank_json *name, struct tank_json *value)
{
	const uint8_t *end = walk->end, *at = walk->at = skip_space(walk->at, end);

	if (at < end && *at == walk->closer) {
		walk->at = skip_space(at + 1, end);
		return walk->at == end ? 0 : -1;
	}
	if (!walk->is_first && (at == end || *at++ != ','))
		return -1;
	walk->is_first = false;
	at = walk->at = skip_space(at, end);
	if (walk->closer == '}')
		at = scan_name(at, end, name);
	if (!at)
		return -1;
	walk->at = at;
	at = scan_value(at, end, TANK_JSON_MAX_DEPTH - 1, value);
	if (!at)
		return -1;
	walk->at = at;
	return 1;
}

int tank_json_fail(const struct tank_json_walk *walk, struct tank_err *err)
{
	const char *what = walk->closer == '}' ? "object" : "array";

	if (walk->at == walk->end)
		return tank_fail(err, 0, "not a JSON %s: it ends too soon", what);
	return tank_fail(err, 0, "not a JSON %s: invalid from column %td", what,
			 walk->at - walk->start + 1);
}

int tank_json_find(struct tank_bytes document, struct tank_bytes name, struct tank_json *out,
		   struct tank_err *err)
{
	struct tank_json member = { 0 }, value;
	struct tank_json_walk walk;
	int rc = -1, found = 0;

	if (tank_json_enter(&walk, document, TANK_JSON_OBJECT))
		while ((rc = tank_json_next(&walk, &member, &value)) > 0)
			if (tank_json_equals(&member, name)) {
				*out = value;
				found = 1;
			}
	return rc < 0 ? tank_json_fail(&walk, err) : found;
}

/* Takes one byte or one escape off a valid string, and returns how many bytes it stands for. */
static size_t take_character(const uint8_t **at, const uint8_t *end, uint8_t out[4])
{
	const uint8_t *from = *at;
	int32_t unit = read_code_unit(from, end);

	if (unit < 0) {
		bool is_escape = *from == '\\';

		*out = is_escape ? (uint8_t)escaped_bytes[strchr(escape_letters, from[1]) -
							  escape_letters] :
				   *from;
		*at += 1 + is_escape;
		return 1;
	}
	*at += 6;
	int32_t low = unit >= 0xd800 && unit < 0xdc00 ? read_code_unit(*at, end) : -1;
	if (low >= 0xdc00 && low < 0xe000) {
		unit = 0x10000 + ((unit - 0xd800) << 10) + (low - 0xdc00);
		*at += 6;
	}
	/* A lone surrogate is encoded as it is, so that different strings stay different. */
	return tank_utf8_encode((uint32_t)unit, out);
}

bool tank_json_equals(const struct tank_json *string, struct tank_bytes text)
{
	const uint8_t *at = string->text.data, *end = at + string->text.len;
	uint8_t character[4];
	size_t matched = 0;

	if (!string->has_escapes)
		return tank_bytes_equal(string->text, text);
	while (at < end) {
		size_t len = take_character(&at, end, character);

		if (len > text.len - matched || memcmp(character, text.data + matched, len) != 0)
			return false;
		matched += len;
	}
	return matched == text.len;
}

struct tank_bytes tank_json_unescape(const struct tank_json *string, struct tank_buf *storage)
{
	const uint8_t *at = string->text.data, *end = at + string->text.len;

	if (!string->has_escapes)
		return string->text;
	storage->len = 0;
	uint8_t *out = tank_buf_room(storage, string->text.len); /* no escape grows */
	while (out && at < end) {
		const uint8_t *plain_end = skip_plain(at, end);

		out = mempcpy(out, at, (size_t)(plain_end - at));
		at = plain_end;
		if (at < end)
			out += take_character(&at, end, out);
		storage->len = (size_t)(out - storage->data);
	}
	return tank_buf_bytes(storage);
}

void tank_json_add_string(struct tank_buf *out, struct tank_bytes text)
{
	const uint8_t *at = text.data, *end = at + text.len;

	tank_buf_add_byte(out, '"');
	while (at < end) {
		const uint8_t *special = skip_plain(at, end);

		tank_buf_add(out, at, (size_t)(special - at));
		if (special == end)
			break;
		const char *known = *special ? strchr(escaped_bytes, *special) : NULL;
		if (known)
			tank_buf_add(out, (char[]){ '\\', escape_letters[known - escaped_bytes] },
				     2);
		else
			tank_buf_printf(out, "\\u%04x", *special);
		at = special + 1;
	}
	tank_buf_add_byte(out, '"');
}
