/* Compression, in the forms that Kafka's clients read. A codec's library loads on first use. */
#ifndef TANK_FORMAT_CODEC_H
#define TANK_FORMAT_CODEC_H

#include "base/buf.h"

/* Kafka's numbers. */
enum tank_codec {
	TANK_CODEC_NONE,
	TANK_CODEC_GZIP,
	TANK_CODEC_SNAPPY,
	TANK_CODEC_LZ4,
	TANK_CODEC_ZSTD,
	TANK_CODEC_COUNT,
};

/* No batch inflates past this. Writers store a larger one uncompressed, so all of ours open. */
#define TANK_INFLATE_MAX (80 * TANK_MIB)

const char *tank_codec_name(enum tank_codec codec);
int tank_codec_parse(const char *name, enum tank_codec *out, struct tank_err *err);

/* Both add to *out. Bytes that do not inflate, or inflate too far, are TANK_DAMAGED. */
int tank_codec_compress(enum tank_codec codec, struct tank_bytes in, struct tank_buf *out,
			struct tank_err *err);
int tank_codec_inflate(enum tank_codec codec, struct tank_bytes in, struct tank_buf *out,
		       struct tank_err *err);
/* One Snappy block with no framing. tank_codec_inflate reads that too. */
int tank_codec_compress_raw_snappy(struct tank_bytes in, struct tank_buf *out,
				   struct tank_err *err);

#endif
