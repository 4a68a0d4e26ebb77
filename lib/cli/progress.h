/* One line on standard error for long work. It shows only on a terminal, and not at first. */
#ifndef TANK_CLI_PROGRESS_H
#define TANK_CLI_PROGRESS_H

#include <stdint.h>

/* Cheap to call often. With a total of 0 it shows the bytes done, otherwise a percentage. */
void tank_progress(const char *what, int64_t done, int64_t total);
void tank_progress_clear(void);

#endif
