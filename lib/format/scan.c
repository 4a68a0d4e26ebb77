#include "format/scan.h"

#include "base/file.h"

#define MIN_LOOKAHEAD (4 * TANK_KIB)
#define MAX_LOOKAHEAD (128 * TANK_KIB)
/* Batches this large are read one at a time, which saves moving a part of the next. */
#define LARGE_BATCH (16 * TANK_KIB)
/* A length above this is believed only after its checksum has matched piece by piece. */
#define PIECE (1 * TANK_MIB)
/* What a search may spend on false headers: this much, and eight times the bytes it has passed. */
#define RESYNC_ALLOWANCE ((int64_t)(256 * TANK_MIB))

static const char cut_short[] = "the batch is cut short";

void tank_scan_start(struct tank_scan *scan, const struct tank_format *format, int fd,
		     struct tank_place at)
{
	scan->format = format;
	scan->fd = fd;
	scan->bound = (struct tank_place){ 0 };
	scan->is_gapless = false;
	tank_scan_seek(scan, at);
}

void tank_scan_seek(struct tank_scan *scan, struct tank_place at)
{
	scan->at = at;
	scan->is_offset_exact = true;
	scan->window.len = 0;
	scan->lookahead = MIN_LOOKAHEAD;
}

void tank_scan_free(struct tank_scan *scan)
{
	tank_buf_free(&scan->window);
}

/* The file's bytes from `position`: at least `need` of them, unless it ends first. */
static int view(struct tank_scan *scan, int64_t position, size_t need, struct tank_bytes *out)
{
	struct tank_buf *window = &scan->window;
	size_t skip = (size_t)(position - scan->window_position);

	if (position < scan->window_position || skip > window->len) {
		scan->window_position = position;
		skip = window->len = 0;
	}
	if (window->len - skip < need) {
		tank_buf_drop(window, skip);
		scan->window_position = position;
		skip = 0;

		size_t ahead = need >= LARGE_BATCH ? TANK_HEADER_MAX : scan->lookahead;
		size_t want = need - window->len + ahead;
		uint8_t *room = tank_buf_room(window, want);
		ssize_t got = room ? tank_pread_full(scan->fd, room, want,
						     position + (int64_t)window->len) :
				     -1;
		if (got < 0)
			return -1;
		window->len += (size_t)got;
		scan->lookahead = TANK_MIN(2 * ahead, scan->max_lookahead ? scan->max_lookahead :
									    MAX_LOOKAHEAD);
	}
	*out = (struct tank_bytes){ window->data + skip, window->len - skip };
	return 0;
}

static enum tank_scan_result bad(struct tank_scan *scan, const char *problem)
{
	scan->problem = problem;
	return TANK_SCAN_BAD;
}

static enum tank_scan_result frame_at(struct tank_scan *scan, struct tank_place at,
				      struct tank_batch *out)
{
	struct tank_bytes start;

	if (view(scan, at.position, TANK_HEADER_MAX, &start))
		return TANK_SCAN_ERROR;
	if (!start.len)
		return TANK_SCAN_END;
	const char *problem = scan->format->frame(start, at.offset, out);
	return problem ? bad(scan, problem) : TANK_SCAN_BATCH;
}

static enum tank_scan_result compare_checksum(struct tank_scan *scan, int64_t position,
					      const struct tank_batch *batch)
{
	struct tank_bytes piece;
	uint32_t sum = 0;

	for (size_t done = 0, len; done < batch->size; done += len) {
		size_t skip = done ? 0 : batch->checked_from;

		len = TANK_MIN(batch->size - done, PIECE);
		if (view(scan, position + (int64_t)done, len, &piece))
			return TANK_SCAN_ERROR;
		if (piece.len < len)
			return bad(scan, cut_short);
		sum = batch->sum(sum, piece.data + skip, len - skip);
	}
	return sum == batch->checksum ? TANK_SCAN_BATCH : bad(scan, "the checksum does not match");
}

static enum tank_scan_result load(struct tank_scan *scan, int64_t position,
				  struct tank_batch *batch)
{
	struct tank_bytes whole;

	if (batch->size > PIECE && (int64_t)batch->size > tank_file_size(scan->fd) - position)
		return bad(scan, cut_short);
	enum tank_scan_result result = compare_checksum(scan, position, batch);
	if (result != TANK_SCAN_BATCH)
		return result;
	if (view(scan, position, batch->size, &whole))
		return TANK_SCAN_ERROR;
	batch->data = whole.data;
	return whole.len < batch->size ? bad(scan, cut_short) : TANK_SCAN_BATCH;
}

/* The checksum leaves the first offset uncovered, so it is checked against its surroundings. */
static enum tank_scan_result check_offsets(struct tank_scan *scan, const struct tank_batch *batch)
{
	static const char out_of_order[] = "the batch's offset is out of order";
	struct tank_place after = { scan->at.position + (int64_t)batch->size, batch->last + 1 };
	bool is_gapless = batch->flags & TANK_BATCH_GAPLESS;
	uint8_t header[TANK_HEADER_MAX];
	struct tank_batch next;

