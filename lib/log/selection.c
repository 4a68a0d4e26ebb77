#include "log/selection.h"

#include <stdio.h>

#include "base/units.h"

static int parse_range(const char *text, size_t len, int64_t *first, int64_t *last,
		       struct tank_err *err)
{
	char range[32];

	if (len >= sizeof range)
		return -1;
	snprintf(range, sizeof range, "%.*s", (int)len, text);
	char *dash = strchr(range, '-');
	if (dash)
		*dash = 0;
	if (tank_parse_int(range, 0, TANK_PARTITIONS_MAX - 1, first, err))
		return -1;
	return tank_parse_int(dash ? dash + 1 : range, *first, TANK_PARTITIONS_MAX - 1, last, err);
}

int tank_partition_set_parse(struct tank_partition_set *set, const char *list, struct tank_err *err)
{
	set->is_some = true;
	for (const char *at = list;; at++) {
		size_t len = strcspn(at, ",");
		int64_t first, last;

		if (parse_range(at, len, &first, &last, err))
			return tank_fail_as(err, TANK_USAGE,
					    "'%s' is not a list of partitions such as 0,2-3", list);
		for (int64_t number = first; number <= last; number++)
			set->bits[number / 8] |= (uint8_t)(1U << number % 8);
		set->highest = TANK_MAX(set->highest, (int)last);
		at += len;
		if (!*at)
			return 0;
	}
}

int tank_partition_set_check(const struct tank_partition_set *set, const struct tank_topic *topic,
			     struct tank_err *err)
{
	return tank_topic_check_partition(topic, set->highest, err);
}

int tank_start_parse(const char *text, struct tank_start *out, struct tank_err *err)
{
	int64_t number;

	if (strcmp(text, "beginning") == 0)
		*out = (struct tank_start){ .kind = TANK_AT_BEGINNING };
	else if (strcmp(text, "end") == 0)
		*out = (struct tank_start){ .kind = TANK_AT_END };
	else if (tank_parse_int(text, -INT64_MAX, INT64_MAX, &number, err))
		return tank_fail_as(err, TANK_USAGE,
				    "'%s' is not beginning, end, an offset or -COUNT", text);
	else if (*text == '-')
		*out = (struct tank_start){ TANK_AT_LAST, -number };
	else
		*out = (struct tank_start){ TANK_AT_OFFSET, number };
	return 0;
}

int tank_start_seek(struct tank_start start, struct tank_cursor *cursor, int64_t *found,
		    struct tank_err *err)
{
	*found = 0;
	switch (start.kind) {
	case TANK_AT_BEGINNING:
		return 0;
	case TANK_AT_END:
		return tank_cursor_seek(cursor, cursor->reader.stop, err);
	case TANK_AT_OFFSET:
		if (start.number <= cursor->watermark)
			start.number = TANK_MIN(start.number, cursor->reader.end);
		return tank_cursor_seek(cursor, start.number, err);
	default:
		return tank_cursor_seek_back(cursor, start.number, found, err);
	}
}
