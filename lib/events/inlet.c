#include "events/inlet.h"

#include <inttypes.h>

int tank_message_place_failure(const struct tank_message *message, struct tank_err *err)
{
	if (message->partition < 0)
		return tank_fail_in(err, "%s: line %" PRId64, message->origin, message->offset);
	return tank_fail_in(err, "%s/%d: offset %" PRId64, message->origin, message->partition,
			    message->offset);
}

void tank_skipped_warn(struct tank_skipped *skipped, const char *what)
{
	if (skipped->count)
		tank_warn("skipped %" PRId64 " %s%s; the first: %s", skipped->count, what,
			  skipped->count == 1 ? "" : "s", skipped->first.msg);
	skipped->count = 0;
}
