#include "text/lines.h"

#include <errno.h>
#include <unistd.h>

/* Small enough that the bytes are still in the CPU's cache when they are copied on. */
#define READ_SIZE (128 * TANK_KIB)

void tank_lines_start(struct tank_lines *lines, int fd, int terminator)
{
	*lines = (struct tank_lines){ .fd = fd, .terminator = terminator, .buf = lines->buf };
	lines->buf.len = 0;
}

void tank_lines_free(struct tank_lines *lines)
{
	tank_buf_free(&lines->buf);
}

int tank_lines_read(struct tank_lines *lines)
{
	tank_buf_drop(&lines->buf, lines->start);
	lines->searched -= lines->start;
	lines->start = 0;

	uint8_t *room = tank_buf_room(&lines->buf, READ_SIZE);
	ssize_t got = room ? read(lines->fd, room, READ_SIZE) : -1;
	if (got < 0)
		return errno == EINTR || errno == EAGAIN ? 0 : -1;
	lines->buf.len += (size_t)got;
	lines->is_at_end = got == 0;
	return 0;
}

bool tank_lines_last(struct tank_lines *lines, struct tank_bytes *out)
{
	if (!lines->is_at_end || lines->is_finished ||
	    (!tank_lines_partial(lines) && lines->terminator != TANK_NO_TERMINATOR))
		return false;
	*out = (struct tank_bytes){ lines->buf.data + lines->start, tank_lines_partial(lines) };
	lines->start = lines->searched = lines->buf.len;
	lines->is_finished = true;
	lines->number++;
	return true;
}
