/*
 * Kernel locks. They belong to an open file, so they die with their owner, are never stolen, and
 * exclude other threads too. Without `wait`, a taken lock fails with status TANK_BUSY.
 */
#ifndef TANK_BASE_LOCK_H
#define TANK_BASE_LOCK_H

#include <stdint.h>

#include "base/dir.h"

/* A directory is a lock that nobody can delete or replace by mistake. */
int tank_lock_dir(const struct tank_dir *dir, struct tank_err *err);
void tank_unlock_dir(const struct tank_dir *dir);

/* Locks `count` bytes of a file that is open for writing; `what` names it in a message. */
int tank_lock_bytes(int fd, int64_t first, int64_t count, bool wait, const char *what,
		    struct tank_err *err);
enum tank_lock_flag {
	TANK_LOCK_WAIT = 1,
	TANK_LOCK_STOPPABLE = 2, /* a stop request ends the wait, with err->code EINTR */
	TANK_LOCK_SHARED = 4,
};

/* The same, with `how` a set of those. */
int tank_lock_range(int fd, int64_t first, int64_t count, unsigned how, const char *what,
		    struct tank_err *err);
/* Whether another open file has an exclusive lock on any of them. Needs no write permission. */
bool tank_bytes_are_locked(int fd, int64_t first, int64_t count);
void tank_unlock_bytes(int fd, int64_t first, int64_t count);

#endif
