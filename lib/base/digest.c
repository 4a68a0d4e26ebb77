#include "base/digest.h"

/* Compiled in, so that tank-append has one library fewer to load. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/endian.h"

uint64_t tank_digest(uint64_t digest, struct tank_bytes piece)
{
	uint8_t pair[16];

	tank_put_le64(pair, digest);
	tank_put_le64(pair + 8,
		      XXH3_64bits(piece.data ? piece.data : pair, piece.data ? piece.len : 0));
	return XXH3_64bits(pair, sizeof pair);
}
