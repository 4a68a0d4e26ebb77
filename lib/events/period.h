/* Accounting periods. Times are in milliseconds. */
#ifndef TANK_EVENTS_PERIOD_H
#define TANK_EVENTS_PERIOD_H

#include <stdint.h>

struct tank_timer {
	int64_t period, offset;
};

/* Rounds down, also before 1970. */
static inline int64_t tank_round_down(int64_t time, int64_t step)
{
	return time - (time % step + step) % step;
}

static inline int64_t tank_seconds(int64_t time)
{
	return tank_round_down(time, 1000) / 1000;
}

/* A boundary belongs to the period that it starts. */
static inline int64_t tank_period_start(struct tank_timer timer, int64_t time)
{
	return tank_round_down(time - timer.offset, timer.period) + timer.offset;
}

#endif
