#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/stop.h"

int tank_lock_dir(const struct tank_dir *dir, struct tank_err *err)
{
	while (flock(dir->fd, LOCK_EX))
		if (errno != EINTR)
			return tank_fail(err, errno, "%s: lock", dir->path);
	return 0;
}

void tank_unlock_dir(const struct tank_dir *dir)
{
	flock(dir->fd, LOCK_UN);
}

int tank_lock_range(int fd, int64_t first, int64_t count, unsigned how, const char *what,
		    struct tank_err *err)
{
	struct flock range = { .l_type = how & TANK_LOCK_SHARED ? F_RDLCK : F_WRLCK,
			       .l_start = first,
			       .l_len = count };

	while (!(how & TANK_LOCK_STOPPABLE && tank_stop_signal())) {
		if (fcntl(fd, how & TANK_LOCK_WAIT ? F_OFD_SETLKW : F_OFD_SETLK, &range) == 0)
			return 0;
		if (errno == EAGAIN || errno == EACCES)
			return tank_fail_as(err, TANK_BUSY, "%s: in use by another process", what);
		if (errno != EINTR)
			return tank_fail(err, errno, "%s: lock", what);
	}
	return tank_fail(err, EINTR, "%s: lock", what);
}

int tank_lock_bytes(int fd, int64_t first, int64_t count, bool wait, const char *what,
		    struct tank_err *err)
{
	return tank_lock_range(fd, first, count, wait ? TANK_LOCK_WAIT : 0, what, err);
}

bool tank_bytes_are_locked(int fd, int64_t first, int64_t count)
{
	struct flock range = { .l_type = F_RDLCK, .l_start = first, .l_len = count };

	return fcntl(fd, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void tank_unlock_bytes(int fd, int64_t first, int64_t count)
{
	struct flock range = { .l_type = F_UNLCK, .l_start = first, .l_len = count };

	fcntl(fd, F_OFD_SETLK, &range);
}
