#include "monitor/state_place.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/hash.h"

static bool will_save(const struct watch *watch)
{
	return !watch->is_reporting && !watch->session.is_dry;
}

static int open_at(struct watch *watch, const char *path, struct tank_err *err)
{
	if (tank_monitor_state_open(&watch->state, path, err) ||
	    (will_save(watch) && tank_monitor_state_lock(&watch->state, err)))
		return -1;
	watch->has_state = true;
	return 0;
}

static int open_beside_topic(struct watch *watch, const char *topic, struct tank_err *err)
{
	struct session *session = &watch->session;
	char path[PATH_MAX];

	if (session_open_root(session, err))
		return -1;
	snprintf(path, sizeof path, "%s/%s/%s", session->root.path, topic, TANK_MONITOR_STATE_FILE);
	if (!will_save(watch) && !tank_dir_has(&session->root, topic))
		return 0;
	return open_at(watch, path, err);
}

static int open_in_data_directory(struct watch *watch, const char *topic, struct tank_err *err)
{
	struct session *session = &watch->session;
	const char *brokers = tank_route_brokers(session->route);
	/* It tells clusters apart, and also topics whose names are cut short. */
	uint32_t sum = tank_crc32c(tank_crc32c(0, brokers, strlen(brokers)), topic, strlen(topic));
	char path[PATH_MAX];

	if (tank_root_open(tank_cli.dir, will_save(watch), &session->root, err))
		return -1;
	snprintf(path, sizeof path, "%s/%s-%.200s-%08" PRIx32, session->root.path,
		 TANK_MONITOR_STATE_FILE, topic, sum);
	return open_at(watch, path, err);
}

/*
 * With no state each start announces, which unblocks everyone. From cron that would be every
 * minute, so it is a failure; a service, whose unit may give it nowhere to write, goes on.
 */
static int open_for_kafka(struct watch *watch, const char *topic, struct tank_err *err)
{
	if (open_in_data_directory(watch, topic, err) == 0)
		return 0;
	tank_monitor_state_close(&watch->state);
	if (err->status != TANK_FAILED)
		return -1;
	if (!will_save(watch)) {
		tank_explain("no state: %s", err->msg);
		return 0;
	}
	tank_err_prefix(err, "nowhere to remember the alerts that were sent");
	tank_err_append(err, "; give --state FILE");
	if (!watch->session.follow)
		return -1;
	tank_warn("%s, or each start announces anew", err->msg);
	return 0;
}

int state_place_open(struct watch *watch, struct tank_err *err)
{
	const struct session *session = &watch->session;
	const char *topic = session->route->write_topic;

	if (watch->state_path)
		return open_at(watch, watch->state_path, err);
	/* The totals there came from the topics, of which these files may well be a copy. */
	if (!topic || (watch->is_reporting && session->has_files_for_topics))
		return 0;
	if (session->is_on_kafka)
		return open_for_kafka(watch, topic, err);
	return tank_topic_check_name(topic, true, err) ? -1 : open_beside_topic(watch, topic, err);
}
