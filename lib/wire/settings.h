/* A topic's config under Kafka's names, and in Kafka's units. */
#ifndef TANK_WIRE_SETTINGS_H
#define TANK_WIRE_SETTINGS_H

#include "log/config_edit.h"

struct tank_setting {
	const char *name;
	enum tank_key key;
	int form;
	const char *fixed; /* of a setting that has only this value here, and no key */
};

/* Ends with one that has no name. */
extern const struct tank_setting tank_settings[];

const struct tank_setting *tank_setting_find(const char *name, struct tank_err *err);
void tank_setting_show(const struct tank_setting *setting, const struct tank_config *config,
		       char out[TANK_SETTING_SIZE]);
/* Adds the change that gives it this value, or with NULL its default. */
int tank_setting_change(const struct tank_setting *setting, const char *value,
			struct tank_config_changes *changes, struct tank_err *err);

#endif
