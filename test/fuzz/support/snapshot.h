/* The scratch directory as it once was, so that every input starts from the same files. */
#ifndef TANK_FUZZ_SNAPSHOT_H
#define TANK_FUZZ_SNAPSHOT_H

#include "harness.h"

/* The first call runs `prepare`. Later ones put back what that left; directories keep inodes. */
void fuzz_reset(void (*prepare)(void));
/* A file as `prepare` left it. */
struct tank_bytes fuzz_original(const char *path);

#endif
