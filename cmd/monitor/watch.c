#include "monitor/watch.h"

#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/stop.h"
#include "monitor/report.h"
#include "monitor/state_place.h"

/* The wall clock can be set, and a signal can come just before a wait, so none is longer. */
#define LONGEST_WAIT_MS 500
/* Totals that can be rebuilt from a topic need not be saved at every count. */
#define SAVE_INTERVAL_MS 5000
#define SKIPPED_WARNING_MS 600000
/* How far a count's record may be stamped before the count itself, by another machine's clock. */
#define SKEW_MS 3600000
#define ALERT_PARTITION 0

static volatile sig_atomic_t must_reload, must_log;

static void note_signal(int number)
{
	*(number == SIGHUP ? &must_reload : &must_log) = true;
}

/* events-counter starts us with them blocked, so that an early one waits and does not kill. */
static void catch_signals(void)
{
	struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESTART };
	sigset_t both;

	sigemptyset(&both);
	sigaddset(&both, SIGHUP);
	sigaddset(&both, SIGUSR1);
	sigaction(SIGHUP, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	sigprocmask(SIG_UNBLOCK, &both, NULL);
}

static int load_licenses(struct watch *watch, struct tank_err *err)
{
	return tank_licenses_load(watch->licenses, watch->key, watch->session.organization_mode,
				  watch->monitor.now, &watch->monitor.licenses, err);
}

/* Sends first and saves second: a crash between them repeats an alert, and loses none. */
static int publish(struct watch *watch, bool is_last, struct tank_err *err)
{
	struct tank_monitor *monitor = &watch->monitor;
	struct session *session = &watch->session;
	int64_t now = tank_monotonic_ms();
	bool must_save = is_last || monitor->lines.len ||
			 now - watch->saved_at >= SAVE_INTERVAL_MS ||
			 (session->inlet->is_idle && !session_reads_topics(session));

	if (watch->is_reporting)
		monitor->lines.len = 0;
	watch->has_send_failed = session_send(session, &monitor->lines, err) < 0;
	if (watch->has_send_failed)
		return -1;
	if (is_last || (session->follow && now - watch->warned_at >= SKIPPED_WARNING_MS)) {
		tank_skipped_warn(&monitor->skipped, "invalid message");
		watch->warned_at = now;
	}
	if (!must_save || !monitor->has_changed || !monitor->is_judging || watch->state.lock_fd < 0)
		return 0;
	monitor->has_changed = false;
	watch->saved_at = now;
	return tank_monitor_state_save(&watch->state, monitor, err);
}

/*
 * Nothing else in the state tells that SIGHUP asked for an announcement. Without this, a crash
 * could leave an organization unblocked, with the limit_reached that follows taken as sent.
 */
static int save_owed_announcement(struct watch *watch, struct tank_err *err)
{
	if (publish(watch, false, err) || tank_monitor_owe_announcement(&watch->monitor, err))
		return -1;
	if (watch->state.lock_fd < 0)
		return 0;
	return tank_monitor_state_save(&watch->state, &watch->monitor, err);
}

/* Sees to the clock and the signals, and writes the alerts that those call for. */
static int tick(struct watch *watch, struct tank_err *err)
{
	struct tank_monitor *monitor = &watch->monitor;
	bool is_new_period = tank_monitor_set_time(monitor, session_now(&watch->session));
	bool is_asked = must_reload;

	if (is_asked) {
		must_reload = false;
		if (save_owed_announcement(watch, err))
			return -1;
	}
	/* Also at an expiry: a renewal that is waiting in the directory keeps its holder served. */
	bool is_expiry = monitor->is_judging && monitor->now >= monitor->next_review;

	if ((is_asked || is_new_period || is_expiry) && load_licenses(watch, err))
		tank_warn("%s; keeping the licences that were loaded before", err->msg);
	if (watch->session.inlet->has_caught_up && tank_monitor_review(monitor, err))
		return -1;
	if (must_log) {
		must_log = false;
		report_totals(monitor);
	}
	return 0;
}

static int handle(void *context, const struct tank_message *message, struct tank_err *err)
{
	struct watch *watch = context;

	return tick(watch, err) ? -1 : tank_monitor_add(&watch->monitor, message, err);
}

static void note_loss(void *context, const struct tank_err *err)
{
	struct watch *watch = context;

	watch->has_lost_input = true;
	watch->loss = *err;
	tank_cli_report(err);
}

