/* One partition as a writer sees it: the batches that wait for it, and the way in. */
#ifndef TANK_LOG_LANE_H
#define TANK_LOG_LANE_H

#include "log/appender.h"
#include "log/syncer.h"

/* A batch is the unit of seeking and of damage, so ours stop near this size. */
#define TANK_BATCH_BYTES (64 * TANK_KIB)

struct tank_lane {
	struct tank_partition part;
	struct tank_appender appender;
	struct tank_config config;
	uint64_t config_round; /* the writer's count of config reads when this was read */
	size_t batch_limit, record_limit;

	struct tank_buf data;
	TANK_ARRAY(struct tank_pending) batches;
	struct tank_builder builder;
	bool is_building;
	uint64_t first_tag, last_tag; /* of the batch being built */
	bool is_queued;		      /* it is in the writer's list of lanes to flush */
	bool is_chosen;		      /* the caller named this partition; no key led here */
	bool keeps_files;	      /* it may hold descriptors between writes */

	int64_t unsynced_records;
	struct tank_receipts receipts;
};

struct tank_lane *tank_lane_new(const struct tank_topic *topic, int number, bool will_sync);
void tank_lane_free(struct tank_lane *lane);
/* Closes its files, unless it keeps them. */
void tank_lane_rest(struct tank_lane *lane);
/* Reads the partition's config and learns its format. A failure leaves the old config. */
int tank_lane_configure(struct tank_lane *lane, const struct tank_config *of_topic,
			enum tank_unknown_keys unknown, struct tank_err *err);

void tank_lane_begin_batch(struct tank_lane *lane, uint64_t tag);
int tank_lane_seal(struct tank_lane *lane, struct tank_buf *scratch, struct tank_err *err);
/* Forgets the first `count` sealed batches. */
void tank_lane_drop(struct tank_lane *lane, size_t count);
/* Appends the sealed batches. *stored is as for tank_appender_write; they are not dropped. */
int tank_lane_write(struct tank_lane *lane, size_t *stored, struct tank_err *err);
/* Notes that the last `records` offsets written are owed a receipt. */
int tank_lane_owe_receipt(struct tank_lane *lane, int64_t records, struct tank_err *err);

#endif
