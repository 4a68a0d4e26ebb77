#include "append/resume.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "append/rotation.h"
#include "base/clock.h"
#include "cli/cli.h"

#define DAY_MS (INT64_C(24) * 3600 * 1000)
/* Beyond this many files, those that no run has met for so long are forgotten. */
#define SHIPMENTS_KEPT 1000
#define UNSEEN_MS (90 * DAY_MS)
/* A file that does not grow is noted as seen only this often, so that idle runs write nothing. */
#define SEEN_AGAIN_MS (7 * DAY_MS)

static int admit(struct tank_once *once, struct tank_bytes line, struct tank_err *err)
{
	(void)once, (void)line, (void)err;
	return 1;
}

static int pass(struct tank_once *once, struct tank_bytes line, struct tank_err *err)
{
	struct tank_resume *resume = (struct tank_resume *)once;

	(void)err;
	resume->bytes += (int64_t)line.len + !resume->input->is_finished;
	resume->lines++;
	return 0;
}

static int fail_read(const struct tank_resume *resume, struct tank_err *err)
{
	return tank_fail(err, errno, "%s: read", resume->path);
}

static int describe(struct tank_once *once, struct tank_buf *out, struct tank_err *err)
{
	struct tank_resume *resume = (struct tank_resume *)once;
	struct tank_shipment *shipment = resume->shipment;

	if (shipment && resume->bytes > shipment->bytes) {
		int rc = tank_shipment_extend(shipment, &resume->file, resume->bytes);

		if (rc <= 0)
			return rc ? fail_read(resume, err) :
				    tank_fail_as(
					    err, TANK_BUSY,
					    "%s: it was cut while it was being read; the next run "
					    "goes on in its copy",
					    resume->path);
		shipment->lines = resume->lines;
		shipment->seen_at = tank_now();
	}
	for (size_t i = 0; i < resume->shipments.count; i++)
		if (resume->shipments.items[i].bytes)
			tank_shipment_encode(&resume->shipments.items[i], out);
	return 0;
}

int tank_resume_open(struct tank_resume *resume, struct tank_feed *feed,
		     const struct tank_dir *root, const char *topic,
		     const struct tank_writer_options *writing, struct tank_err *err)
{
	static const struct tank_once_method method = { admit, pass, NULL, describe };
	struct tank_checkpoint_options options = { .name = "resume",
						   .wait = true,
						   .writing = *writing };
	struct tank_checkpoint *checkpoint = &resume->once.checkpoint;

	if (tank_checkpoint_open(checkpoint, root, topic, &options, err) ||
	    tank_checkpoint_lock(checkpoint, err))
		return -1;
	resume->once.method = &method;
	feed->once = &resume->once;
	feed->writer = checkpoint->writer;
	resume->input = &feed->lines;

	struct tank_fields fields = tank_fields_of(tank_checkpoint_progress(checkpoint));
	while (tank_fields_remain(&fields)) {
		struct tank_shipment *shipment = tank_array_add(&resume->shipments);

		if (!shipment)
			return tank_fail_memory(err);
		tank_shipment_decode(&fields, shipment);
	}
	return fields.overrun ? tank_slot_fail_damaged(&checkpoint->slot, err) : 0;
}

void tank_resume_free(struct tank_resume *resume)
{
	tank_checkpoint_close(&resume->once.checkpoint);
	free(resume->shipments.items);
}

/* Sets `shipment` to the best match, if any. Returns its enum tank_likeness, or -1. */
static int recognise(struct tank_resume *resume, struct tank_err *err)
{
	int best = TANK_UNLIKE;

	for (size_t i = 0; i < resume->shipments.count; i++) {
		struct tank_shipment *shipment = &resume->shipments.items[i];
		int likeness = shipment->bytes ? tank_shipment_compare(shipment, &resume->file) :
						 TANK_UNLIKE;

		if (likeness < 0)
			return fail_read(resume, err);
		if (likeness > best ||
		    (likeness == TANK_CONTINUES && shipment->bytes > resume->shipment->bytes)) {
			best = likeness;
			resume->shipment = shipment;
		}
	}
	return best;
}

/* A glob such as access.log* catches the compressed ones too, and those are not lines. */
static bool is_compressed(const struct tank_log_file *file)
{
	static const char *const magics[] = { "\x1f\x8b\x08", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ",
					      "\x04\x22\x4d\x18", "BZh91AY&SY" };

	for (size_t i = 0; i < TANK_COUNT(magics); i++)
		if (file->head_len >= strlen(magics[i]) &&
		    memcmp(file->head, magics[i], strlen(magics[i])) == 0)
			return true;
	return false;
}

