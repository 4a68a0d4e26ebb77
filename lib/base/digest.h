/* A 64-bit digest that tells accidental differences apart. Stored files depend on its values. */
#ifndef TANK_BASE_DIGEST_H
#define TANK_BASE_DIGEST_H

#include "base/buf.h"

/* Chains: pass 0 to start, or an earlier result. Where one piece ends and the next begins counts.
 */
uint64_t tank_digest(uint64_t digest, struct tank_bytes piece);

#endif
