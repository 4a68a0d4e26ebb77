#include "append/rotation.h"

#include <ctype.h>
#include <fcntl.h>

/* As logrotate names them: access.log.1, or access.log-20260131. */
static bool is_rotated_from(const char *path, const char *live)
{
	size_t len = strlen(live);

	return strncmp(path, live, len) == 0 && (path[len] == '.' || path[len] == '-') &&
	       isdigit((unsigned char)path[len + 1]);
}

static bool has_taken_over(const struct tank_log_file *live, const struct tank_log_file *file)
{
	struct tank_shipment whole = { 0 };

	if (!live->size || live->modified_at < file->modified_at ||
	    tank_shipment_extend(&whole, file, file->size) <= 0)
		return false;

	/* Between copying and truncating, the line still goes on in the live file. */
	int likeness = tank_shipment_compare(&whole, live);
	return likeness >= 0 && likeness != TANK_CONTINUES;
}

bool tank_rotation_is_over(const struct tank_feed *feed, const struct tank_log_file *file)
{
	bool is_over = false;

	for (int i = 0; !is_over && i < feed->path_count; i++) {
		struct tank_log_file live;

		if (!is_rotated_from(feed->paths[feed->input], feed->paths[i]))
			continue;
		int fd = open(feed->paths[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		is_over = fd >= 0 && tank_log_file_survey(&live, fd, feed->terminator != 0) == 0 &&
			  has_taken_over(&live, file);
		tank_file_close(&fd);
	}
	return is_over;
}
