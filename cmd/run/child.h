/* One run of the user's command: its input, its output, its time limit and how it ended. */
#ifndef TANK_RUN_CHILD_H
#define TANK_RUN_CHILD_H

#include <sys/types.h>

#include "base/buf.h"
#include "base/err.h"

struct tank_child_options {
	char **argv;
	bool captures;	 /* its standard output */
	int64_t timeout; /* in milliseconds; 0 for none */
	size_t output_limit;
};

/* Zeroed is none. */
struct tank_child {
	const struct tank_child_options *options;
	pid_t pid;
	int status;
	int output_fd;
	struct tank_buf output;
	int64_t deadline;
	int signals_sent;
	const char *fault; /* why we ended it, or NULL */
};

/* Call it before any thread starts. Returns a descriptor that can be read when a child has news. */
int tank_children_open(struct tank_err *err);
/* Clears that. Call it before tending them all. */
void tank_children_collect(void);
void tank_children_close(void);

/* It inherits the environment. A command that cannot be run at all is a failure here. */
int tank_child_start(struct tank_child *child, const struct tank_child_options *options,
		     struct tank_bytes input, struct tank_err *err);
/* Never blocks. True once it has exited and its output has ended. */
bool tank_child_tend(struct tank_child *child);
/* Of one that has ended: 0 if it succeeded, else -1 with the cause. */
int tank_child_outcome(const struct tank_child *child, struct tank_err *err);

#endif
