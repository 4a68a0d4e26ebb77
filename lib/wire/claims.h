/* The topics in which a group of Kafka clients holds the locks that tank-cat -g would take. */
#ifndef TANK_WIRE_CLAIMS_H
#define TANK_WIRE_CLAIMS_H

#include "log/group.h"

struct tank_claim {
	struct tank_topic topic;
	struct tank_group group;
	struct tank_claim *next;
};

/* Zeroed is none. */
struct tank_claims {
	struct tank_claim *first;
};

/*
 * Finds the claim on the directory that has this name now, or makes it. It never waits: the status
 * is TANK_BUSY when another process has the group, and err->code ENOENT when there is no topic.
 */
struct tank_claim *tank_claims_take(struct tank_claims *claims, const struct tank_dir *root,
				    const char *topic, const char *group, struct tank_err *err);
void tank_claims_close(struct tank_claims *claims);

#endif
