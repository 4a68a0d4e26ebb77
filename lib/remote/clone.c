/* A clone is an empty topic after its first sync, which happens in a hidden data directory. */
#include "remote/clone.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/lock.h"
#include "log/admin.h"
#include "remote/attach.h"
#include "remote/reconcile.h"
#include "remote/stored_config.h"

/* Returns 1, 0 for a topic that is not there or was removed, or -1. */
static int is_there(struct tank_session *session, const struct tank_location *location,
		    const char *name, struct tank_err *err)
{
	struct tank_replica stranger = { .bucket = { &session->http, .location = *location },
					 .link.ref.branch = TANK_MAIN_BRANCH };
	struct tank_stored_config stored = { 0 };

	snprintf(stranger.link.ref.topic, sizeof stranger.link.ref.topic, "%s", name);
	int rc = tank_stored_config_peek(&stranger, &stored, err) < 0 ? -1 : stored.partitions > 0;
	tank_stored_config_free(&stored);
	return rc;
}

static int fail_absent(const struct tank_location *location, const char *name, struct tank_err *err)
{
	return tank_fail(err, 0, "%s: no such topic in %s", name, location->url);
}

static void keep_first(void *context, const struct tank_err *err)
{
	struct tank_err *first = context;

	if (first->status == TANK_OK)
		*first = *err;
}

static int fill(struct tank_replica *replica, struct tank_err *err)
{
	static const struct tank_partition_set all;
	struct tank_err first = { .status = TANK_OK };
	struct tank_sync_options options = { &all, .on_failure = keep_first, .context = &first };
	int found = tank_replica_attach(replica, false, err);

	if (found <= 0)
		return found ? -1 : fail_absent(&replica->wanted, replica->topic.name, err);
	if (tank_stored_config_pull(replica, err) || tank_sync_topic(replica, &options, err))
		return -1;
	*err = first;
	return first.status == TANK_OK ? 0 : -1;
}

static int build(struct tank_session *session, const struct tank_location *location,
		 const struct tank_dir *yard, const char *name, struct tank_err *err)
{
	char assignment[2 * TANK_SETTING_SIZE];
	struct tank_config_changes config = { 0 };
	struct tank_replica replica;

	snprintf(assignment, sizeof assignment, "remote.url=%s", location->url);
	int rc = tank_config_changes_set(&config, assignment, err) ||
		 tank_dir_remove(yard, name, err) || tank_topic_create(yard, name, 1, &config, err);
	free(config.items);
	if (rc)
		return -1;
	rc = tank_replica_open(&replica, session, yard, name, err) || fill(&replica, err);
	tank_replica_close(&replica);
	return rc ? -1 : 0;
}

static int fail_taken(const struct tank_dir *root, const char *name, struct tank_err *err)
{
	return tank_fail(err, 0, "%s: the topic already exists in %s", name, root->path);
}

static int publish(const struct tank_dir *yard, const struct tank_dir *root, const char *name,
		   struct tank_err *err)
{
	int rc;

	if (tank_lock_dir(root, err))
		return -1;
	if (tank_dir_has(root, name))
		rc = fail_taken(root, name, err);
	else if (renameat(yard->fd, name, root->fd, name))
		rc = tank_fail(err, errno, "%s/%s: create", root->path, name);
	else
		rc = tank_dir_sync(root, err);
	tank_unlock_dir(root);
	return rc;
}

int tank_clone(struct tank_session *session, const struct tank_location *location,
	       const struct tank_dir *root, const char *name, struct tank_err *err)
{
	struct tank_dir yard;
	struct tank_err ignored;
	char hidden[32];

	if (tank_topic_check_name(name, false, err))
		return -1;
	if (!root) {
		int found = is_there(session, location, name, err);

		return found > 0 ? 0 : found ? -1 : fail_absent(location, name, err);
	}
	if (tank_dir_has(root, name))
		return fail_taken(root, name, err);
	/* Named after the topic, so that the next try clears what a killed one left. */
	snprintf(hidden, sizeof hidden, ".clone-%08" PRIx32, tank_crc32c(0, name, strlen(name)));
	if (tank_dir_ensure(root, hidden, &yard, err))
		return -1;
	int rc = tank_lock_dir(&yard, err);
	struct tank_dir inner = TANK_DIR_CLOSED;
	/* Making a topic takes and drops the lock of its data directory, so that is one deeper. */
	rc = rc || tank_dir_ensure(&yard, "data", &inner, err) ||
	     build(session, location, &inner, name, err) || publish(&inner, root, name, err);
	tank_dir_close(&inner);
	tank_dir_remove(root, hidden, &ignored);
	tank_dir_close(&yard);
	return rc ? -1 : 0;
}

struct census {
	struct tank_session *session;
	const struct tank_location *location;
	struct tank_names *names;
};

static int collect_topic(void *context, const struct tank_listed *entry, struct tank_err *err)
{
	const struct census *census = context;
	const char *rest = entry->key + strlen(TANK_TOPICS_PREFIX);
	char name[sizeof entry->key];

	snprintf(name, sizeof name, "%.*s", (int)strcspn(rest, "/"), rest);
	if (entry->size >= 0 || tank_topic_check_name(name, false, err))
		return 0;
	int found = is_there(census->session, census->location, name, err);
	if (found < 0 && err->code)
		return -1;
	/* One that is damaged is named too: cloning it then says what is wrong. */
	return found ? tank_names_add(census->names, name, err) : 0;
}

int tank_clone_names(struct tank_session *session, const struct tank_location *location,
		     struct tank_names *out, struct tank_err *err)
{
	struct tank_bucket bucket = { .http = &session->http, .location = *location };
	struct census census = { session, location, out };
	struct tank_listing listing = { TANK_TOPICS_PREFIX, .is_shallow = true,
					.visit = collect_topic, .context = &census };

	if (tank_bucket_list(&bucket, &listing, err))
		return -1;
	tank_names_sort(out);
	return out->count ? 0 : tank_fail(err, 0, "%s: holds no topic", location->url);
}
