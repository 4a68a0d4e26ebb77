/*
 * JSON's grammar on bit masks, for json_vector.c alone. Bit i of a mask stands for byte i of a
 * 64-byte block. An object is valid when its brackets match, its strings and atoms (numbers, true,
 * false, null) are well formed, and each token is followed by one that may follow it. The last is
 * checked for all of a block's tokens at once: adding a bit to a run of ones carries it to the
 * run's end, which is how a marker crosses white space or a string. Only brackets, escapes and
 * atoms other than plain decimals are visited one by one.
 */
#ifndef TANK_TEXT_JSON_BLOCKS_H
#define TANK_TEXT_JSON_BLOCKS_H

#include "text/json_tokens.h"
#include "text/json_vector.h"

#define BLOCK 64
/* So that each caller gets a copy that is compiled for its own instructions. */
#define INLINED static inline __attribute__((always_inline))

struct classes {
	uint64_t quote, backslash, control, space;
	uint64_t colon, comma, opener, closer;
	uint64_t digit, zero, dot, minus;
	uint64_t initial; /* the first byte of a wanted name */
};

/* What each mask of the same name hands on to the next block: 0 or 1. */
struct carries {
	uint64_t escaped, after_opener, after_comma, after_colon, name_end, after_name, after_value;
	uint64_t atom, sign, dot, leading_zero, fraction_end, top_name;
};

struct blocks {
	const uint8_t *at, *end; /* the block in hand, and the end of the object */
	struct carries carry;
	uint64_t faults, escaped_names;
	const uint8_t *atoms_checked; /* up to here */
	size_t depth;
	uint8_t *openers; /* by depth, from 1 */
};

/* Moves each marker on by one byte. */
INLINED uint64_t advance(uint64_t markers, uint64_t *carry)
{
	uint64_t moved = markers << 1 | *carry;

	*carry = markers >> 63;
	return moved;
}

/* Moves each marker that stands at the start of a run to the first byte after it. */
INLINED uint64_t cross(uint64_t markers, uint64_t runs, uint64_t *carry)
{
	uint64_t sum = (markers | *carry) + runs;

	*carry = sum < runs;
	return sum & ~runs;
}

/* Moves each marker from a token's last byte to the next token's first. */
INLINED uint64_t next_token(uint64_t markers, uint64_t space, uint64_t *carry)
{
	uint64_t next = cross(markers << 1, space, carry);

	*carry |= markers >> 63;
	return next;
}

/* Checks the escapes, and returns the bytes that follow their backslashes. */
INLINED uint64_t check_escapes(struct blocks *blocks, uint64_t backslashes)
{
	uint64_t leads = 0;

	for (backslashes &= ~blocks->carry.escaped; backslashes;) {
		int i = __builtin_ctzll(backslashes);

		blocks->faults |= !scan_escape(blocks->at + i, blocks->end);
		leads |= UINT64_C(1) << i;
		backslashes &= ~(UINT64_C(3) << i);
	}
	return advance(leads, &blocks->carry.escaped);
}

/* Matches the brackets, and marks the bytes that are directly in an object, or in the outermost. */
INLINED bool match_brackets(struct blocks *blocks, uint64_t brackets, uint64_t *in_object,
			    uint64_t *at_top)
{
	*in_object = -(uint64_t)(blocks->openers[blocks->depth] == '{');
	*at_top = -(uint64_t)(blocks->depth == 1);
	for (; brackets; brackets &= brackets - 1) {
		const uint8_t *at = blocks->at + __builtin_ctzll(brackets);
		uint64_t after = brackets ^ -brackets;

		if (*at == '{' || *at == '[') {
			if (blocks->depth == TANK_JSON_MAX_DEPTH)
				return false;
			blocks->openers[++blocks->depth] = *at;
		} else if (!blocks->depth || *at != blocks->openers[blocks->depth] + ('}' - '{') ||
			   (--blocks->depth == 0 && at + 1 != blocks->end)) {
			return false;
		}
		*in_object = blocks->openers[blocks->depth] == '{' ? *in_object | after :
								     *in_object & ~after;
		*at_top = blocks->depth == 1 ? *at_top | after : *at_top & ~after;
	}
	return true;
}

