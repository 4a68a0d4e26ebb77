/*
 * How much of one file has been stored, and enough of its content to know it again under any name:
 * its first bytes, digests of short samples at ever wider steps, and a digest of the last bytes.
 */
#ifndef TANK_APPEND_SHIPMENT_H
#define TANK_APPEND_SHIPMENT_H

#include "base/state.h"

#define TANK_SHIPMENT_HEAD 512
#define TANK_SHIPMENT_SAMPLES 128

/* Zeroed is a file of which nothing is stored. */
struct tank_shipment {
	int64_t bytes, lines;
	int64_t seen_at;
	int64_t modified_at; /* the file's, when it was last taken in */
	uint64_t tail;
	size_t sample_count;
	uint64_t samples[TANK_SHIPMENT_SAMPLES];
	uint8_t head[TANK_SHIPMENT_HEAD];
};

/* An open file. Its content begins at `origin`, and every other place is counted from there. */
struct tank_log_file {
	int fd;
	int64_t origin, size, modified_at;
	size_t head_len;
	uint8_t head[TANK_SHIPMENT_HEAD];
};

enum tank_likeness {
	TANK_UNLIKE,
	TANK_IS_EARLIER_COPY, /* shorter than what is stored, and the same as far as can be told */
	TANK_CONTINUES,
};

/* These set errno. Leading NULs are what truncation leaves under a writer without O_APPEND. */
int tank_log_file_survey(struct tank_log_file *file, int fd, bool skips_nuls);
/* Returns an enum tank_likeness, or -1. */
int tank_shipment_compare(const struct tank_shipment *shipment, const struct tank_log_file *file);
/* Takes in the file up to `bytes`. Returns 1, 0 when it has been cut or rewritten since, or -1. */
int tank_shipment_extend(struct tank_shipment *shipment, const struct tank_log_file *file,
			 int64_t bytes);

void tank_shipment_encode(const struct tank_shipment *shipment, struct tank_buf *out);
void tank_shipment_decode(struct tank_fields *fields, struct tank_shipment *out);

#endif
