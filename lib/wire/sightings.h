/*
 * The topics that one connection has used, as they were then. A Kafka client keeps a topic's
 * partition count and its offsets in it until something goes wrong, and a switch changes both.
 */
#ifndef TANK_WIRE_SIGHTINGS_H
#define TANK_WIRE_SIGHTINGS_H

#include "log/topic.h"

struct tank_sighting {
	uint32_t topic; /* a checksum of its name */
	int partitions;
	ino_t inode;
};

/* Zeroed is none; free `items` when done. */
struct tank_sightings {
	struct tank_sighting *items;
	size_t count, capacity;
};

/* Notes the topic. If its name last led to another directory, returns that one's count; else 0. */
int tank_sightings_note(struct tank_sightings *sightings, const struct tank_topic *topic);

#endif
