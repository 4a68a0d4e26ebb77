#include "base/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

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

int tank_lock_bytes(int fd, int64_t first, int64_t count, bool wait, const char *what,
		    struct tank_err *err)
{
	struct flock range = { .l_type = F_WRLCK, .l_start = first, .l_len = count };

	while (fcntl(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &range)) {
		if (errno == EAGAIN || errno == EACCES)
			return tank_fail_as(err, TANK_BUSY, "%s: in use by another process", what);
		if (errno != EINTR)
			return tank_fail(err, errno, "%s: lock", what);
	}
	return 0;
}

void tank_unlock_bytes(int fd, int64_t first, int64_t count)
{
	struct flock range = { .l_type = F_UNLCK, .l_start = first, .l_len = count };

	fcntl(fd, F_OFD_SETLK, &range);
}
