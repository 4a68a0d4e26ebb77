#include "base/hash.h"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/endian.h"

uint32_t tank_crc32c(uint32_t crc, const void *data, size_t len)
{
	unsigned char *at = (unsigned char *)data; /* ISA-L only reads, but does not say so */

	/* ISA-L takes an int length and leaves the inversions to its caller. */
	for (crc = ~crc; len;) {
		size_t step = TANK_MIN(len, 1024 * TANK_MIB);

		crc = crc32_iscsi(at, (int)step, crc);
		at += step;
		len -= step;
	}
	return ~crc;
}

uint32_t tank_crc32(uint32_t crc, const void *data, size_t len)
{
	return crc32_gzip_refl(crc, data, len);
}

uint64_t tank_crc64(uint64_t crc, const void *data, size_t len)
{
	return crc64_ecma_refl(crc, data, len);
}

uint32_t tank_murmur2(struct tank_bytes key)
{
	const uint32_t multiplier = 0x5bd1e995;
	uint32_t hash = 0x9747b28c ^ (uint32_t)key.len;
	size_t at = 0;

	for (; key.len - at >= 4; at += 4) {
		uint32_t word = tank_get_le32(key.data + at) * multiplier;

		hash = (hash * multiplier) ^ ((word ^ word >> 24) * multiplier);
	}
	if (at < key.len) {
		for (unsigned shift = 0; at < key.len; at++, shift += 8)
			hash ^= (uint32_t)key.data[at] << shift;
		hash *= multiplier;
	}
	hash = (hash ^ hash >> 13) * multiplier;
	return hash ^ hash >> 15;
}

int64_t tank_random(void)
{
	uint64_t value;
	struct timespec now;

	/* Early in boot the kernel may have nothing yet; a logger must not wait for it. */
	if (getrandom(&value, sizeof value, GRND_NONBLOCK) != sizeof value) {
		clock_gettime(CLOCK_REALTIME, &now);
		value = (uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec ^
			(uint64_t)getpid() << 42;
		value *= 0x9e3779b97f4a7c15;
	}
	return (int64_t)(value >> 1);
}
