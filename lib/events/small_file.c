#include "events/small_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SIZE_MOST (1 * TANK_MIB)
#define STEP (16 * TANK_KIB)

int tank_small_file_read(const char *path, struct tank_buf *out, struct tank_err *err)
{
	int code = 0, fd = open(path, O_RDONLY | O_CLOEXEC);

	out->len = 0;
	if (fd < 0)
		return tank_fail(err, errno, "%s: open", path);
	for (ssize_t got = 1; got && !code;) {
		uint8_t *room = tank_buf_room(out, STEP);

		got = room ? read(fd, room, STEP) : -1;
		out->len += got > 0 ? (size_t)got : 0;
		if (got < 0 || out->len > SIZE_MOST)
			code = got < 0 ? errno : EFBIG;
	}
	close(fd);
	return code ? tank_fail(err, code, "%s: read", path) : 0;
}
