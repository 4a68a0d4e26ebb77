#include "events/monitor.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/state.h"
#include "events/fields.h"

void tank_monitor_init(struct tank_monitor *monitor, struct tank_timer timer,
		       int64_t alert_interval, int64_t now)
{
	*monitor = (struct tank_monitor){ .timer = timer,
					  .alert_interval = alert_interval,
					  .now = now,
					  .period_start = tank_period_start(timer, now),
					  .accounts = TANK_ROSTER_OF(struct tank_account),
					  .lapses = TANK_ROSTER_OF(struct tank_lapse) };
}

void tank_monitor_free(struct tank_monitor *monitor)
{
	tank_licenses_free(&monitor->licenses);
	tank_roster_clear(&monitor->accounts);
	tank_roster_clear(&monitor->lapses);
	tank_buf_free(&monitor->announced);
	tank_buf_free(&monitor->unescaped);
	tank_buf_free(&monitor->lines);
}

struct tank_account *tank_monitor_account(struct tank_monitor *monitor, struct tank_bytes name)
{
	size_t known = monitor->accounts.entries.count;
	struct tank_account *account = tank_roster_get(&monitor->accounts, name);

	if (monitor->accounts.entries.count > known)
		account->reached_at = account->unknown_at = TANK_NO_TIME;
	return account;
}

static void begin_alert(struct tank_monitor *monitor, const char *type)
{
	tank_buf_printf(&monitor->lines,
			"{\"monitor\":\"alert\",\"type\":\"%s\",\"timestamp\":%" PRId64, type,
			tank_seconds(monitor->now));
	monitor->has_changed = true;
}

static void add_member(struct tank_monitor *monitor, const char *name, struct tank_bytes text)
{
	tank_buf_printf(&monitor->lines, ",\"%s\":", name);
	tank_json_add_string(&monitor->lines, text);
}

static void begin_account_alert(struct tank_monitor *monitor, const char *type,
				const struct tank_account *account)
{
	begin_alert(monitor, type);
	add_member(monitor, "uuid", account->name);
	add_member(monitor, "organization_uuid", account->name);
}

static void end_alert(struct tank_monitor *monitor)
{
	tank_buf_add_text(&monitor->lines, "}\n");
}

/* Whether an alert that was last sent at *sent_at is due; if so, it is taken as sent. */
static bool take_turn(const struct tank_monitor *monitor, int64_t *sent_at, bool has_more)
{
	if (*sent_at != TANK_NO_TIME &&
	    (!has_more ||
	     (monitor->now >= *sent_at && monitor->now - *sent_at < monitor->alert_interval)))
		return false;
	*sent_at = monitor->now;
	return true;
}

static void judge(struct tank_monitor *monitor, struct tank_account *account)
{
	int64_t fresh = TANK_MAX(account->read.bytes - account->judged.bytes, 0);
	bool has_more = fresh || account->read.counts > account->judged.counts;

	/* Usage never falls, even if counts that were judged have since left their topic. */
	account->judged.bytes += fresh;
	account->judged.counts = TANK_MAX(account->judged.counts, account->read.counts);
	account->read = account->judged;
	monitor->has_changed |= has_more;
	if (!account->is_licensed) {
		account->unaccounted += fresh;
		if (has_more && take_turn(monitor, &account->unknown_at, true)) {
			begin_account_alert(monitor, "unknown_uuid", account);
			end_alert(monitor);
		}
	} else if (tank_account_usage(account) >= account->limit &&
		   take_turn(monitor, &account->reached_at, has_more)) {
		begin_account_alert(monitor, "limit_reached", account);
		tank_buf_printf(&monitor->lines,
				",\"current_bytes\":%" PRId64 ",\"limit\":%" PRId64,
				tank_account_usage(account), account->limit);
		end_alert(monitor);
	}
}

bool tank_monitor_set_time(struct tank_monitor *monitor, int64_t now)
{
	int64_t start = tank_period_start(monitor->timer, now);
	bool is_next = start == monitor->period_start + monitor->timer.period;

	monitor->now = now;
	if (start <= monitor->period_start)
		return false;
	for (size_t i = 0; i < monitor->accounts.entries.count; i++) {
		struct tank_account *account = monitor->accounts.entries.items[i];

		*account = (struct tank_account){
			.name = account->name,
			.read = is_next ? account->ahead : (struct tank_sum){ 0 },
			.reached_at = TANK_NO_TIME,
			.unknown_at = TANK_NO_TIME,
		};
	}
	monitor->period_start = start;
	monitor->must_announce = true;
	return true;
}

