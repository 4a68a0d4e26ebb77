#include "text/json_vector.h"

#include <stdatomic.h>
#include <stdlib.h>

const char *tank_json_vector_name(enum tank_vector_level level)
{
	static const char *const names[] = { "none", "avx2", "avx512" };

	return names[level];
}

#ifdef __x86_64__

#include <immintrin.h>

#include "text/json_blocks.h"

#define FOR_AVX2 __attribute__((target("avx2,bmi,bmi2,pclmul")))
#define FOR_AVX512 __attribute__((target("avx512bw,avx2,bmi,bmi2,pclmul")))

/* Looked up by a byte's low four bits, this gives the byte back only if it is white space. */
#define SPACE_TABLE _mm_setr_epi8(' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', 0, 0, '\r', 0, 0)
/* All that sets [ and ] apart from { and }. */
#define BRACE_BIT 0x20

/* Reads `left` bytes, at most a block, and takes any that the block lacks for spaces. */
typedef struct classes classifier(const uint8_t *at, size_t left, const char *initials);

FOR_AVX512 INLINED uint64_t equal_512(__m512i bytes, char byte)
{
	return _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte));
}

FOR_AVX512 INLINED struct classes classify_512(const uint8_t *at, size_t left, const char *initials)
{
	__m512i spaces = _mm512_set1_epi8(' ');
	__m512i bytes = _mm512_mask_loadu_epi8(spaces, _bzhi_u64(UINT64_MAX, left), at);
	__m512i braces = _mm512_or_si512(bytes, _mm512_set1_epi8(BRACE_BIT));

	return (struct classes){
		.quote = equal_512(bytes, '"'),
		.backslash = equal_512(bytes, '\\'),
		.control = _mm512_cmplt_epu8_mask(bytes, spaces),
		.space = _mm512_cmpeq_epi8_mask(
			bytes, _mm512_shuffle_epi8(_mm512_broadcast_i32x4(SPACE_TABLE), bytes)),
		.colon = equal_512(bytes, ':'),
		.comma = equal_512(bytes, ','),
		.opener = equal_512(braces, '{'),
		.closer = equal_512(braces, '}'),
		.digit = _mm512_cmplt_epu8_mask(_mm512_sub_epi8(bytes, _mm512_set1_epi8('0')),
						_mm512_set1_epi8(10)),
		.zero = equal_512(bytes, '0'),
		.dot = equal_512(bytes, '.'),
		.minus = equal_512(bytes, '-'),
		.initial = equal_512(bytes, initials[0]) | equal_512(bytes, initials[1]) |
			   equal_512(bytes, initials[2]),
	};
}

struct halves {
	__m256i low, high;
};

FOR_AVX2 INLINED uint64_t same_256(struct halves a, struct halves b)
{
	return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(a.low, b.low)) |
	       (uint64_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(a.high, b.high)) << 32;
}

FOR_AVX2 INLINED uint64_t equal_256(struct halves bytes, char byte)
{
	return same_256(bytes, (struct halves){ _mm256_set1_epi8(byte), _mm256_set1_epi8(byte) });
}

FOR_AVX2 INLINED uint64_t between_256(struct halves bytes, char first, char last)
{
	__m256i least = _mm256_set1_epi8(first), most = _mm256_set1_epi8(last);

	return same_256(bytes, (struct halves){
				       _mm256_min_epu8(_mm256_max_epu8(bytes.low, least), most),
				       _mm256_min_epu8(_mm256_max_epu8(bytes.high, least), most),
			       });
}

FOR_AVX2 INLINED struct classes classify_256(const uint8_t *at, size_t left, const char *initials)
{
	__m256i table = _mm256_broadcastsi128_si256(SPACE_TABLE), bit = _mm256_set1_epi8(BRACE_BIT);
	uint8_t padded[BLOCK];

	if (left < BLOCK)
		at = memcpy(memset(padded, ' ', BLOCK), at, left);
	struct halves bytes = { _mm256_loadu_si256((const void *)at),
				_mm256_loadu_si256((const void *)(at + BLOCK / 2)) };
	struct halves braces = { _mm256_or_si256(bytes.low, bit),
				 _mm256_or_si256(bytes.high, bit) };

	return (struct classes){
		.quote = equal_256(bytes, '"'),
		.backslash = equal_256(bytes, '\\'),
		.control = between_256(bytes, 0, ' ' - 1),
		.space = same_256(bytes, (struct halves){ _mm256_shuffle_epi8(table, bytes.low),
							  _mm256_shuffle_epi8(table, bytes.high) }),
		.colon = equal_256(bytes, ':'),
		.comma = equal_256(bytes, ','),
		.opener = equal_256(braces, '{'),
		.closer = equal_256(braces, '}'),
		.digit = between_256(bytes, '0', '9'),
		.zero = equal_256(bytes, '0'),
		.dot = equal_256(bytes, '.'),
		.minus = equal_256(bytes, '-'),
		.initial = equal_256(bytes, initials[0]) | equal_256(bytes, initials[1]) |
			   equal_256(bytes, initials[2]),
	};
}

