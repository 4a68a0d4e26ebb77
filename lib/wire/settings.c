#include "wire/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "base/units.h"
#include "format/format.h"

/* How a value is written. Where we switch a limit off with 0, Kafka has a value of its own. */
enum form {
	NUMBER = 0,
	MILLISECONDS = 1,
	OFF_IS_MINUS_ONE = 2,
	OFF_IS_INT_MAX = 4,
	OFF_IS_LONG_MAX = 8,
	RATIO = 16,
	POLICY = 32,
	CODEC = 64,
	FORMAT = 128,
};

#define HAS_OFF (OFF_IS_MINUS_ONE | OFF_IS_INT_MAX | OFF_IS_LONG_MAX)

const struct tank_setting tank_settings[] = {
	{ "cleanup.policy", TANK_CLEANUP_POLICY, POLICY, NULL },
	{ "compression.type", TANK_COMPRESSION, CODEC, NULL },
	{ "delete.retention.ms", TANK_TOMBSTONE_MS, MILLISECONDS | OFF_IS_LONG_MAX, NULL },
	{ "flush.messages", TANK_FLUSH_MESSAGES, OFF_IS_LONG_MAX, NULL },
	{ "flush.ms", TANK_FLUSH_MS, MILLISECONDS | OFF_IS_LONG_MAX, NULL },
	{ "index.interval.bytes", TANK_INDEX_INTERVAL_BYTES, NUMBER, NULL },
	{ "log.format", TANK_LOG_FORMAT, FORMAT, NULL },
	{ "max.message.bytes", TANK_MESSAGE_MAX_BYTES, OFF_IS_INT_MAX, NULL },
	{ .name = "message.timestamp.type", .fixed = "CreateTime" },
	{ "min.cleanable.dirty.ratio", TANK_CLEANABLE_RATIO, RATIO, NULL },
	{ .name = "min.insync.replicas", .fixed = "1" },
	{ "retention.bytes", TANK_RETENTION_BYTES, OFF_IS_MINUS_ONE, NULL },
	{ "retention.ms", TANK_RETENTION_MS, MILLISECONDS | OFF_IS_MINUS_ONE, NULL },
	{ "retention.segments.count", TANK_RETENTION_SEGMENTS, NUMBER, NULL },
	{ "segment.bytes", TANK_SEGMENT_BYTES, OFF_IS_INT_MAX, NULL },
	{ "segment.index.bytes", TANK_INDEX_MAX_BYTES, OFF_IS_INT_MAX, NULL },
	{ "segment.jitter.ms", TANK_ROLL_JITTER_MS, MILLISECONDS, NULL },
	{ "segment.ms", TANK_ROLL_MS, MILLISECONDS | OFF_IS_LONG_MAX, NULL },
	{ 0 },
};

const struct tank_setting *tank_setting_find(const char *name, struct tank_err *err)
{
	for (const struct tank_setting *setting = tank_settings; setting->name; setting++)
		if (strcmp(name, setting->name) == 0)
			return setting;
	tank_fail_as(err, TANK_USAGE, "'%.200s' is not a setting here; tank-serve(1) lists them",
		     name);
	return NULL;
}

static int64_t off_value(int form)
{
	return form & OFF_IS_MINUS_ONE ? -1 :
	       form & OFF_IS_INT_MAX   ? INT32_MAX :
	       form & OFF_IS_LONG_MAX  ? INT64_MAX :
					 0;
}

static const char *word_for(const struct tank_setting *setting, int64_t value)
{
	switch (setting->form) {
	case POLICY:
		return value == TANK_POLICY_DELETE  ? "delete" :
		       value == TANK_POLICY_COMPACT ? "compact" :
						      "compact,delete";
	case CODEC:
		return value ? tank_codec_name((enum tank_codec)value) : "producer";
	case FORMAT:
		return tank_format_numbered(value)->name;
	default:
		return setting->fixed;
	}
}

void tank_setting_show(const struct tank_setting *setting, const struct tank_config *config,
		       char out[TANK_SETTING_SIZE])
{
	int64_t value = config->values[setting->key];
	const char *word = word_for(setting, value);

	if (word)
		snprintf(out, TANK_SETTING_SIZE, "%s", word);
	else if (setting->form == RATIO)
		snprintf(out, TANK_SETTING_SIZE, "%g", (double)value / TANK_MILLION);
	else
		snprintf(out, TANK_SETTING_SIZE, "%" PRId64,
			 value ? value : off_value(setting->form));
}

static int add_number(int form, const char *text, struct tank_buf *out, struct tank_err *err)
{
	int64_t value;

	if (tank_parse_int(text, form & OFF_IS_MINUS_ONE ? -1 : 0, INT64_MAX, &value, err))
		return -1;
	/* Kafka's 0 is the strictest limit and ours is none, so it becomes the next strictest. */
	if (form & HAS_OFF)
		value = value == off_value(form) || value == INT64_MAX ? 0 : TANK_MAX(value, 1);
	if (form & MILLISECONDS && value % 1000)
		tank_buf_printf(out, "%" PRId64 "ms", value);
	else
		tank_buf_add_int(out, form & MILLISECONDS ? value / 1000 : value);
	return 0;
}

static int add_value(int form, const char *text, struct tank_buf *out, struct tank_err *err)
{
	if (form < RATIO)
		return add_number(form, text, out, err);
	if (form == CODEC &&
	    (strcasecmp(text, "producer") == 0 || strcasecmp(text, "uncompressed") == 0))
		text = tank_codec_name(TANK_CODEC_NONE);
	tank_buf_add_text(out, text);
	return 0;
}

int tank_setting_change(const struct tank_setting *setting, const char *value,
			struct tank_config_changes *changes, struct tank_err *err)
{
	struct tank_buf line = { 0 };
	int rc;

	if (setting->fixed && value && strcmp(value, setting->fixed) != 0)
		return tank_fail_as(err, TANK_USAGE, "%s can only be %s here", setting->name,
				    setting->fixed);
	if (setting->fixed)
		return 0;
	if (!value)
		return tank_config_changes_unset(changes, tank_key_name(setting->key), err);
	tank_buf_printf(&line, "%s=", tank_key_name(setting->key));
	if (add_value(setting->form, value, &line, err))
		rc = tank_fail_in(err, "%s", setting->name);
	else if (!tank_buf_string(&line))
		rc = tank_fail_memory(err);
	else
		rc = tank_config_changes_set(changes, (const char *)line.data, err);
	tank_buf_free(&line);
	return rc;
}
