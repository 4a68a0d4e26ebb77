/* Tells when a rotated file's last line, which has no newline, will never get one. */
#ifndef TANK_APPEND_ROTATION_H
#define TANK_APPEND_ROTATION_H

#include "append/feed.h"
#include "append/shipment.h"

/* Whether `file`, the feed's input in hand, was rotated from another whose writer has gone on. */
bool tank_rotation_is_over(const struct tank_feed *feed, const struct tank_log_file *file);

#endif
