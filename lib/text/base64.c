#include "text/base64.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void tank_base64_encode(struct tank_buf *out, struct tank_bytes bytes)
{
	for (size_t at = 0; at < bytes.len; at += 3) {
		size_t len = TANK_MIN(bytes.len - at, 3);
		char group[4] = { '=', '=', '=', '=' };
		uint32_t bits = 0;

		for (size_t i = 0; i < len; i++)
			bits |= (uint32_t)bytes.data[at + i] << (16 - 8 * i);
		for (size_t i = 0; i <= len; i++)
			group[i] = alphabet[bits >> (18 - 6 * i) & 63];
		tank_buf_add(out, group, sizeof group);
	}
}

static int digit_value(uint8_t digit)
{
	if (digit >= 'A' && digit <= 'Z')
		return digit - 'A';
	if (digit >= 'a' && digit <= 'z')
		return digit - 'a' + 26;
	if (digit >= '0' && digit <= '9')
		return digit - '0' + 52;
	if (digit == '+' || digit == '-')
		return 62;
	return digit == '/' || digit == '_' ? 63 : -1;
}

bool tank_base64_decode(struct tank_buf *out, struct tank_bytes text)
{
	size_t len = text.len;
	unsigned held = 0;
	uint32_t bits = 0;

	while (text.len % 4 == 0 && len && text.len - len < 2 && text.data[len - 1] == '=')
		len--;
	for (size_t at = 0; at < len; at++) {
		int value = digit_value(text.data[at]);

		if (value < 0)
			return false;
		bits = bits << 6 | (uint32_t)value;
		held += 6;
		if (held >= 8) {
			held -= 8;
			tank_buf_add_byte(out, (uint8_t)(bits >> held));
		}
	}
	return len % 4 != 1;
}