/* A report of a pipe's totals that shows none must not pass for no usage. */
static void warn_if_state_is_silent(const struct watch *watch, bool is_saved, bool is_later)
{
	if (!watch->is_reporting || !watch->state_path || session_reads_topics(&watch->session))
		return;
	if (!is_saved)
		tank_warn("%s: no totals are saved there", watch->state_path);
	else if (is_later)
		tank_warn("%s: has only the totals since %s; to audit this period, give its counts",
			  watch->state_path, tank_label_time(watch->monitor.period_start).text);
}

static int restore(struct watch *watch, struct tank_err *err)
{
	const struct session *session = &watch->session;
	const struct tank_settings *settings = &session->settings;
	struct tank_monitor *monitor = &watch->monitor;
	int64_t now = session_now(session);
	int rc = 0;

	tank_monitor_init(monitor, settings->timer, settings->alert_interval, now);
	if (watch->has_state)
		rc = tank_monitor_state_load(&watch->state, monitor, session_reads_topics(session),
					     err);
	if (rc < 0)
		return -1;
	warn_if_state_is_silent(watch, rc > 0, monitor->period_start > now);
	if (monitor->period_start > now && !watch->is_reporting)
		return tank_fail(
			err, 0,
			"%s/%s: is of a later period, which starts at %s; audit a past one "
			"with --status, or remove the file",
			watch->state.dir.path, watch->state.name,
			tank_label_time(monitor->period_start).text);
	if (monitor->period_start > now) {
		tank_monitor_free(monitor);
		tank_monitor_init(monitor, settings->timer, settings->alert_interval, now);
	}
	/* With nowhere to remember it, a topic's consumers may never have had an announcement. */
	monitor->must_announce = rc == 0 && (watch->has_state || session->route->write_topic);
	tank_monitor_set_time(monitor, now);
	return 0;
}

static int open_input(struct watch *watch, struct tank_err *err)
{
	const struct tank_recipient recipient = { .handle = handle,
						  .on_failure = note_loss,
						  .context = watch };
	struct tank_timer timer = watch->monitor.timer;
	/* With a --now that is still to come, the counts for it are already in the topic. */
	int64_t start = TANK_MIN(watch->monitor.period_start, tank_period_start(timer, tank_now()));
	struct tank_local_options reading = { .since = start - TANK_MIN(timer.period, SKEW_MS) };
	struct session *session = &watch->session;

	if (session_open_inlet(session, reading, &recipient, err))
		return -1;
	/* Nobody means to type counts at a report. */
	if (watch->is_reporting && !session_reads_topics(session) && !tank_cli.operand_count &&
	    isatty(STDIN_FILENO))
		session->inlet->has_ended = true;
	return 0;
}

static int start(struct watch *watch, struct tank_err *err)
{
	struct session *session = &watch->session;

	watch->state = TANK_MONITOR_STATE_CLOSED;
	catch_signals();
	if (session_open(session, &session->settings.monitor, err))
		return -1;
	watch->saved_at = watch->warned_at = session->started;
	if (!watch->licenses)
		watch->licenses = session->settings.licenses_directory;
	if (!watch->licenses)
		return tank_fail_as(
			err, TANK_USAGE,
			"no licences: give --licenses DIR, or licenses_directory in the "
			"config");
	if (tank_rsa_trusted(watch->public_key, &watch->key, err) ||
	    (!watch->is_reporting && session_open_outlet(session, ALERT_PARTITION, err)) ||
	    state_place_open(watch, err) || restore(watch, err) || load_licenses(watch, err))
		return -1;
	return open_input(watch, err);
}

int watch_run(struct watch *watch, struct tank_err *err)
{
	if (start(watch, err))
		return -1;
	struct tank_inlet *inlet = watch->session.inlet;
	const struct tank_monitor *monitor = &watch->monitor;

	for (;;) {
		bool is_last = inlet->has_ended || tank_stop_signal();
		struct tank_err later;

		if (tick(watch, err) || publish(watch, is_last, err))
			return -1;
		if (is_last)
			return 0;
		int64_t patience =
			monitor->is_judging ? monitor->next_review - monitor->now : LONGEST_WAIT_MS;

		if (inlet->read(inlet, TANK_MIN(patience, LONGEST_WAIT_MS), err) == 0)
			continue;
		if (!watch->has_send_failed && publish(watch, true, &later))
			session_report(&later);
		return -1;
	}
}

void watch_close(struct watch *watch)
{
	session_close(&watch->session);
	tank_monitor_state_close(&watch->state);
	tank_monitor_free(&watch->monitor);
	tank_rsa_free(watch->key);
}
