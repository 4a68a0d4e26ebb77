#include "base/keys.h"
#include "log/compact.h"
#include "upkeep/job.h"

enum {
	FORCE = UPKEEP_OWN_OPTIONS,
	MEMORY
};

static const struct tank_option options[] = {
	UPKEEP_OPTIONS,
	{ FORCE, "force", NULL, "roll now, and compact however little is new" },
	{ MEMORY, "memory", "SIZE", "for the table of keys (default: 128mb)" },
	{ 0 },
};

static const struct tank_command command = {
	.name = "tank-compact",
	.usage = "[OPTION]... TOPIC...\n[OPTION]... --all",
	.summary = "Keep only the newest record of each key.",
	.options = options,
	.example = "tank-compact --all\ntank-compact prices --force -n",
};

static int maintain(void *compaction, struct tank_upkeep *upkeep, struct tank_err *err)
{
	return tank_compact(upkeep, compaction, err);
}

int main(int argc, char **argv)
{
	static struct tank_compaction compaction = { .memory = TANK_DEFAULT_KEY_MEMORY };
	static struct upkeep_job job = { .policy = TANK_POLICY_COMPACT,
					 .needs_policy = true,
					 .maintain = maintain,
					 .context = &compaction };
	const char *argument;

	tank_cli_start(&command, argc, argv);
	for (int key; (key = tank_cli_option(&argument));)
		if (key == FORCE)
			compaction.force = true;
		else if (key == MEMORY)
			compaction.memory = tank_cli_size();
		else
			upkeep_take_option(&job, key, argument);
	if (!compaction.memory)
		compaction.memory = INT64_MAX; /* 0 switches a limit off, as in the config */
	return upkeep_run(&job);
}
