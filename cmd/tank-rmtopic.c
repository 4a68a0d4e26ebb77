#include <errno.h>

#include "cli/cli.h"
#include "log/admin.h"

enum {
	IF_EXISTS = TANK_LONG_ONLY
};

static const struct tank_option options[] = {
	{ IF_EXISTS, "if-exists", NULL, "succeed when there is no such topic" },
	{ 0 },
};

static const struct tank_command command = {
	.name = "tank-rmtopic",
	.usage = "[--if-exists] TOPIC...",
	.summary = "Remove topics with all their records, each at once.",
	.options = options,
	.example = "tank-rmtopic scratch",
};

int main(int argc, char **argv)
{
	bool if_exists = false;
	const char *argument;
	struct tank_dir root;
	struct tank_err err;

	tank_cli_start(&command, argc, argv);
	while (tank_cli_option(&argument))
		if_exists = true;
	if (!tank_cli.operand_count)
		tank_cli_usage_error("name a topic");
	if (tank_root_open(tank_cli.dir, false, &root, &err)) {
		if (!if_exists || err.code != ENOENT)
			tank_cli_report(&err);
		return tank_cli_finish();
	}
	for (int i = 0; i < tank_cli.operand_count; i++)
		if (tank_topic_remove(&root, tank_cli.operands[i], &err) == 0)
			tank_explain("%s/%s: removed", root.path, tank_cli.operands[i]);
		else if (!if_exists || err.code != ENOENT)
			tank_cli_report(&err);
	tank_dir_close(&root);
	return tank_cli_finish();
}
