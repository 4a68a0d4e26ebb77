/* --resume: the topic's checkpoint `resume` holds a shipment for each file that it has met. */
#ifndef TANK_APPEND_RESUME_H
#define TANK_APPEND_RESUME_H

#include "append/feed.h"
#include "append/shipment.h"

struct tank_resume {
	struct tank_once once;
	TANK_ARRAY(struct tank_shipment) shipments;

	/* The file in hand, and how far its lines have passed. */
	const char *path;
	struct tank_log_file file;
	struct tank_shipment *shipment;
	int64_t bytes, lines;
	const struct tank_lines *input;
};

/* Waits for another run. Attaches the checkpoint to the feed. Free it either way. */
int tank_resume_open(struct tank_resume *resume, struct tank_feed *feed,
		     const struct tank_dir *root, const char *topic,
		     const struct tank_writer_options *writing, struct tank_err *err);
/* Stores what is new in the feed's files. One that cannot be read is reported, and the rest go on.
 */
int tank_resume_ship(struct tank_resume *resume, struct tank_feed *feed, struct tank_err *err);
void tank_resume_free(struct tank_resume *resume);

#endif