/* Returns 1 when the file has bytes that are not stored, 0 when not, or -1. */
static int find_news(struct tank_resume *resume, int fd, bool skips_nuls, struct tank_err *err)
{
	struct tank_log_file *file = &resume->file;
	struct stat st;

	if (fstat(fd, &st) == 0 && !S_ISREG(st.st_mode))
		return tank_fail_as(err, TANK_USAGE, "%s: --resume reads regular files only",
				    resume->path);
	if (tank_log_file_survey(file, fd, skips_nuls))
		return fail_read(resume, err);
	if (is_compressed(file))
		return tank_fail(
			err, 0, "%s: is compressed; leave it out, and give logrotate delaycompress",
			resume->path);

	int likeness = file->size ? recognise(resume, err) : TANK_UNLIKE;
	if (likeness < 0 || !file->size)
		return likeness;
	if (likeness == TANK_UNLIKE && !(resume->shipment = tank_array_add(&resume->shipments)))
		return tank_fail_memory(err);
	resume->bytes = resume->shipment->bytes;
	resume->lines = resume->shipment->lines;
	if (likeness != TANK_UNLIKE && tank_now() - resume->shipment->seen_at > SEEN_AGAIN_MS) {
		resume->shipment->seen_at = tank_now();
		resume->once.has_news = true;
	}
	tank_explain("%s: %" PRId64 " of its %" PRId64 " bytes are stored already", resume->path,
		     TANK_MIN(resume->bytes, file->size), file->size);
	if (file->size <= resume->bytes)
		return 0;
	return lseek(fd, file->origin + resume->bytes, SEEK_SET) < 0 ? fail_read(resume, err) : 1;
}

static int ship_news(struct tank_resume *resume, struct tank_feed *feed, struct tank_err *err)
{
	const struct tank_log_file *file = &resume->file;

	feed->leaves_last_line = !tank_rotation_is_over(feed, file);
	if (tank_feed_descriptor(feed, file->fd, resume->lines, err) == 0)
		return 0;
	if (!feed->lines.is_finished || resume->once.has_failed || err->code == ENOMEM)
		return -1;
	/* Half a line that will never be whole must not hold up the live file. */
	tank_warn("%s; passing over that unfinished line", err->msg);
	resume->bytes = lseek(file->fd, 0, SEEK_CUR) - file->origin;
	resume->once.has_news = true;
	return 0;
}

static int ship_file(struct tank_resume *resume, struct tank_feed *feed, int fd,
		     struct tank_err *err)
{
	int rc = find_news(resume, fd, feed->terminator != 0, err);
	struct tank_err later;

	if (rc < 0)
		tank_cli_report(err);
	rc = rc > 0 ? ship_news(resume, feed, err) : 0;
	/* Now, since it needs the file open; and for the lines before a bad one too. */
	if (!resume->once.has_failed && tank_once_commit(&resume->once, rc ? &later : err))
		rc = -1;
	resume->shipment = NULL;
	return rc;
}

static int forget_unseen(struct tank_resume *resume, struct tank_err *err)
{
	size_t surplus =
		resume->shipments.count - TANK_MIN(resume->shipments.count, SHIPMENTS_KEPT);

	for (size_t i = 0; surplus && i < resume->shipments.count; i++) {
		struct tank_shipment *shipment = &resume->shipments.items[i];

		if (shipment->bytes && tank_now() - shipment->seen_at > UNSEEN_MS) {
			shipment->bytes = 0;
			resume->once.has_news = true;
			surplus--;
		}
	}
	return tank_once_commit(&resume->once, err);
}

int tank_resume_ship(struct tank_resume *resume, struct tank_feed *feed, struct tank_err *err)
{
	int missing = 0;

	for (; feed->input < feed->path_count; feed->input++) {
		resume->path = feed->paths[feed->input];

		int fd = open(resume->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
		/* The rotated file is missing until the first rotation, and the live one during
		 * each. */
		if (fd < 0 && errno == ENOENT && ++missing < feed->path_count) {
			tank_explain("%s: is not there", resume->path);
		} else if (fd < 0) {
			tank_fail(err, errno, "%s", resume->path);
			tank_cli_report(err);
		} else {
			int rc = ship_file(resume, feed, fd, err);

			close(fd);
			if (rc)
				return -1;
		}
	}
	return forget_unseen(resume, err);
}
