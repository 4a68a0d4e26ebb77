#include "append/shipment.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"

#define SAMPLE_BYTES 256
#define TAIL_BYTES 1024
#define SAMPLES_COMPARED 4
#define PAGE_BYTES 4096
#define LONGEST_BANNER ((int64_t)(64 * TANK_KIB))

/* Each lies a quarter further on than the one before. */
static int64_t sample_end(size_t number)
{
	int64_t end = TANK_SHIPMENT_HEAD;

	for (size_t i = 0; i <= number; i++)
		end += end / 4;
	return end;
}

static size_t head_len(int64_t bytes)
{
	return (size_t)TANK_MIN(bytes, TANK_SHIPMENT_HEAD);
}

static int64_t find_origin(int fd)
{
	int64_t at = lseek(fd, 0, SEEK_DATA);
	uint8_t block[4 * TANK_KIB];

	if (at < 0 && errno == ENXIO)
		return tank_file_size(fd);
	for (at = TANK_MAX(at, 0);;) {
		ssize_t got = tank_pread_full(fd, block, sizeof block, at), zeros = 0;

		if (got < 0)
			return -1;
		while (zeros < got && !block[zeros])
			zeros++;
		at += zeros;
		if (zeros < (ssize_t)sizeof block)
			return at;
	}
}

int tank_log_file_survey(struct tank_log_file *file, int fd, bool skips_nuls)
{
	*file = (struct tank_log_file){ .fd = fd, .origin = skips_nuls ? find_origin(fd) : 0 };

	ssize_t got = file->origin < 0 ?
			      -1 :
			      tank_pread_full(fd, file->head, sizeof file->head, file->origin);
	struct stat st;
	if (got < 0 || fstat(fd, &st))
		return -1;
	file->modified_at = tank_timespec_ms(st.st_mtim);
	file->head_len = (size_t)got;
	file->size = got < (ssize_t)sizeof file->head ? got : st.st_size - file->origin;
	return 0;
}

/* Of up to `most` bytes before `end`. Returns 1, 0 when the file is shorter, or -1. */
static int digest_before(const struct tank_log_file *file, int64_t end, int64_t most, uint64_t *out)
{
	uint8_t bytes[TAIL_BYTES];
	int64_t len = TANK_MIN(end, most);
	ssize_t got = tank_pread_full(file->fd, bytes, (size_t)len, file->origin + end - len);

	if (got != len)
		return got < 0 ? -1 : 0;
	*out = tank_digest(0, (struct tank_bytes){ bytes, (size_t)len });
	return 1;
}

static int matches_before(const struct tank_log_file *file, int64_t end, int64_t most,
			  uint64_t expected)
{
	uint64_t digest = 0;
	int rc = digest_before(file, end, most, &digest);

	return rc > 0 ? digest == expected : rc;
}

/*
 * Past the head, nothing vouches for a shorter file's last bytes: they may be new lines below the
 * same banner. But a copy made before the file grew was written no later than the file, and
 * one that is still being made ends with a whole page.
 */
static bool may_share_only_a_banner(const struct tank_shipment *shipment,
				    const struct tank_log_file *file)
{
	return file->size > TANK_SHIPMENT_HEAD && file->size <= LONGEST_BANNER &&
	       file->modified_at > shipment->modified_at &&
	       (file->origin + file->size) % PAGE_BYTES != 0;
}

int tank_shipment_compare(const struct tank_shipment *shipment, const struct tank_log_file *file)
{
	size_t covered = shipment->sample_count;
	int rc = 1;

	if (memcmp(shipment->head, file->head,
		   TANK_MIN(head_len(shipment->bytes), file->head_len)) != 0)
		return TANK_UNLIKE;
	while (covered && sample_end(covered - 1) > file->size)
		covered--;
	for (size_t i = 1; rc > 0 && i <= TANK_MIN(covered, SAMPLES_COMPARED); i++)
		rc = matches_before(file, sample_end(covered - i), SAMPLE_BYTES,
				    shipment->samples[covered - i]);
	if (rc > 0 && file->size < shipment->bytes)
		return may_share_only_a_banner(shipment, file) ? TANK_UNLIKE : TANK_IS_EARLIER_COPY;
	if (rc > 0)
		rc = matches_before(file, shipment->bytes, TAIL_BYTES, shipment->tail);
	return rc > 0 ? TANK_CONTINUES : rc;
}

int tank_shipment_extend(struct tank_shipment *shipment, const struct tank_log_file *file,
			 int64_t bytes)
{
	struct tank_shipment longer = *shipment;
	int rc = digest_before(file, bytes, TAIL_BYTES, &longer.tail);

	for (; rc > 0 && longer.sample_count < TANK_SHIPMENT_SAMPLES &&
	       sample_end(longer.sample_count) <= bytes;
	     longer.sample_count++)
		rc = digest_before(file, sample_end(longer.sample_count), SAMPLE_BYTES,
				   &longer.samples[longer.sample_count]);
	if (rc <= 0)
		return rc;

	/* The head last: if it is still the one that we began with, so was all that we read. */
	ssize_t got = tank_pread_full(file->fd, longer.head, head_len(bytes), file->origin);
	if (got != (ssize_t)head_len(bytes) ||
	    memcmp(longer.head, file->head, TANK_MIN((size_t)got, file->head_len)) != 0)
		return got < 0 ? -1 : 0;
	struct stat st;
	if (fstat(file->fd, &st))
		return -1;
	longer.modified_at = tank_timespec_ms(st.st_mtim);
	longer.bytes = bytes;
	*shipment = longer;
	return 1;
}

void tank_shipment_encode(const struct tank_shipment *shipment, struct tank_buf *out)
{
	tank_state_add(out, shipment->bytes);
	tank_state_add(out, shipment->lines);
	tank_state_add(out, shipment->seen_at);
	tank_state_add(out, shipment->modified_at);
	tank_state_add(out, (int64_t)shipment->tail);
	tank_state_add_bytes(out, (struct tank_bytes){ shipment->head, head_len(shipment->bytes) });
	tank_state_add(out, (int64_t)shipment->sample_count);
	for (size_t i = 0; i < shipment->sample_count; i++)
		tank_state_add(out, (int64_t)shipment->samples[i]);
}

void tank_shipment_decode(struct tank_fields *fields, struct tank_shipment *out)
{
	out->bytes = tank_fields_take(fields);
	out->lines = tank_fields_take(fields);
	out->seen_at = tank_fields_take(fields);
	out->modified_at = tank_fields_take(fields);
	out->tail = (uint64_t)tank_fields_take(fields);

	struct tank_bytes head = tank_fields_take_bytes(fields);
	uint64_t samples = (uint64_t)tank_fields_take(fields);
	fields->overrun |= out->bytes < 0 || head.len != head_len(out->bytes) ||
			   samples > TANK_SHIPMENT_SAMPLES;
	if (fields->overrun)
		return;
	memcpy(out->head, head.data, head.len);
	for (out->sample_count = 0; out->sample_count < samples; out->sample_count++)
		out->samples[out->sample_count] = (uint64_t)tank_fields_take(fields);
}
