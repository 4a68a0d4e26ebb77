#include "remote/expire.h"

#include "remote/mirror.h"
#include "remote/stored_config.h"

#define DELETIONS_PER_PAGE 1000
#define BURY_TRIES 200

static bool is_over(const struct tank_expiry *limits, const struct tank_head *head,
		    const struct tank_entry *entry, const struct tank_object_facts *facts)
{
	bool has_active = head->next > limits->active_base;
	/* Of the closed segments, from this object on. */
	int64_t bytes = head->totals.bytes - facts->totals.bytes + entry->size -
			(has_active ? limits->active_bytes : 0);
	int64_t segments = head->totals.segments - facts->totals.segments + !has_active;

	return entry->object.last < limits->before_offset ||
	       (limits->max_age && limits->now - facts->appended > limits->max_age) ||
	       (limits->max_segments && segments > limits->max_segments) ||
	       (limits->max_bytes && bytes > limits->max_bytes);
}

static int choose(struct tank_catalog *catalog, const struct tank_errand *errand,
		  struct tank_outcome *out, struct tank_err *err)
{
	const struct tank_head *head = &catalog->head;
	struct tank_object_facts facts;
	struct tank_entry entry;
	int found;

	while ((found = tank_catalog_first_from(catalog, out->next, &entry, err)) > 0 &&
	       entry.object.last < TANK_MIN(errand->offset, head->pinned) &&
	       (found = tank_catalog_facts(catalog, &entry.object, &facts, err)) >= 0) {
		/* An object that has lost its metadata has no known age. */
		if (!found)
			facts = (struct tank_object_facts){
				{ .bytes = head->expired_bytes + out->expired_bytes + entry.size,
				  .segments = head->totals.segments },
				errand->expiry.now
			};
		if (!is_over(&errand->expiry, head, &entry, &facts))
			break;
		out->next = entry.object.last + 1;
		out->expired_bytes = TANK_MAX(
			TANK_MIN(facts.totals.bytes, head->totals.bytes) - head->expired_bytes, 0);
	}
	return found < 0 ? -1 : 0;
}

struct sweep {
	const struct tank_bucket *bucket;
	const struct tank_head *head; /* NULL to delete all that is listed */
	struct tank_object_path last_key;
	bool is_done;
};

static int sweep_object(void *context, const struct tank_listed *entry, struct tank_err *err)
{
	struct sweep *sweep = context;
	struct tank_object object;

	memcpy(sweep->last_key.text, entry->key, sizeof entry->key);
	if (sweep->head) {
		if (!tank_object_parse(strrchr(entry->key, '/') + 1, &object))
			return 0;
		sweep->is_done |= object.first >= sweep->head->start;
		/* What an earlier owner never committed can never come to count. */
		if (object.last >= sweep->head->start &&
		    (object.epoch >= tank_head_epoch(sweep->head) ||
		     tank_head_counts(sweep->head, &object)))
			return 0;
	}
	return tank_bucket_delete(sweep->bucket, entry->key, err);
}

/* From the very first key, so that it also takes what a killed run left. */
static int sweep_expired(const struct tank_mirror *mirror, struct tank_err *err)
{
	const struct tank_replica *replica = mirror->replica;
	struct tank_object_path prefix =
		tank_path_of_records(&replica->link.ref, mirror->part.number);
	struct sweep sweep = { &replica->bucket, &mirror->catalog.head,
			       .last_key = tank_path_before(&replica->link.ref, mirror->part.number,
							    0) };
	struct tank_object_path after = { "" };
	struct tank_listing listing = { prefix.text, after.text, DELETIONS_PER_PAGE,
					.visit = sweep_object, .context = &sweep };
	int has_more = 1;

	while (has_more > 0 && !sweep.is_done && strcmp(after.text, sweep.last_key.text) != 0) {
		after = sweep.last_key;
		has_more = tank_bucket_list(&replica->bucket, &listing, err);
	}
	return has_more < 0 ? -1 : 0;
}

