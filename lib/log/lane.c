#include "log/lane.h"

#include <stdlib.h>

struct tank_lane *tank_lane_new(const struct tank_topic *topic, int number, bool will_sync)
{
	struct tank_lane *lane = calloc(1, sizeof *lane);

	if (lane) {
		lane->part = tank_partition_of(topic, number);
		lane->appender = tank_appender_of(&lane->part, will_sync);
	}
	return lane;
}

void tank_lane_rest(struct tank_lane *lane)
{
	if (lane->keeps_files)
		return;
	tank_appender_close(&lane->appender);
	tank_partition_close(&lane->part);
}

void tank_lane_free(struct tank_lane *lane)
{
	if (!lane)
		return;
	lane->keeps_files = false;
	tank_lane_rest(lane);
	tank_buf_free(&lane->data);
	free(lane->batches.items);
	free(lane->receipts.items);
	free(lane);
}

/* From the hint where there is one: a listing would grow with the log. */
static int learn_format(struct tank_lane *lane, const struct tank_config *config,
			struct tank_err *err)
{
	struct tank_partition *part = &lane->part;
	struct tank_hint hint;

	if (tank_hint_load(part, &hint) && tank_dir_has(&part->dir, hint.end.segment.name))
		part->format = tank_format_of_file(hint.end.segment.name, &hint.end.segment);
	else if (tank_partition_list(part, err))
		return -1;
	if (!part->format)
		part->format = tank_partition_choose_format(part, config);
	return 0;
}

int tank_lane_configure(struct tank_lane *lane, const struct tank_config *of_topic,
			enum tank_unknown_keys unknown, struct tank_err *err)
{
	struct tank_config config;
	int rc = tank_partition_config(&lane->part, of_topic, unknown, &config, err);

	if (rc == 0 && !lane->part.format)
		rc = learn_format(lane, &config, err);
	if (rc == 0) {
		lane->config = config;
		lane->batch_limit =
			TANK_MIN(TANK_BATCH_BYTES, (size_t)tank_config_segment_limit(&config));
		lane->record_limit = (size_t)tank_config_record_limit(&config);
	}
	tank_lane_rest(lane);
	return rc;
}

void tank_lane_begin_batch(struct tank_lane *lane, uint64_t tag)
{
	tank_builder_begin(&lane->builder, lane->part.format, &lane->data, 0);
	lane->builder.codec = (enum tank_codec)lane->config.values[TANK_COMPRESSION];
	lane->first_tag = tag;
	lane->is_building = true;
}

int tank_lane_seal(struct tank_lane *lane, struct tank_buf *scratch, struct tank_err *err)
{
	if (!lane->is_building)
		return 0;
	if (tank_builder_seal(&lane->builder, scratch, err))
		return -1;
	struct tank_pending *batch = tank_array_add(&lane->batches);
	if (!batch)
		return tank_fail_memory(err);
	*batch = (struct tank_pending){
		.size = tank_builder_size(&lane->builder),
		.count = lane->builder.count,
		.min_timestamp = lane->builder.min_timestamp,
		.first_tag = lane->first_tag,
		.last_tag = lane->last_tag,
	};
	lane->is_building = false;
	return 0;
}

void tank_lane_drop(struct tank_lane *lane, size_t count)
{
	size_t bytes = 0;

	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		bytes += lane->batches.items[i].size;
	tank_buf_drop(&lane->data, bytes);
	lane->batches.count -= count;
	memmove(lane->batches.items, lane->batches.items + count,
		lane->batches.count * sizeof *lane->batches.items);
}

int tank_lane_write(struct tank_lane *lane, size_t *stored, struct tank_err *err)
{
	int rc = tank_appender_lock(&lane->appender, &lane->config, err);

	*stored = 0;
	if (rc == 0) {
		if (lane->part.format != lane->builder.format)
			rc = tank_fail(err, 0, "%s: its format changed to %s while we wrote",
				       lane->part.dir.path, lane->part.format->name);
		else
			rc = tank_appender_write(&lane->appender, &lane->config, lane->data.data,
						 lane->batches.items, lane->batches.count, stored,
						 err);
		tank_appender_unlock(&lane->appender);
	}
	tank_lane_rest(lane);
	return rc;
}

int tank_lane_owe_receipt(struct tank_lane *lane, int64_t records, struct tank_err *err)
{
	struct tank_receipts *receipts = &lane->receipts;
	struct tank_receipt *receipt =
		receipts->count ? &receipts->items[receipts->count - 1] : NULL;
	int64_t next = lane->appender.written.end.offset;

	if (!receipt || receipt->last + 1 != next - records) {
		receipt = tank_array_add(receipts);
		if (!receipt)
			return tank_fail_memory(err);
		*receipt = (struct tank_receipt){ .partition = lane->part.number,
						  .first = next - records };
	}
	receipt->last = next - 1;
	return 0;
}
