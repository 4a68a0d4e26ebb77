#include "sync/helper.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/stop.h"
#include "branch/family.h"
#include "cli/cli.h"
#include "remote/attach.h"
#include "remote/erase.h"
#include "remote/expire.h"
#include "remote/fetch.h"
#include "remote/steer.h"

#define SOCKET STDIN_FILENO
/* A topic's other partitions, asked for right after, do not each wait out the retries again. */
#define AWAY_MEMORY_MS 200

struct opened {
	struct tank_dir root;
	struct tank_replica replica;
	bool is_borrowing; /* its link is that of the line that it was forked from */
	TANK_ARRAY(struct tank_catalog *) catalogs; /* by partition */
};

struct helper {
	struct tank_session session;
	TANK_ARRAY(struct opened *) topics; /* those that are being read */
	/* The last time that a topic's store was away. */
	struct {
		int64_t inode, at;
		struct tank_err failure;
	} away;
};

static bool has_parent_gone(void)
{
	struct pollfd end = { .fd = SOCKET, .events = POLLRDHUP };

	return poll(&end, 1, 0) > 0;
}

static void close_topic(struct opened *topic)
{
	for (size_t i = 0; i < topic->catalogs.count; i++) {
		if (topic->catalogs.items[i])
			tank_catalog_close(topic->catalogs.items[i]);
		free(topic->catalogs.items[i]);
	}
	free(topic->catalogs.items);
	tank_replica_close(&topic->replica);
	tank_dir_close(&topic->root);
	free(topic);
}

/* A switch renames the lines under those who are reading them or waiting for a commit. */
static void find_name(const struct tank_dir *root, const struct tank_errand_message *message,
		      char out[sizeof message->topic])
{
	struct tank_family family = { .root = root };
	struct tank_names names = { 0 };
	struct tank_err ignored;
	struct stat st;

	memcpy(out, message->topic, sizeof message->topic);
	if ((message->errand.kind != TANK_FETCH && message->errand.kind != TANK_PUSH) ||
	    (fstatat(root->fd, out, &st, 0) == 0 && (int64_t)st.st_ino == message->inode))
		return;
	snprintf(family.topic, sizeof family.topic, "%.*s",
		 (int)TANK_MIN(strcspn(out, "+"), TANK_TOPIC_NAME_MAX), out);
	tank_family_list(&family, &names, &ignored);
	for (size_t i = 0; i < names.count; i++)
		if (fstatat(root->fd, names.items[i], &st, 0) == 0 &&
		    (int64_t)st.st_ino == message->inode)
			snprintf(out, sizeof message->topic, "%s", names.items[i]);
	tank_names_free(&names);
}

static struct opened *open_topic(struct helper *helper, const struct tank_errand_message *message,
				 struct tank_err *err)
{
	struct opened *topic = calloc(1, sizeof *topic);

	if (!topic) {
		tank_fail_memory(err);
		return NULL;
	}
	if (tank_dir_open(NULL, message->root, &topic->root, err)) {
		free(topic);
		return NULL;
	}
	struct tank_replica *replica = &topic->replica;
	char name[sizeof message->topic];
	find_name(&topic->root, message, name);
	if (tank_replica_open(replica, &helper->session, &topic->root, name, err) == 0) {
		if ((int64_t)replica->topic.inode == message->inode)
			return topic;
		tank_fail(err, 0, "%s: the topic was replaced", message->topic);
	}
	close_topic(topic);
	return NULL;
}

static bool is_about(const struct opened *topic, const struct tank_errand_message *message)
{
	return (strcmp(topic->replica.topic.name, message->topic) == 0 ||
		(int64_t)topic->replica.topic.inode == message->inode) &&
	       strcmp(topic->root.path, message->root) == 0;
}

/* Once a branch is in the bucket, it may evict records that its parent never had. */
static bool is_outdated(const struct opened *topic)
{
	return topic->is_borrowing && !tank_dir_has(&topic->replica.topic.dir, TANK_LOAN_FILE);
}

static void forget_topic(struct helper *helper, const struct tank_errand_message *message)
{
	for (size_t i = helper->topics.count; i--;) {
		if (is_about(helper->topics.items[i], message)) {
			close_topic(helper->topics.items[i]);
			helper->topics.items[i] = helper->topics.items[--helper->topics.count];
		}
	}
}

static struct opened *find_topic(struct helper *helper, const struct tank_errand_message *message,
				 struct tank_err *err)
{
	for (size_t i = 0; i < helper->topics.count; i++)
		if (is_about(helper->topics.items[i], message) &&
		    (int64_t)helper->topics.items[i]->replica.topic.inode == message->inode &&
		    !is_outdated(helper->topics.items[i]))
			return helper->topics.items[i];
	forget_topic(helper, message);

	struct opened *topic = open_topic(helper, message, err);
	if (!topic)
		return NULL;
	int borrows = tank_replica_borrow(&topic->replica, err);
	topic->is_borrowing = borrows > 0;
	if (borrows < 0) {
		tank_err_prefix(err, "%s", message->topic);
	} else if (!topic->replica.link.log) {
		tank_fail(err, 0,
			  "%s/.remote is missing; on the owner tank-sync makes it anew; "
			  "elsewhere clone the topic anew",
			  topic->replica.topic.dir.path);
	} else if (!tank_array_add(&helper->topics)) {
		tank_fail_memory(err);
	} else {
		helper->topics.items[helper->topics.count - 1] = topic;
		return topic;
	}
	close_topic(topic);
	return NULL;
}