	if (batch->first == scan->at.offset)
		return TANK_SCAN_BATCH;
	if (batch->first < scan->at.offset || (is_gapless && scan->is_offset_exact) ||
	    (scan->at.position < scan->bound.position && after.offset > scan->bound.offset))
		return bad(scan, out_of_order);
	ssize_t got = tank_pread_full(scan->fd, header, sizeof header, after.position);
	if (got < 0)
		return TANK_SCAN_ERROR;
	if (scan->format->frame((struct tank_bytes){ header, (size_t)got }, after.offset, &next))
		return TANK_SCAN_BATCH;
	bool must_meet = is_gapless && next.flags & TANK_BATCH_GAPLESS;
	if (must_meet ? next.first != after.offset : next.first < after.offset)
		return bad(scan, out_of_order);
	return TANK_SCAN_BATCH;
}

enum tank_scan_result tank_scan_peek(struct tank_scan *scan, struct tank_batch *out)
{
	return frame_at(scan, scan->at, out);
}

enum tank_scan_result tank_scan_next(struct tank_scan *scan, struct tank_batch *out)
{
	enum tank_scan_result result = frame_at(scan, scan->at, out);

	if (result == TANK_SCAN_BATCH)
		result = load(scan, scan->at.position, out);
	if (result == TANK_SCAN_BATCH)
		result = check_offsets(scan, out);
	if (result != TANK_SCAN_BATCH) {
		scan->window.len = 0; /* a writer may yet finish or replace these bytes */
		return result;
	}
	scan->at = (struct tank_place){ scan->at.position + (int64_t)out->size, out->last + 1 };
	scan->is_offset_exact = true;
	scan->is_gapless = out->flags & TANK_BATCH_GAPLESS;
	return TANK_SCAN_BATCH;
}

enum tank_scan_result tank_scan_try(struct tank_scan *scan, int64_t position, int64_t offset,
				    struct tank_batch *out)
{
	enum tank_scan_result result = frame_at(scan, (struct tank_place){ position, offset }, out);

	if (result == TANK_SCAN_BATCH && out->last != offset)
		result = bad(scan, "the batch is not the one that the index names");
	if (result == TANK_SCAN_BATCH)
		result = load(scan, position, out);
	if (result == TANK_SCAN_BATCH) {
		scan->at = (struct tank_place){ position, out->first };
		scan->is_offset_exact = true;
	}
	return result;
}

/* Moves there if a valid batch that may follow the present place starts at `position`. */
static enum tank_scan_result try_candidate(struct tank_scan *scan, int64_t position,
					   int64_t file_size, int64_t *allowance)
{
	struct tank_batch batch;
	enum tank_scan_result result =
		frame_at(scan, (struct tank_place){ position, scan->at.offset }, &batch);

	if (result != TANK_SCAN_BATCH)
		return result;
	int64_t size = (int64_t)batch.size;
	if (batch.first < scan->at.offset || size > file_size - position || size > *allowance)
		return TANK_SCAN_BAD;
	*allowance -= size;
	result = compare_checksum(scan, position, &batch);
	if (result == TANK_SCAN_BATCH)
		scan->at = (struct tank_place){ position, batch.first };
	return result;
}

enum tank_scan_result tank_scan_resync(struct tank_scan *scan)
{
	const char *problem = scan->problem;
	int64_t start = scan->at.position, file_size = tank_file_size(scan->fd);
	int64_t allowance = RESYNC_ALLOWANCE;
	struct tank_batch damaged;
	enum tank_scan_result result = frame_at(scan, scan->at, &damaged);

	/* Its length is tried first: a record inside may itself hold bytes that look like a batch.
	 */
	if (result == TANK_SCAN_BATCH)
		result = try_candidate(scan, start + (int64_t)damaged.size, file_size, &allowance);
	for (int64_t at = start + 1; result != TANK_SCAN_BATCH && at < file_size; at++) {
		if (result == TANK_SCAN_ERROR)
			break;
		allowance += 8;
		result = try_candidate(scan, at, file_size, &allowance);
	}
	scan->problem = problem;
	if (result == TANK_SCAN_BATCH)
		return result;
	scan->window.len = 0;
	return result == TANK_SCAN_ERROR || file_size < 0 ? TANK_SCAN_ERROR : TANK_SCAN_END;
}

int tank_scan_rest_is_zero(struct tank_scan *scan)
{
	struct tank_bytes piece;
	int is_zero = 1;

	for (int64_t at = scan->at.position; is_zero; at += (int64_t)piece.len) {
		if (view(scan, at, MAX_LOOKAHEAD, &piece))
			return -1;
		if (!piece.len)
			break;
		is_zero = !piece.data[0] && memcmp(piece.data, piece.data + 1, piece.len - 1) == 0;
	}
	scan->window.len = 0;
	return is_zero;
}