int tank_monitor_owe_announcement(struct tank_monitor *monitor, struct tank_err *err)
{
	/* No set of licences is written as one byte, so every set differs from this. */
	monitor->announced.len = 0;
	tank_buf_add_byte(&monitor->announced, 0);
	monitor->must_announce = true;
	return monitor->announced.failed ? tank_fail_memory(err) : 0;
}

struct count {
	struct tank_json organization;
	int64_t bytes, time;
};

/* Returns 1 for a count, 0 for another monitor's message, or -1. */
static int parse_count(struct tank_bytes text, struct count *out, struct tank_err *err)
{
	enum {
		MONITOR,
		VALUE,
		ORGANIZATION,
		TIMESTAMP,
		FIELDS
	};
	const struct tank_bytes names[FIELDS] = { tank_bytes_of("monitor"), tank_bytes_of("value"),
						  tank_bytes_of("organization_uuid"),
						  tank_bytes_of("timestamp") };
	struct tank_json values[FIELDS];

	if (!text.data)
		return tank_fail(err, 0, "not a JSON object");
	if (tank_json_pick(text, names, FIELDS, values, err))
		return -1;
	if (values[MONITOR].type != TANK_JSON_STRING ||
	    !tank_json_equals(&values[MONITOR], tank_bytes_of("organization_received_bytes")))
		return 0;
	out->organization = values[ORGANIZATION];
	if (out->organization.type != TANK_JSON_STRING)
		return tank_fail(err, 0, "its organization_uuid is missing or not a string");
	if (!tank_field_bytes(&values[VALUE], &out->bytes))
		return tank_fail(err, 0, "its value is missing or not a number of bytes");
	if (values[TIMESTAMP].type != TANK_JSON_NULL &&
	    !tank_field_time(&values[TIMESTAMP], &out->time))
		return tank_fail(err, 0, "its timestamp is not a time in Unix seconds");
	return 1;
}

static void skip(struct tank_monitor *monitor, const struct tank_message *message,
		 const struct tank_err *why)
{
	if (!monitor->skipped.count++) {
		monitor->skipped.first = *why;
		tank_message_place_failure(message, &monitor->skipped.first);
	}
}

int tank_monitor_add(struct tank_monitor *monitor, const struct tank_message *message,
		     struct tank_err *err)
{
	struct count count = { .time = message->timestamp < 0 ? monitor->now : message->timestamp };
	int rc = parse_count(message->value, &count, err);

	/* Such as one stamped in milliseconds. The real clock spares an audit of the past this. */
	if (rc > 0 && count.time > TANK_MAX(monitor->now, tank_now()) + 2 * monitor->timer.period)
		rc = tank_fail(err, 0, "its timestamp is far in the future; it must be in seconds");
	if (rc < 0)
		skip(monitor, message, err);
	if (rc <= 0 || count.time < monitor->period_start ||
	    count.time - monitor->period_start >= 2 * monitor->timer.period)
		return 0;
	struct tank_account *account = tank_monitor_account(
		monitor, tank_json_unescape(&count.organization, &monitor->unescaped));

	if (!account || monitor->unescaped.failed)
		return tank_fail_memory(err);
	bool is_ahead = count.time - monitor->period_start >= monitor->timer.period;
	struct tank_sum *sum = is_ahead ? &account->ahead : &account->read;

	sum->bytes = tank_add_capped(sum->bytes, count.bytes);
	sum->counts++;
	monitor->has_changed |= is_ahead;
	if (monitor->is_judging)
		judge(monitor, account);
	return 0;
}