static int expire_owned(struct tank_mirror *mirror, const struct tank_errand *errand,
			struct tank_outcome *out, struct tank_err *err)
{
	struct tank_head *head = &mirror->catalog.head;

	if (choose(&mirror->catalog, errand, out, err))
		return -1;
	if (errand->expiry.is_dry)
		return 0;
	if (out->next > head->start) {
		head->start = out->next;
		head->expired_bytes += out->expired_bytes;
		if (tank_mirror_commit(mirror, err))
			return -1;
	}
	return head->start ? sweep_expired(mirror, err) : 0;
}

int tank_expire(struct tank_replica *replica, int number, const struct tank_errand *errand,
		struct tank_outcome *out, struct tank_err *err)
{
	struct tank_mirror mirror;

	if (number >= replica->link.partitions)
		return 0;
	int rc = tank_mirror_open(&mirror, replica, number, err) || tank_mirror_save(&mirror, err);
	out->first = out->next = mirror.catalog.head.start;
	if (rc == 0 && mirror.window.is_owner && tank_mirror_is_claimed(&mirror))
		rc = expire_owned(&mirror, errand, out, err);
	tank_mirror_close(&mirror);
	return rc ? -1 : 0;
}

static int bury_once(struct tank_replica *replica, int number, struct tank_head *head,
		     struct tank_err *err)
{
	int found = tank_replica_load_head(replica, number, head, err);

	if (found <= 0 || head->state == TANK_HEAD_REMOVED)
		return found;
	head->state = TANK_HEAD_REMOVED;
	head->start = head->next;
	head->expired_bytes = head->totals.bytes;
	if (tank_replica_claim_head(replica, 0, head, err) ||
	    tank_replica_store_head(replica, number, head, err))
		return -1;
	return 1;
}

static int bury_heads(struct tank_replica *replica, int64_t partitions, struct tank_err *err)
{
	struct tank_head head = { 0 };
	int rc = 0;

	for (int number = 0, tries = 0; rc >= 0 && number < partitions;) {
		rc = bury_once(replica, number, &head, err);
		if (rc >= 0)
			number++;
		else if (err->code == EAGAIN && ++tries < BURY_TRIES)
			rc = 0;
	}
	tank_head_free(&head);
	return rc < 0 ? -1 : 0;
}

static int delete_under(const struct tank_replica *replica, struct tank_object_path prefix,
			struct tank_err *err)
{
	struct sweep sweep = { .bucket = &replica->bucket };
	struct tank_listing listing = { prefix.text, .visit = sweep_object, .context = &sweep };

	return tank_bucket_list(&replica->bucket, &listing, err);
}

/* The config last: once it says "removed", anyone may found the topic anew. */
static int erase_all(struct tank_replica *replica, struct tank_stored_config *stored,
		     struct tank_err *err)
{
	static const char *const prefixes[] = { "cg/", "probe/", "b" };
	const struct tank_ref *ref = &replica->link.ref;

	if (tank_replica_verify(replica, &stored->document, tank_path_of_config(ref).text, err) ||
	    tank_replica_refresh(replica, err) || tank_replica_authorize(replica, err) ||
	    bury_heads(replica, stored->partitions, err))
		return -1;
	for (int number = 0; number < stored->partitions; number++)
		if (delete_under(replica, tank_path_of_records(ref, number), err))
			return -1;
	for (size_t i = 0; i < TANK_COUNT(prefixes); i++)
		if (delete_under(replica, tank_path_in_topic(ref, prefixes[i]), err))
			return -1;
	return tank_stored_config_store(replica, 0, &stored->etag, err);
}

int tank_erase(struct tank_replica *replica, struct tank_err *err)
{
	struct tank_stored_config stored = { 0 };
	int rc = tank_stored_config_peek(replica, &stored, err);

	if (stored.partitions && rc > 0)
		rc = erase_all(replica, &stored, err);
	tank_stored_config_free(&stored);
	return rc < 0 ? -1 : 0;
}
