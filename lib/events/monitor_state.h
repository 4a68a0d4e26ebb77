/* What the monitor remembers between runs, in the file that events-state(5) describes. */
#ifndef TANK_EVENTS_MONITOR_STATE_H
#define TANK_EVENTS_MONITOR_STATE_H

#include "events/monitor.h"

#define TANK_MONITOR_STATE_FILE ".events-monitor"

struct tank_monitor_state {
	struct tank_dir dir;
	char *name;
	int lock_fd;
};

#define TANK_MONITOR_STATE_CLOSED ((struct tank_monitor_state){ .dir.fd = -1, .lock_fd = -1 })

/* The file need not exist. After a failure, closing is harmless. */
int tank_monitor_state_open(struct tank_monitor_state *state, const char *path,
			    struct tank_err *err);
void tank_monitor_state_close(struct tank_monitor_state *state);
/* For whoever is going to save. TANK_BUSY when another monitor has it. */
int tank_monitor_state_lock(struct tank_monitor_state *state, struct tank_err *err);

/*
 * Restores a new monitor as it was saved, which may be in another period than the monitor's own.
 * With `is_replaying` the caller is going to add that period's counts again. Returns 1, 0 when
 * nothing is saved, or -1.
 */
int tank_monitor_state_load(const struct tank_monitor_state *state, struct tank_monitor *monitor,
			    bool is_replaying, struct tank_err *err);
int tank_monitor_state_save(const struct tank_monitor_state *state,
			    const struct tank_monitor *monitor, struct tank_err *err);

#endif