/* Checks the atom whose first byte that no plain decimal has is at `at`. Returns its end. */
INLINED const uint8_t *check_odd_atom(const uint8_t *at, const uint8_t *end)
{
	struct tank_json ignored;

	while ((at[-1] >= '0' && at[-1] <= '9') || at[-1] == '.' || at[-1] == '-')
		at--;
	at = scan_scalar(at, end, &ignored);
	return at && at < end && (*at == ',' || *at == '}' || *at == ']' || is_space(*at)) ? at :
											     NULL;
}

INLINED void check_atoms(struct blocks *blocks, const struct classes *is, uint64_t atom,
			 uint64_t starts)
{
	struct carries *carry = &blocks->carry;
	uint64_t digit = is->digit & atom, dot = is->dot & atom, sign = is->minus & starts;
	uint64_t after_sign = advance(sign, &carry->sign), after_dot = advance(dot, &carry->dot);
	uint64_t leading_zero = is->zero & (starts | after_sign);

	blocks->faults |= (dot & starts) | ((after_sign | after_dot) & ~digit) |
			  (advance(leading_zero, &carry->leading_zero) & digit) |
			  (cross(after_dot, digit, &carry->fraction_end) & dot);
	for (uint64_t odd = atom & ~(digit | dot | sign); odd;) {
		const uint8_t *at = blocks->at + __builtin_ctzll(odd);

		if (at >= blocks->atoms_checked)
			blocks->atoms_checked = check_odd_atom(at, blocks->end);
		if (!blocks->atoms_checked) {
			blocks->faults = 1;
			return;
		}
		odd &= atom + (odd & -odd); /* drops the rest of this atom */
	}
}

/* Each candidate is the first byte of a top-level name. */
INLINED void match_names(const struct blocks *blocks, uint64_t candidates,
			 struct tank_json_search *search)
{
	for (; candidates; candidates &= candidates - 1) {
		const uint8_t *at = blocks->at + __builtin_ctzll(candidates);

		for (size_t i = 0; i < search->count; i++) {
			struct tank_bytes name = search->names[i];

			if (blocks->end - at > (ptrdiff_t)name.len && at[name.len] == '"' &&
			    skip_plain(at, blocks->end) == at + name.len &&
			    memcmp(at, name.data, name.len) == 0)
				search->members[i] = at - 1;
		}
	}
}

/* `in_string` covers each string from its opening quote up to, but without, its closing one. */
INLINED bool check_block(struct blocks *blocks, const struct classes *is, uint64_t quote,
			 uint64_t in_string, struct tank_json_search *search)
{
	struct carries *carry = &blocks->carry;
	uint64_t outside = ~(in_string | quote), space = is->space & outside;
	uint64_t colon = is->colon & outside, comma = is->comma & outside;
	uint64_t opener = is->opener & outside, closer = is->closer & outside;
	uint64_t atom = outside & ~(space | colon | comma | opener | closer);
	uint64_t in_object, at_top;

	if (!match_brackets(blocks, opener | closer, &in_object, &at_top))
		return false;
	uint64_t after_opener = next_token(opener, space, &carry->after_opener);
	uint64_t item = (after_opener & ~closer) | next_token(comma, space, &carry->after_comma);
	uint64_t name = item & in_object;
	uint64_t value = (item & ~in_object) | next_token(colon, space, &carry->after_colon);
	uint64_t name_sum = (name | carry->name_end) + in_string;
	uint64_t name_end = cross(name, in_string, &carry->name_end);
	uint64_t follows_atom = advance(atom, &carry->atom);
	uint64_t value_end = (quote & ~in_string & ~name_end) | closer;
	uint64_t after_value =
		cross(value_end << 1 | (follows_atom & ~atom), space, &carry->after_value);

	carry->after_value |= value_end >> 63;
	blocks->faults |= (is->control & in_string) | (name & ~quote) |
			  (value & ~(quote | atom | opener)) |
			  (next_token(name_end, space, &carry->after_name) ^ colon) |
			  (after_value & ~(comma | closer));
	blocks->escaped_names |= is->backslash & in_string & ~name_sum & at_top;
	check_atoms(blocks, is, atom, atom & ~follows_atom);
	if (blocks->faults)
		return false;
	match_names(blocks, advance(name & at_top, &carry->top_name) & is->initial, search);
	return true;
}

#endif
