#include "events/monitor_state.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/lock.h"
#include "base/state.h"

static const struct tank_state_kind kind = { "TKEM", 1 };

int tank_monitor_state_open(struct tank_monitor_state *state, const char *path,
			    struct tank_err *err)
{
	const char *slash = strrchr(path, '/');
	char *directory = slash ? strndup(path, TANK_MAX((size_t)(slash - path), 1)) : strdup(".");
	struct stat st;
	int rc;

	*state = TANK_MONITOR_STATE_CLOSED;
	state->name = strdup(slash ? slash + 1 : path);
	if (!directory || !state->name)
		rc = tank_fail_memory(err);
	/* Saving renames over it, which must not happen to /dev/null. */
	else if (!*state->name || (stat(path, &st) == 0 && !S_ISREG(st.st_mode)))
		rc = tank_fail_as(err, TANK_USAGE, "%s: the state has to be a regular file", path);
	else
		rc = tank_dir_open(NULL, directory, &state->dir, err);
	free(directory);
	return rc;
}

void tank_monitor_state_close(struct tank_monitor_state *state)
{
	tank_file_close(&state->lock_fd);
	tank_dir_close(&state->dir);
	free(state->name);
	state->name = NULL;
}

/* A new file follows its directory's permissions, which in /tmp would let anyone write to it. */
static void create_by_umask_if_public(const struct tank_dir *dir, const char *name)
{
	struct stat st;

	if (fstat(dir->fd, &st) == 0 && st.st_mode & S_ISVTX && st.st_mode & S_IWOTH)
		mknodat(dir->fd, name, S_IFREG | 0666, 0);
}

int tank_monitor_state_lock(struct tank_monitor_state *state, struct tank_err *err)
{
	char name[NAME_MAX + 1], what[PATH_MAX];

	snprintf(name, sizeof name, ".%s.lock", state->name + (*state->name == '.'));
	snprintf(what, sizeof what, "%s/%s", state->dir.path, state->name);
	create_by_umask_if_public(&state->dir, name);
	state->lock_fd = tank_file_open(&state->dir, name, TANK_CREATE, err);
	return state->lock_fd < 0 ? -1 : tank_lock_bytes(state->lock_fd, 0, 1, false, what, err);
}

static bool take_lapses(struct tank_fields *fields, struct tank_monitor *monitor)
{
	for (int64_t left = tank_fields_take(fields); left > 0; left--) {
		struct tank_bytes uuid = tank_fields_take_bytes(fields);
		struct tank_lapse *lapse =
			fields->overrun ? NULL : tank_roster_get(&monitor->lapses, uuid);

		if (!lapse)
			return false;
		lapse->expiry = tank_fields_take(fields);
	}
	return true;
}

static struct tank_sum take_sum(struct tank_fields *fields)
{
	int64_t bytes = tank_fields_take_within(fields, 0, INT64_MAX);

	return (struct tank_sum){ bytes, tank_fields_take_count(fields) };
}

static bool take_accounts(struct tank_fields *fields, struct tank_monitor *monitor,
			  bool is_replaying)
{
	while (tank_fields_remain(fields)) {
		struct tank_bytes name = tank_fields_take_bytes(fields);
		struct tank_account *account =
			fields->overrun ? NULL : tank_monitor_account(monitor, name);

		if (!account)
			return false;
		account->read = account->judged = take_sum(fields);
		account->ahead = take_sum(fields);
		account->unaccounted = tank_fields_take_within(fields, 0, account->judged.bytes);
		account->reached_at = tank_fields_take_time_or(fields, TANK_NO_TIME);
		account->unknown_at = tank_fields_take_time_or(fields, TANK_NO_TIME);
		if (is_replaying)
			account->read = account->ahead = (struct tank_sum){ 0 };
	}
	return !fields->overrun;
}

int tank_monitor_state_load(const struct tank_monitor_state *state, struct tank_monitor *monitor,
			    bool is_replaying, struct tank_err *err)
{
	struct tank_buf buf = { 0 };
	struct tank_fields fields;
	struct stat st;

	/* As mktemp(1) leaves it, or a first save that was killed. */
	if (fstatat(state->dir.fd, state->name, &st, 0) == 0 && !st.st_size)
		return 0;
	int rc = tank_state_load(&state->dir, state->name, &kind, &buf, &fields, err);

	if (rc > 0) {
		/* The timer may have been changed since. */
		monitor->period_start =
			tank_period_start(monitor->timer, tank_fields_take_time(&fields));
		struct tank_bytes announced = tank_fields_take_bytes(&fields);

		tank_buf_add(&monitor->announced, announced.data, announced.len);
		monitor->has_history = true;
		if (!take_lapses(&fields, monitor) ||
		    !take_accounts(&fields, monitor, is_replaying))
			rc = tank_state_fail_damaged(&state->dir, state->name, err);
	}
	tank_buf_free(&buf);
	return rc;
}

static void add_account(struct tank_buf *buf, const struct tank_account *account)
{
	const int64_t numbers[] = { account->judged.bytes, account->judged.counts,
				    account->ahead.bytes,  account->ahead.counts,
				    account->unaccounted,  account->reached_at,
				    account->unknown_at };

	if (!account->judged.counts && !account->ahead.counts &&
	    account->reached_at == TANK_NO_TIME)
		return;
	tank_state_add_bytes(buf, account->name);
	for (size_t i = 0; i < TANK_COUNT(numbers); i++)
		tank_state_add(buf, numbers[i]);
}

int tank_monitor_state_save(const struct tank_monitor_state *state,
			    const struct tank_monitor *monitor, struct tank_err *err)
{
	struct tank_buf buf = { 0 };

	tank_state_begin(&buf, &kind);
	tank_state_add(&buf, monitor->period_start);
	tank_state_add_bytes(&buf, tank_buf_bytes(&monitor->announced));
	tank_state_add(&buf, (int64_t)monitor->lapses.entries.count);
	for (size_t i = 0; i < monitor->lapses.entries.count; i++) {
		const struct tank_lapse *lapse = monitor->lapses.entries.items[i];

		tank_state_add_bytes(&buf, lapse->uuid);
		tank_state_add(&buf, lapse->expiry);
	}
	for (size_t i = 0; i < monitor->accounts.entries.count; i++)
		add_account(&buf, monitor->accounts.entries.items[i]);
	tank_state_seal(&buf);
	create_by_umask_if_public(&state->dir, state->name);
	int rc = buf.failed ? tank_fail_memory(err) :
			      tank_file_edit(&state->dir, state->name, tank_buf_bytes(&buf), err);

	tank_buf_free(&buf);
	return rc;
}
