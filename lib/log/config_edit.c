#include "log/config_edit.h"

#include <stdio.h>
#include <strings.h>

#include "base/unicode.h"

static int add_change(struct tank_config_changes *changes, const char *name, const char *value,
		      struct tank_err *err)
{
	struct tank_config_change *change = tank_array_add(changes);

	if (!change)
		return tank_fail_memory(err);
	snprintf(change->name, sizeof change->name, "%s", name);
	snprintf(change->value, sizeof change->value, "%.*s", TANK_SETTING_SIZE - 1, value);
	return 0;
}

int tank_config_changes_set(struct tank_config_changes *changes, const char *assignment,
			    struct tank_err *err)
{
	struct tank_bytes rest = tank_bytes_of(assignment);
	char name[TANK_SETTING_SIZE], value[TANK_SETTING_SIZE + 1];
	struct tank_config_line line;
	enum tank_key key;
	int64_t parsed;

	if (!tank_config_next_line(&rest, &line) || !line.value.data || rest.len)
		return tank_fail_as(err, TANK_USAGE, "'%s' is not KEY=VALUE", assignment);
	snprintf(name, sizeof name, "%.*s", (int)line.name.len, line.name.data);
	snprintf(value, sizeof value, "%.*s", (int)line.value.len, line.value.data);
	if (tank_key_find(name, &key, err) || tank_key_parse(key, value, &parsed, err))
		return -1;
	if (key == TANK_SEGMENT_BYTES && parsed > INT32_MAX)
		tank_warn("%s: segments still roll before they reach 2 GiB", tank_key_name(key));
	return add_change(changes, tank_key_name(key), value, err);
}

int tank_config_changes_unset(struct tank_config_changes *changes, const char *name,
			      struct tank_err *err)
{
	return add_change(changes, name, "", err);
}

static void add_between(struct tank_buf *out, const uint8_t *from, const uint8_t *to)
{
	tank_buf_add(out, from, (size_t)(to - from));
}

static void rewrite_line(const struct tank_config_line *line, const char *value,
			 struct tank_buf *out)
{
	const uint8_t *start = line->whole.data, *end = start + line->whole.len;
	const uint8_t *comment = memchr(start, '#', line->whole.len);

	if (!*value) {
		add_between(out, comment ? comment : end, end);
		return;
	}
	add_between(out, start,
		    line->value.data ? line->value.data : line->name.data + line->name.len);
	tank_buf_printf(out, "%s%s", line->value.data ? "" : "=", value);
	add_between(out,
		    line->value.data ? line->value.data + line->value.len :
				       line->setting.data + line->setting.len,
		    end);
}

/* Returns whether the text had the key. */
static bool rewrite(struct tank_bytes text, const struct tank_config_change *change,
		    struct tank_buf *out)
{
	const char *line_end = memmem(text.data, text.len, "\r\n", 2) ? "\r\n" : "\n";
	size_t name_len = strlen(change->name);
	struct tank_config_line line;
	bool found = false;

	while (tank_config_next_line(&text, &line)) {
		if (name_len && line.name.len == name_len &&
		    strncasecmp((const char *)line.name.data, change->name, name_len) == 0) {
			rewrite_line(&line, change->value, out);
			found = true;
		} else {
			tank_buf_add(out, line.whole.data, line.whole.len);
		}
	}
	if (!found && *change->value) {
		if (out->len && out->data[out->len - 1] != '\n')
			tank_buf_add_text(out, line_end);
		tank_buf_printf(out, "%s=%s%s", change->name, change->value, line_end);
	}
	return found;
}

int tank_config_change(const struct tank_dir *dir, const struct tank_config_changes *changes,
		       struct tank_err *err)
{
	struct tank_buf text = { 0 };
	bool differs = false;
	enum tank_key key;
	int rc = tank_config_load_text(dir, &text, err);

	for (size_t i = 0; rc == 0 && i < changes->count; i++) {
		struct tank_buf changed = { 0 };

		if (!rewrite(tank_buf_bytes(&text), &changes->items[i], &changed))
			rc = tank_key_find(changes->items[i].name, &key, err);
		if (changed.failed)
			rc = tank_fail_memory(err);
		differs |= !tank_bytes_equal(tank_buf_bytes(&text), tank_buf_bytes(&changed));
		tank_buf_free(&text);
		text = changed;
	}
	if (rc == 0 && differs)
		rc = tank_file_edit(dir, TANK_CONFIG_FILE, tank_buf_bytes(&text), err);
	else if (rc == 0 && changes->count)
		rc = tank_dir_sync(dir, err); /* whoever made it so may have died before syncing */
	tank_buf_free(&text);
	return rc;
}
