/* Properties of Kafka batches: what is built decodes to itself, and nothing else does harm. */
#include "dice.h"

#include "base/endian.h"
#include "base/hash.h"
#include "base/varint.h"
#include "format/format.h"

#define RECORDS_MAX 40
#define AT_LENGTH 8
#define AT_LEADER_EPOCH 12
#define AT_MAGIC 16
#define AT_CRC 17
#define AT_ATTRIBUTES 21
#define HEADER_SIZE 61

static const struct tank_format *const format = &tank_kafka_format;

static struct {
	struct dice_record records[RECORDS_MAX];
	struct tank_builder builder;
	struct tank_buf bytes, scratch;
	struct tank_decoder decoder;
} sample;

static int free_sample(void **state)
{
	(void)state;
	for (size_t i = 0; i < RECORDS_MAX; i++)
		dice_record_free(&sample.records[i]);
	tank_buf_free(&sample.bytes);
	tank_buf_free(&sample.scratch);
	tank_decoder_free(&sample.decoder);
	return 0;
}

static void begin(int64_t first)
{
	sample.bytes.len = 0;
	tank_builder_begin(&sample.builder, format, &sample.bytes, first);
	sample.builder.codec = (enum tank_codec)dice_below(TANK_CODEC_COUNT);
}

static void seal(void)
{
	struct tank_err err;

	assert_int_equal(tank_builder_seal(&sample.builder, &sample.scratch, &err), 0);
}

static void build(size_t count)
{
	int64_t offset = (int64_t)(dice_bits() >> 2 >> dice_below(62));

	begin(offset);
	for (size_t i = 0; i < count; i++, offset++) {
		offset += dice_below(4) ? 0 : (int64_t)dice_below(1 << 20);
		dice_record(&sample.records[i]);
		sample.records[i].record.offset = offset;
		tank_builder_add(&sample.builder, &sample.records[i].record, offset);
	}
	sample.builder.last += (int64_t)dice_below(2);
	seal();
}

static bool is_valid(struct tank_bytes bytes, struct tank_batch *batch)
{
	return !format->frame(bytes, 0, batch) && batch->size <= bytes.len &&
	       batch->checksum == batch->sum(0, bytes.data + batch->checked_from,
					     batch->size - batch->checked_from);
}

static struct tank_batch open_sample(void)
{
	struct tank_batch batch;
	struct tank_err err;

	assert_true(is_valid(tank_buf_bytes(&sample.bytes), &batch));
	assert_int_equal(batch.size, sample.bytes.len);
	assert_int_equal(tank_decoder_open(&sample.decoder, format, &batch, &err), 0);
	return batch;
}

static void a_varint_reads_back_and_a_cut_one_is_refused(void **state)
{
	(void)state;
	for (int round = 0; round < 20000; round++) {
		uint8_t bytes[2 * TANK_VARINT_MAX] = { 0 };
		int64_t value = dice_int(), got = 0;
		const uint8_t *end = tank_varint_put(bytes, value);

		assert_int_equal(end - bytes, tank_varint_size(value));
		assert_ptr_equal(
			tank_varint_get(bytes, round % 2 ? end : bytes + sizeof bytes, &got), end);
		assert_int_equal(got, value);
		assert_null(tank_varint_get(bytes, end - 1, &got));
	}
}

static void a_batch_decodes_to_what_was_built(void **state)
{
	(void)state;
	for (int round = 0; round < 1000; round++) {
		size_t count = dice_below(RECORDS_MAX + 1);
		int64_t newest = count ? INT64_MIN : -1;
		struct tank_record *got;

		build(count);
		struct tank_batch batch = open_sample();
		assert_int_equal(batch.first, sample.builder.first);
		assert_int_equal(batch.last, sample.builder.last);
		assert_int_equal(batch.codec, sample.builder.codec);
		assert_int_equal(tank_decoder_next(&sample.decoder, &got), count);
		for (size_t i = 0; i < count; i++) {
			assert_same_contents(&got[i], &sample.records[i].record);
			assert_int_equal(got[i].offset, sample.records[i].record.offset);
			newest = TANK_MAX(newest, got[i].timestamp);
		}
		assert_int_equal(batch.max_timestamp, newest);
		assert_int_equal(tank_decoder_next(&sample.decoder, &got), 0);
	}
}

