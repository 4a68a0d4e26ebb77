#include <errno.h>

#include "cli/cli.h"
#include "log/admin.h"
#include "log/helper.h"

enum {
	IF_EXISTS = TANK_LONG_ONLY,
	REMOTE
};

static const struct tank_option options[] = {
	{ IF_EXISTS, "if-exists", NULL, "succeed when there is no such topic" },
	{ REMOTE, "remote", NULL, "remove them from their bucket too" },
	{ 0 },
};

static const struct tank_command command = {
	.name = "tank-rmtopic",
	.usage = "[--if-exists] [--remote] TOPIC...",
	.summary = "Remove topics with all their records, each at once.",
	.options = options,
	.example = "tank-rmtopic scratch",
};

/* Before the local topic, which knows the bucket, so that a run that fails can be repeated. */
static int erase_from_bucket(const struct tank_dir *root, const char *name, struct tank_err *err)
{
	struct tank_errand errand = { .kind = TANK_ERASE };
	struct tank_outcome outcome;
	struct tank_topic topic;
	int failed = tank_topic_open(root, name, &topic, err) ||
		     tank_helper_ask(&topic, 0, &errand, &outcome, NULL, err);

	tank_topic_close(&topic);
	return -failed;
}

int main(int argc, char **argv)
{
	bool if_exists = false, remote = false;
	const char *argument;
	struct tank_dir root;
	struct tank_err err;

	tank_cli_start(&command, argc, argv);
	for (int key; (key = tank_cli_option(&argument));)
		if (key == REMOTE)
			remote = true;
		else
			if_exists = true;
	if (!tank_cli.operand_count)
		tank_cli_usage_error("name a topic");
	if (tank_root_open(tank_cli.dir, false, &root, &err)) {
		if (!if_exists || err.code != ENOENT)
			tank_cli_report(&err);
		return tank_cli_finish();
	}
	for (int i = 0; i < tank_cli.operand_count; i++)
		if ((!remote || erase_from_bucket(&root, tank_cli.operands[i], &err) == 0) &&
		    tank_topic_remove(&root, tank_cli.operands[i], &err) == 0)
			tank_explain("%s/%s: removed", root.path, tank_cli.operands[i]);
		else if (!if_exists || err.code != ENOENT)
			tank_cli_report(&err);
	tank_dir_close(&root);
	return tank_cli_finish();
}