/* Each bit becomes the parity of itself and those below it. */
FOR_AVX2 INLINED uint64_t running_parity(uint64_t mask)
{
	return (uint64_t)_mm_cvtsi128_si64(
		_mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)mask), _mm_set1_epi8(-1), 0));
}

FOR_AVX2 INLINED enum tank_json_verdict search_with(classifier *classify, struct tank_bytes object,
						    struct tank_json_search *search)
{
	uint8_t openers[TANK_JSON_MAX_DEPTH + 1];
	struct blocks blocks = { .end = object.data + object.len,
				 .atoms_checked = object.data,
				 .openers = openers };
	char initials[TANK_JSON_VECTOR_NAMES] = { 0 };
	uint64_t in_string = 0;

	openers[0] = 0;
	for (size_t i = 0; i < search->count; i++)
		initials[i] = (char)(search->names[i].len ? search->names[i].data[0] : '"');
	for (size_t done = 0; done < object.len; done += BLOCK) {
		blocks.at = object.data + done;
		struct classes is =
			classify(blocks.at, TANK_MIN(object.len - done, BLOCK), initials);
		uint64_t quote = is.quote & ~check_escapes(&blocks, is.backslash);

		in_string = running_parity(quote) ^ -(in_string >> 63);
		if (!check_block(&blocks, &is, quote, in_string, search))
			return TANK_JSON_REFUSED;
	}
	if (blocks.depth)
		return TANK_JSON_REFUSED;
	return blocks.escaped_names ? TANK_JSON_ESCAPED : TANK_JSON_FOUND;
}

FOR_AVX512 static enum tank_json_verdict search_512(struct tank_bytes object,
						    struct tank_json_search *search)
{
	return search_with(classify_512, object, search);
}

FOR_AVX2 static enum tank_json_verdict search_256(struct tank_bytes object,
						  struct tank_json_search *search)
{
	return search_with(classify_256, object, search);
}

enum tank_json_verdict tank_json_vector_search(enum tank_vector_level level,
					       struct tank_bytes document,
					       struct tank_json_search *search)
{
	const uint8_t *end = document.data + document.len, *at = skip_space(document.data, end);

	if (level == TANK_VECTOR_NONE || at == end || *at != '{')
		return TANK_JSON_REFUSED;
	while (is_space(end[-1]))
		end--;
	struct tank_bytes object = { at, (size_t)(end - at) };
	return level == TANK_VECTOR_AVX512 ? search_512(object, search) :
					     search_256(object, search);
}

static enum tank_vector_level best_level(void)
{
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi") ||
	    !__builtin_cpu_supports("bmi2") || !__builtin_cpu_supports("pclmul"))
		return TANK_VECTOR_NONE;
	return __builtin_cpu_supports("avx512bw") ? TANK_VECTOR_AVX512 : TANK_VECTOR_AVX2;
}

#else

enum tank_json_verdict tank_json_vector_search(enum tank_vector_level level,
					       struct tank_bytes document,
					       struct tank_json_search *search)
{
	(void)level;
	(void)document;
	(void)search;
	return TANK_JSON_REFUSED;
}

static enum tank_vector_level best_level(void)
{
	return TANK_VECTOR_NONE;
}

#endif

static enum tank_vector_level choose_level(void)
{
	const char *most = getenv("TANK_SIMD");
	enum tank_vector_level level = TANK_VECTOR_NONE, best = best_level();

	while (level < best && !(most && strcmp(most, tank_json_vector_name(level)) == 0))
		level++;
	return level;
}

enum tank_vector_level tank_json_vector_level(void)
{
	static _Atomic int chosen = -1; /* threads that race here choose alike */
	int level = atomic_load_explicit(&chosen, memory_order_relaxed);

	if (level < 0)
		chosen = level = (int)choose_level();
	return (enum tank_vector_level)level;
}
