#include "wire/sightings.h"

#include "base/hash.h"

/* The search is linear, and is made for every partition of a request. */
#define SIGHTINGS_MAX 512

int tank_sightings_note(struct tank_sightings *sightings, const struct tank_topic *topic)
{
	struct tank_sighting now = { tank_crc32c(0, topic->name, strlen(topic->name)),
				     topic->partitions, topic->inode };

	for (size_t i = 0; i < sightings->count; i++) {
		struct tank_sighting then = sightings->items[i];

		if (then.topic == now.topic) {
			sightings->items[i] = now;
			return then.inode == now.inode ? 0 : then.partitions;
		}
	}
	struct tank_sighting *added =
		sightings->count < SIGHTINGS_MAX ? tank_array_add(sightings) : NULL;
	if (added)
		*added = now;
	return 0;
}