/* Gives each account its limit, and adds to *valid all that consumers have to hear of. */
static int apply_licenses(struct tank_monitor *monitor, struct tank_buf *valid,
			  struct tank_err *err)
{
	for (size_t i = 0; i < monitor->accounts.entries.count; i++) {
		struct tank_account *account = monitor->accounts.entries.items[i];

		account->is_licensed = false;
		account->limit = 0;
	}
	monitor->next_review = monitor->period_start + monitor->timer.period;
	for (size_t i = 0; i < monitor->licenses.count; i++) {
		const struct tank_license *license = &monitor->licenses.items[i];

		if (!tank_license_is_valid(license, monitor->now))
			continue;
		struct tank_account *account =
			tank_monitor_account(monitor, tank_bytes_of(tank_license_holder(license)));

		if (!account)
			return tank_fail_memory(err);
		account->limit = tank_add_capped(account->limit, license->limit);
		if (!account->is_licensed || license->expiry < account->expiry)
			account->expiry = license->expiry;
		account->is_licensed = true;
		monitor->next_review = TANK_MIN(monitor->next_review, license->expiry);
		tank_state_add_bytes(valid, tank_bytes_of(license->uuid));
		tank_state_add_bytes(valid, account->name);
		tank_state_add(valid, license->limit);
	}
	return valid->failed ? tank_fail_memory(err) : 0;
}

/* allowed_licenses goes last, so that no reset unblocks a sensor that it has blocked. */
static void announce(struct tank_monitor *monitor)
{
	const char *separator = "";

	for (size_t i = 0; i < monitor->accounts.entries.count; i++) {
		struct tank_account *account = monitor->accounts.entries.items[i];

		account->reached_at = TANK_NO_TIME;
		if (account->is_licensed) {
			begin_account_alert(monitor, "counters_reset", account);
			end_alert(monitor);
		}
	}
	begin_alert(monitor, "allowed_licenses");
	tank_buf_add_text(&monitor->lines, ",\"licenses\":[");
	for (size_t i = 0; i < monitor->licenses.count; i++)
		if (tank_license_is_valid(&monitor->licenses.items[i], monitor->now)) {
			tank_buf_add_text(&monitor->lines, separator);
			tank_json_add_string(&monitor->lines,
					     tank_bytes_of(monitor->licenses.items[i].uuid));
			separator = ",";
		}
	tank_buf_add_byte(&monitor->lines, ']');
	end_alert(monitor);
}

static int report_lapses(struct tank_monitor *monitor, struct tank_err *err)
{
	for (size_t i = 0; i < monitor->licenses.count; i++) {
		const struct tank_license *license = &monitor->licenses.items[i];
		struct tank_bytes uuid = tank_bytes_of(license->uuid);
		struct tank_lapse *lapse = tank_roster_find(&monitor->lapses, uuid);

		/* One that was renewed under its old uuid expires anew. */
		if (tank_license_is_valid(license, monitor->now) ||
		    (lapse && lapse->expiry >= license->expiry))
			continue;
		lapse = tank_roster_get(&monitor->lapses, uuid);
		if (!lapse)
			return tank_fail_memory(err);
		lapse->expiry = license->expiry;
		begin_alert(monitor, "license_expired");
		add_member(monitor, "uuid", uuid);
		end_alert(monitor);
	}
	return 0;
}

/* New counts raise a total only once they have made up for those that retention took. */
static void warn_of_missing_counts(const struct tank_monitor *monitor)
{
	for (size_t i = 0; i < monitor->accounts.entries.count; i++) {
		const struct tank_account *account = monitor->accounts.entries.items[i];

		if (account->read.bytes >= account->judged.bytes &&
		    account->read.counts >= account->judged.counts)
			continue;
		tank_warn("counts of this period have left their topic, so usage may be too low; "
			  "keep the topic's records since %s",
			  tank_label_time(monitor->period_start).text);
		return;
	}
}

int tank_monitor_review(struct tank_monitor *monitor, struct tank_err *err)
{
	struct tank_buf valid = { 0 };

	if (monitor->is_judging && !monitor->must_announce && monitor->now < monitor->next_review)
		return 0;
	if (!monitor->is_judging)
		warn_of_missing_counts(monitor);
	int rc = apply_licenses(monitor, &valid, err);

	if (monitor->has_history &&
	    !tank_bytes_equal(tank_buf_bytes(&valid), tank_buf_bytes(&monitor->announced)))
		monitor->must_announce = true;
	tank_buf_free(&monitor->announced);
	monitor->announced = valid;
	if (rc)
		return -1;
	if (monitor->must_announce)
		announce(monitor);
	monitor->must_announce = false;
	monitor->has_history = monitor->is_judging = true;
	if (report_lapses(monitor, err))
		return -1;
	for (size_t i = 0; i < monitor->accounts.entries.count; i++)
		judge(monitor, monitor->accounts.entries.items[i]);
	return 0;
}
