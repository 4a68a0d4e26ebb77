/* What must hold of any bytes that are taken for a segment, in either format. */
#ifndef TANK_FUZZ_SEGMENT_H
#define TANK_FUZZ_SEGMENT_H

#include "format/format.h"
#include "harness.h"

/* Adds `count` sample records, `step` offsets apart, to the builder, and seals it. */
void fuzz_build_batch(struct tank_builder *builder, int count, int step);
/* Gives a Kafka batch or message of this size the length and checksum that it should have. */
void fuzz_mend_batch(uint8_t *batch, size_t size);

/* Decodes each batch, and encodes it again. With `lives`, also repairs, appends and compacts. */
void fuzz_segment(const struct tank_format *format, struct tank_bytes contents, bool lives);

#endif
