/* Checksums, hashes and random numbers. */
#ifndef TANK_BASE_HASH_H
#define TANK_BASE_HASH_H

#include "base/buf.h"

/* Pass 0 to start, or an earlier result to go on. */
uint32_t tank_crc32c(uint32_t crc, const void *data, size_t len);
uint32_t tank_crc32(uint32_t crc, const void *data, size_t len); /* IEEE's, as in gzip */
uint64_t tank_crc64(uint64_t crc, const void *data, size_t len);
/* The hash by which Kafka's Java client picks a partition. */
uint32_t tank_murmur2(struct tank_bytes key);
/* From the kernel; never negative. */
int64_t tank_random(void);

#endif