static void a_long_batch_comes_in_runs_at_the_place_it_was_moved_to(void **state)
{
	(void)state;
	for (int round = 0; round < 20; round++) {
		int64_t count = 8191 + (round < 3 ? round : (int64_t)dice_below(30000)), seen = 0;
		struct tank_record *got;

		begin(0);
		for (int64_t i = 0; i < count; i++)
			tank_builder_add(&sample.builder, &(struct tank_record){ .timestamp = -i },
					 i);
		seal();
		format->place(sample.bytes.data, 1000);
		open_sample();
		for (size_t run; (run = tank_decoder_next(&sample.decoder, &got));)
			for (size_t i = 0; i < run; i++, seen++)
				assert_true(got[i].offset == 1000 + seen &&
					    got[i].timestamp == -seen);
		assert_int_equal(seen, count);
	}
}

/* The base offset is checked against its neighbours instead, and the epoch is not used. */
static void no_flipped_bit_passes_the_checks(void **state)
{
	struct tank_batch batch;

	(void)state;
	for (int round = 0; round < 30; round++) {
		build(dice_below(4));
		for (size_t bit = (size_t)8 * AT_LENGTH; bit < 8 * sample.bytes.len; bit++) {
			if (bit / 8 >= AT_LEADER_EPOCH && bit / 8 < AT_MAGIC)
				continue;
			sample.bytes.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
			assert_false(is_valid(tank_buf_bytes(&sample.bytes), &batch));
			sample.bytes.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
		}
	}
}

static void assert_records_fit(const struct tank_batch *batch)
{
	int64_t previous = batch->first - 1, seen = 0;
	struct tank_record *got;

	for (size_t run; (run = tank_decoder_next(&sample.decoder, &got));)
		for (; run; run--, got++, seen++) {
			assert_true(previous < got->offset && got->offset <= batch->last);
			previous = got->offset;
			sample.scratch.len = 0;
			tank_buf_add(&sample.scratch, got->key.data, got->key.len);
			tank_buf_add(&sample.scratch, got->value.data, got->value.len);
		}
	assert_int_equal(seen, batch->count);
}

static void nonsense_under_a_right_checksum_is_damage_or_well_formed(void **state)
{
	int refused = 0, accepted = 0;
	struct tank_batch batch;
	struct tank_err err;

	(void)state;
	for (int round = 0; round < 10000; round++) {
		build(1 + dice_below(4));
		dice_mangle(&sample.bytes, dice_below(4) ? HEADER_SIZE : AT_ATTRIBUTES);
		size_t len = sample.bytes.len;
		uint8_t *bytes = exact_copy(&sample.bytes);
		tank_put_be32(bytes + AT_LENGTH, (uint32_t)(len - AT_LEADER_EPOCH));
		tank_put_be32(bytes + AT_CRC,
			      tank_crc32c(0, bytes + AT_ATTRIBUTES, len - AT_ATTRIBUTES));
		bool is_framed = is_valid((struct tank_bytes){ bytes, len }, &batch);
		if (is_framed && tank_decoder_open(&sample.decoder, format, &batch, &err)) {
			assert_int_equal(err.status, TANK_DAMAGED);
			refused++;
		} else if (is_framed) {
			assert_records_fit(&batch);
			accepted++;
		}
		free(bytes);
	}
	assert_true(refused > 1000 && accepted > 1000);
}

static void inflation_is_bounded(void **state)
{
	struct tank_bytes zeros = { calloc(1, TANK_INFLATE_MAX + 1), TANK_INFLATE_MAX + 1 };
	struct tank_err err;

	(void)state;
	for (enum tank_codec codec = TANK_CODEC_GZIP; codec < TANK_CODEC_COUNT; codec++) {
		sample.bytes.len = sample.scratch.len = 0;
		assert_int_equal(tank_codec_compress(codec, zeros, &sample.bytes, &err), 0);
		assert_int_equal(tank_codec_inflate(codec, tank_buf_bytes(&sample.bytes),
						    &sample.scratch, &err),
				 -1);
		assert_int_equal(err.status, TANK_DAMAGED);
	}
	free((void *)zeros.data);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		dice_test(a_varint_reads_back_and_a_cut_one_is_refused),
		dice_test(a_batch_decodes_to_what_was_built),
		dice_test(a_long_batch_comes_in_runs_at_the_place_it_was_moved_to),
		dice_test(no_flipped_bit_passes_the_checks),
		dice_test(nonsense_under_a_right_checksum_is_damage_or_well_formed),
		dice_test(inflation_is_bounded),
	};

	return cmocka_run_group_tests_name("batch", tests, NULL, free_sample);
}
