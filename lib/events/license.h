/* One licence file, as events-license(5) describes it. */
#ifndef TANK_EVENTS_LICENSE_H
#define TANK_EVENTS_LICENSE_H

#include "events/rsa.h"

struct tank_license {
	char *path;
	bool is_genuine; /* its signature verifies, whatever else is wrong with it */
	char *uuid;
	char *organization, *cluster; /* NULL for none */
	int64_t expiry;		      /* the first millisecond at which it is not valid */
	int64_t limit;
};

/*
 * Nothing is read from a licence whose signature does not verify. A failure names the file. Free
 * the licence either way.
 */
int tank_license_load(const char *path, EVP_PKEY *key, struct tank_license *out,
		      struct tank_err *err);
void tank_license_free(struct tank_license *license);
/* Adds the text of a licence file for `info`, after checking that tank_license_load would take it.
 */
int tank_license_sign(struct tank_bytes info, EVP_PKEY *key, struct tank_buf *out,
		      struct tank_err *err);

static inline bool tank_license_is_valid(const struct tank_license *license, int64_t now)
{
	return now < license->expiry;
}

#endif
