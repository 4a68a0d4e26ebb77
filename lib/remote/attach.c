/*
 * Creating the config object decides who founds a topic. The link is saved before that and marked
 * done after the keys and heads, so a run that is killed between knows its own work.
 */
#include "remote/attach.h"

#include <stdio.h>

#include "base/hash.h"
#include "log/tail.h"
#include "remote/mirror.h"
#include "remote/stored_config.h"

typedef int partition_step(struct tank_replica *replica, struct tank_partition *part,
			   struct tank_err *err);

static int each_partition(struct tank_replica *replica, int64_t from, int64_t to,
			  partition_step *step, struct tank_err *err)
{
	int rc = 0;

	for (int number = (int)from; rc == 0 && number < to; number++) {
		struct tank_partition part = tank_partition_of(&replica->topic, number);

		rc = tank_partition_open(&part, err) ? -1 : step(replica, &part, err);
		tank_partition_close(&part);
	}
	return rc;
}

static int everywhere(struct tank_replica *replica, partition_step *step, struct tank_err *err)
{
	return each_partition(replica, 0, replica->topic.partitions, step, err);
}

static int require_fit(struct tank_replica *replica, struct tank_partition *part,
		       struct tank_err *err)
{
	struct tank_config config;

	return tank_mirror_check_fit(replica, part, &config, err);
}

static int require_empty(struct tank_replica *replica, struct tank_partition *part,
			 struct tank_err *err)
{
	struct tank_tail tail;

	if (tank_tail_find(part, &tail, err))
		return -1;
	if (!tail.end)
		return 0;
	return tank_fail(
		err, 0,
		"%s: %s already holds another topic of that name; clone that elsewhere, or "
		"give this one another remote.url",
		replica->topic.name, replica->wanted.url);
}

static int require_whole(struct tank_replica *replica, struct tank_partition *part,
			 struct tank_err *err)
{
	struct tank_tail tail;

	if (tank_tail_find(part, &tail, err))
		return -1;
	if (tail.start == tail.local_start)
		return 0;
	return tank_fail(err, 0,
			 "%s: its older records are only in %s; copy the topic's objects to %s "
			 "first, or set remote.url back",
			 replica->topic.name, replica->link.location.url, replica->wanted.url);
}

static int forget(struct tank_replica *replica, struct tank_partition *part, struct tank_err *err)
{
	(void)replica;
	if (!tank_dir_has(&part->dir, TANK_WINDOW_FILE))
		return 0;
	if (tank_dir_remove(&part->dir, TANK_WINDOW_FILE, err))
		return -1;
	return tank_dir_sync(&part->dir, err);
}

/* Serials and epochs go on from those of a removed topic, whose writer may still be about. */
static int replace_head(struct tank_replica *replica, struct tank_partition *part,
			struct tank_head *head, struct tank_err *err)
{
	struct tank_epoch last = { tank_head_epoch(head), 0 };
	struct tank_window window;
	struct tank_tail tail;

	if (tank_tail_find(part, &tail, err) || tank_window_load(part, &window, err) < 0)
		return -1;
	struct tank_head fresh = {
		.serial = head->serial,
		.etag = head->etag,
		.start = tail.local_start,
		.next = tail.local_start,
		.totals.max_time = INT64_MIN,
		.config = part->number ? 0 : replica->link.config,
	};
	tank_head_free(head);
	*head = fresh;
	if (!tank_array_add(&head->epochs))
		return tank_fail_memory(err);
	head->epochs.items[0] = last;
	/* The claim of a killed run stays: its write may yet land. */
	if (tank_replica_claim_head(replica, window.claim > 0 ? window.claim : replica->claim, head,
				    err))
		return -1;
	window = (struct tank_window){
		.location = tank_location_id(&replica->link.location),
		.start = head->start,
		.committed = head->next,
		.is_owner = true,
		.claim = head->claim,
		.serial = head->serial + 1,
		.epoch = tank_head_epoch(head),
		.site = tank_mirror_site(part),
	};
	memcpy(window.owner, head->owner, sizeof window.owner);
	if (tank_window_save(part, &window, err))
		return -1;
	return tank_replica_store_head(replica, part->number, head, err);
}

