/* A record, as every layer sees it. All of its bytes are borrowed. */
#ifndef TANK_FORMAT_RECORD_H
#define TANK_FORMAT_RECORD_H

#include "base/buf.h"

struct tank_record {
	int64_t offset;
	int64_t timestamp;
	struct tank_bytes key, value;
	struct tank_bytes headers; /* encoded: see tank_headers_add and tank_headers_next */
};

struct tank_header {
	struct tank_bytes name, value; /* only the value may be null */
};

void tank_headers_add(struct tank_buf *headers, struct tank_header header);
/* Takes the first header off *rest. False at the end, or with bytes left that are no header. */
bool tank_headers_next(struct tank_bytes *rest, struct tank_header *out);

/* What message.max.bytes limits. */
static inline size_t tank_record_size(const struct tank_record *record)
{
	return record->key.len + record->value.len + record->headers.len;
}

#endif
