/* Kafka's batches, its older messages, and the codecs. The input is flags and then batches. */
#include "base/endian.h"
#include "support/segment.h"

enum {
	MENDS = 1, /* each batch's length and checksum, or nearly no change would get past them */
	LIVES = 2,
};

static void add_int(struct tank_buf *out, size_t width, int64_t value)
{
	uint8_t bytes[8];

	tank_put_be64(bytes, (uint64_t)value);
	tank_buf_add(out, bytes + sizeof bytes - width, width);
}

static void add_message(struct tank_buf *out, int64_t offset, uint8_t magic, enum tank_codec codec,
			struct tank_bytes value)
{
	size_t start = out->len;

	add_int(out, 8, offset);
	add_int(out, 8, 0); /* length and checksum */
	add_int(out, 1, magic);
	add_int(out, 1, codec);
	if (magic)
		add_int(out, 8, FUZZ_NOW);
	add_int(out, 4, -1); /* no key */
	add_int(out, 4, (int64_t)value.len);
	tank_buf_add(out, value.data, value.len);
	fuzz_mend_batch(out->data + start, out->len - start);
}

static void add_messages(struct tank_buf *out, uint8_t magic, enum tank_codec codec)
{
	struct tank_buf inner = { 0 }, compressed = { 0 };

	add_message(out, 0, magic, TANK_CODEC_NONE, tank_bytes_of("alone"));
	tank_buf_add_text(out, FUZZ_CUT);
	add_message(&inner, 1, magic, TANK_CODEC_NONE, tank_bytes_of("one"));
	add_message(&inner, 3, magic, TANK_CODEC_NONE, tank_bytes_of("two"));
	MUST(tank_codec_compress(codec, tank_buf_bytes(&inner), &compressed, &fuzz_err));
	add_message(out, 3, magic, codec, tank_buf_bytes(&compressed));
	tank_buf_free(&inner);
	tank_buf_free(&compressed);
}

static void add_batches(struct tank_buf *out, enum tank_codec codec)
{
	struct tank_builder builder = { .last = -1 };

	for (int step = 1; step <= 2; step++) {
		tank_builder_begin(&builder, &tank_kafka_format, out, builder.last + 1);
		builder.codec = codec;
		fuzz_build_batch(&builder, 4, step);
		tank_buf_add_text(out, FUZZ_CUT);
	}
}

static void add_aborted_transaction(struct tank_buf *out)
{
	const struct tank_record marker = { .key = { (const uint8_t *)"\0\0\0", 4 } };
	struct tank_builder builder;

	for (int64_t offset = 0; offset < 2; offset++) {
		tank_builder_begin(&builder, &tank_kafka_format, out, offset);
		builder.producer = (struct tank_producer){ .id = 7 };
		builder.flags = TANK_BATCH_TRANSACTIONAL | (offset ? TANK_BATCH_CONTROL : 0);
		if (offset)
			tank_builder_add(&builder, &marker, offset);
		fuzz_build_batch(&builder, !offset, 1);
		tank_buf_add_text(out, FUZZ_CUT);
	}
}

static void sow(struct tank_buf *seed)
{
	seed->data[0] = MENDS;
	fuzz_seed(tank_buf_bytes(seed));
	seed->data[0] = MENDS | LIVES;
	fuzz_seed(tank_buf_bytes(seed));
	seed->len = 1;
}

void fuzz_sow(void)
{
	struct tank_buf seed = { 0 };

	tank_buf_add_byte(&seed, 0);
	for (enum tank_codec codec = 0; codec < TANK_CODEC_COUNT; codec++) {
		add_batches(&seed, codec);
		sow(&seed);
		for (uint8_t magic = 0; magic < 2 && codec && codec < TANK_CODEC_ZSTD; magic++) {
			add_messages(&seed, magic, codec);
			sow(&seed);
		}
	}
	add_aborted_transaction(&seed);
	sow(&seed);
	tank_buf_free(&seed);
}

void fuzz_one(struct tank_bytes input)
{
	uint8_t flags = fuzz_take_byte(&input);
	struct tank_buf segment = { 0 };

	while (input.len) {
		struct tank_bytes batch = fuzz_take_part(&input);

		tank_buf_add(&segment, batch.data, batch.len);
		if (flags & MENDS)
			fuzz_mend_batch(segment.data + segment.len - batch.len, batch.len);
	}
	fuzz_segment(&tank_kafka_format, tank_buf_bytes(&segment), flags & LIVES);
	tank_buf_free(&segment);
}