static int create_head(struct tank_replica *replica, struct tank_partition *part,
		       struct tank_err *err)
{
	struct tank_head head = { 0 };
	int rc = tank_replica_peek_head(replica, part->number, &head, err);

	if (rc >= 0 && head.log != replica->link.log)
		rc = replace_head(replica, part, &head, err);
	tank_head_free(&head);
	return rc < 0 ? -1 : 0;
}

static int finish_founding(struct tank_replica *replica, struct tank_err *err)
{
	const struct tank_identity *identity = &replica->session->identity;
	struct tank_key_source keys = tank_replica_keys(replica);
	struct tank_link *link = &replica->link;

	if (tank_replica_authorize(replica, err) ||
	    tank_key_grant(&keys, identity, &identity->key, err) ||
	    tank_bucket_put(&replica->bucket, tank_path_of_branch(&link->ref).text,
			    tank_bytes_of(TANK_MAIN_BRANCH "\n"), NULL, 0, err) ||
	    each_partition(replica, 0, link->partitions, create_head, err) ||
	    tank_replica_refresh(replica, err))
		return -1;
	link->is_founding = false;
	tank_explain("%s: created in %s", replica->topic.name, link->location.url);
	return tank_replica_save_link(replica, err);
}

static int begin_link(struct tank_replica *replica, int64_t log, const struct tank_hex *founder,
		      struct tank_err *err)
{
	struct tank_link *link = &replica->link;

	*link = (struct tank_link){
		.log = log, .location = replica->wanted, .ref = link->ref, .keys = link->keys
	};
	link->keys.count = 0;
	replica->has_fresh_keys = false;
	if (!replica->is_read_only && everywhere(replica, forget, err))
		return -1;
	return tank_keyring_add(&link->keys, founder, founder, err);
}

static int found(struct tank_replica *replica, struct tank_stored_config *stored,
		 struct tank_err *err)
{
	struct tank_identity *identity = &replica->session->identity;
	struct tank_link *link = &replica->link;
	/* The id of a killed run stays, since its write may yet land; that of a removed topic not.
	 */
	int64_t log = link->is_founding && link->log != stored->document.log ? link->log :
									       tank_random() | 1;

	if (everywhere(replica, require_whole, err) || tank_identity_load(identity, err) ||
	    tank_replica_probe(replica, err) || begin_link(replica, log, &identity->key, err))
		return -1;
	link->is_founding = true;
	if (tank_replica_save_link(replica, err) ||
	    tank_stored_config_store(replica, replica->topic.partitions, &stored->etag, err))
		return -1;
	return finish_founding(replica, err);
}

static int adopt(struct tank_replica *replica, const struct tank_stored_config *stored,
		 struct tank_err *err)
{
	struct tank_link *link = &replica->link;

	if (everywhere(replica, require_empty, err) ||
	    begin_link(replica, stored->document.log, &stored->founder, err))
		return -1;
	link->partitions = stored->partitions;
	if (tank_replica_save_link(replica, err))
		return -1;
	return tank_replica_refresh(replica, err);
}

/* The topic in the bucket is ours: we founded it, or its objects were copied to a new place. */
static int resume(struct tank_replica *replica, const struct tank_stored_config *stored,
		  struct tank_err *err)
{
	struct tank_link *link = &replica->link;

	link->location = replica->wanted;
	if (!link->is_founding || replica->is_read_only)
		return tank_replica_save_link(replica, err);
	link->partitions = TANK_MIN(stored->partitions, replica->topic.partitions);
	link->config = tank_fingerprint(stored->document.lines);
	return finish_founding(replica, err);
}

static bool is_attached(const struct tank_replica *replica)
{
	const struct tank_link *link = &replica->link;

	return link->log && !link->is_founding &&
	       strcmp(link->location.url, replica->wanted.url) == 0;
}