static int fetch(struct helper *helper, const struct tank_errand_message *message,
		 struct tank_outcome *out, int *fd, struct tank_err *err)
{
	struct opened *topic = find_topic(helper, message, err);
	size_t number = (size_t)message->partition;

	if (!topic)
		return -1;
	while (topic->catalogs.count <= number)
		if (!tank_array_add(&topic->catalogs))
			return tank_fail_memory(err);
	struct tank_catalog **catalog = &topic->catalogs.items[number];
	if (!*catalog) {
		*catalog = malloc(sizeof **catalog);
		if (!*catalog)
			return tank_fail_memory(err);
		**catalog = (struct tank_catalog){ &topic->replica, .partition = (int)number };
	}
	if (tank_fetch(*catalog, &message->errand, out, fd, err) == 0)
		return 0;
	if (err->status == TANK_FAILED)
		forget_topic(helper, message); /* its link may have changed */
	return -1;
}

static int run_errand(struct tank_replica *replica, int number, const struct tank_errand *errand,
		      struct tank_outcome *out, struct tank_err *err)
{
	switch (errand->kind) {
	case TANK_PUSH:
		return tank_steer_tell(replica, err) ?
			       -1 :
			       tank_sync_records(replica, number, errand->offset, err);
	case TANK_SYNC:
		return tank_sync_whole(replica, tank_steer_sync, err);
	case TANK_EXPIRE:
		return tank_expire(replica, number, errand, out, err);
	case TANK_DROP:
		return tank_erase_if_owned(replica, err);
	default:
		return tank_erase(replica, err);
	}
}

static int change(struct helper *helper, const struct tank_errand_message *message,
		  struct tank_outcome *out, struct tank_err *err)
{
	const struct tank_errand *errand = &message->errand;
	struct opened *topic = open_topic(helper, message, err);

	if (!topic)
		return -1;
	struct tank_replica *replica = &topic->replica;
	replica->is_read_only = errand->expiry.is_dry;
	int rc = errand->kind == TANK_PUSH || errand->kind == TANK_SYNC ?
			 tank_steer_attach(replica, err) :
			 tank_replica_attach(replica, false, err);
	if (rc > 0)
		rc = run_errand(replica, (int)message->partition, errand, out, err);
	close_topic(topic);
	return rc;
}

static int change_unless_away(struct helper *helper, const struct tank_errand_message *message,
			      struct tank_outcome *out, struct tank_err *err)
{
	if (message->inode == helper->away.inode &&
	    tank_monotonic_ms() - helper->away.at < AWAY_MEMORY_MS) {
		*err = helper->away.failure;
		return -1;
	}
	int rc = change(helper, message, out, err);
	if (rc && err->code == TANK_STORE_AWAY) {
		helper->away.inode = message->inode;
		helper->away.at = tank_monotonic_ms();
		helper->away.failure = *err;
	}
	return rc;
}

static int answer(struct helper *helper, struct tank_errand_message *message)
{
	struct tank_outcome outcome = { 0 };
	struct tank_err err = { 0 };
	int rc, fd = -1;

	message->topic[sizeof message->topic - 1] = message->root[sizeof message->root - 1] = 0;
	if (message->partition < 0 || message->partition >= TANK_PARTITIONS_MAX)
		return -1;
	if (message->errand.kind == TANK_FETCH)
		rc = fetch(helper, message, &outcome, &fd, &err);
	else
		rc = change_unless_away(helper, message, &outcome, &err);
	if (rc) {
		outcome.failure = err;
		outcome.len = 0;
	}
	return tank_helper_answer(SOCKET, &outcome, fd);
}

/* A merge of many partitions keeps an object of each. */
static void allow_more_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

int sync_serve_errands(void)
{
	struct tank_errand_message message;
	struct helper helper = { 0 };
	struct tank_err err;
	struct stat st;

	if (fstat(SOCKET, &st) || !S_ISSOCK(st.st_mode))
		tank_cli_usage_error("--helper is for the other commands to run");
	/* It ends when its parent does, which may have a last batch to commit before that. */
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	allow_more_files();
	if (tank_session_open(&helper.session, has_parent_gone, &err))
		tank_cli_die(&err);
	while (tank_helper_receive(SOCKET, message.release, sizeof message.release) == 0) {
		if (strncmp(message.release, TANK_HELPER_RELEASE, sizeof message.release) != 0) {
			tank_cli_say("was started by a command of another release");
			break;
		}
		if (tank_helper_receive(SOCKET, (char *)&message + sizeof message.release,
					sizeof message - sizeof message.release) ||
		    answer(&helper, &message))
			break;
	}
	shutdown(SOCKET, SHUT_RDWR);
	while (helper.topics.count)
		close_topic(helper.topics.items[--helper.topics.count]);
	free(helper.topics.items);
	tank_session_close(&helper.session);
	return 0;
}
