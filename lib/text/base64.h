/* RFC 4648's base64. Written here so that tank-cat and tank-append need not load libcrypto. */
#ifndef TANK_TEXT_BASE64_H
#define TANK_TEXT_BASE64_H

#include "base/buf.h"

/* Adds the standard form, with padding. */
void tank_base64_encode(struct tank_buf *out, struct tank_bytes bytes);
/* Adds the bytes. Takes the standard and the URL alphabet, padded or not; false for all else. */
bool tank_base64_decode(struct tank_buf *out, struct tank_bytes text);

#endif