static int attach_locked(struct tank_replica *replica, bool may_found, struct tank_err *err)
{
	struct tank_link *link = &replica->link;
	struct tank_stored_config stored = { 0 };
	int rc;

	if (is_attached(replica))
		return 1;
	if (!link->log) {
		link->ref = (struct tank_ref){ .branch = TANK_MAIN_BRANCH };
		memcpy(link->ref.topic, replica->topic.name, sizeof link->ref.topic);
	}
	replica->bucket.location = replica->wanted;
	if (everywhere(replica, require_fit, err) ||
	    tank_stored_config_peek(replica, &stored, err) < 0)
		rc = -1;
	else if (!stored.partitions)
		rc = !may_found ? 0 : found(replica, &stored, err) ? -1 : 1;
	else if (stored.document.log == link->log)
		rc = resume(replica, &stored, err) ? -1 : 1;
	else
		rc = adopt(replica, &stored, err) ? -1 : 1;
	tank_stored_config_free(&stored);
	return rc;
}

int tank_replica_configure(struct tank_replica *replica, struct tank_err *err)
{
	struct tank_spellings spellings;

	replica->wanted = (struct tank_location){ 0 };
	if (tank_topic_config(&replica->topic, TANK_IGNORE_UNKNOWN, &replica->config, &spellings,
			      err))
		return -1;
	if (!replica->config.values[TANK_REMOTE_URL])
		return 0;
	return tank_location_parse(spellings.of[TANK_REMOTE_URL], &replica->wanted, err);
}

int tank_replica_attach(struct tank_replica *replica, bool may_found, struct tank_err *err)
{
	const char *name = replica->topic.name;

	if (tank_replica_configure(replica, err))
		return -1;
	if (!*replica->wanted.url)
		return tank_fail_as(err, TANK_USAGE,
				    "%s: has no bucket; give it one with tank-config %s "
				    "remote.url=s3://BUCKET/PREFIX",
				    name, name);
	if (is_attached(replica))
		return 1;
	if (strchr(name, '+'))
		return tank_fail_as(err, TANK_USAGE, "%s: a branch stays on this machine", name);
	if (tank_replica_lock_link(replica, err))
		return -1;
	int rc = attach_locked(replica, may_found, err);
	if (rc < 0 && err->code == EAGAIN)
		rc = attach_locked(replica, may_found, err);
	tank_replica_unlock_link(replica);
	return rc;
}

static int require_first_owned(struct tank_replica *replica, struct tank_partition *part,
			       struct tank_err *err)
{
	struct tank_head head = { 0 };
	struct tank_window window;
	int rc = 0;

	if (tank_window_load(part, &window, err) < 0 ||
	    tank_replica_load_head(replica, 0, &head, err) < 0)
		rc = -1;
	else if (!window.is_owner || head.claim != window.claim || head.state != TANK_HEAD_OPEN)
		rc = tank_fail(
			err, 0,
			"%s: the bucket has %d partitions, and only the owner of partition 0, "
			"%s, can add more",
			replica->topic.name, (int)replica->link.partitions, head.owner);
	tank_head_free(&head);
	return rc;
}

/* Heads first: whoever reads the new count looks for them. */
static int extend_locked(struct tank_replica *replica, struct tank_err *err)
{
	struct tank_link *link = &replica->link;
	int wanted = replica->topic.partitions;

	if (link->partitions >= wanted)
		return 0;
	if (each_partition(replica, link->partitions, wanted, require_fit, err) ||
	    each_partition(replica, 0, 1, require_first_owned, err) ||
	    each_partition(replica, link->partitions, wanted, create_head, err))
		return -1;
	int64_t counted = link->partitions;
	link->partitions = wanted;
	if (tank_stored_config_push(replica, err) == 0)
		return 0;
	link->partitions = counted;
	return -1;
}

int tank_replica_extend(struct tank_replica *replica, struct tank_err *err)
{
	if (tank_replica_lock_link(replica, err))
		return -1;
	int rc = extend_locked(replica, err);
	tank_replica_unlock_link(replica);
	return rc;
}
