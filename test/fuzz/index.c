/*
 * Indexes, beside a segment that is sound: a wrong one may cost time and change no result. The
 * input is flags, where to seek, the offset index and the time index.
 */
#include "support/snapshot.h"
#include "support/topic.h"

#define RECORDS 24

enum {
	IS_TANK = 1,
	BY_TIME = 2,
	REPAIRS = 4,
	ALL_FLAGS = 7,
};

static const struct {
	const char *topic, *config;
	int64_t first;
	const char *indexes[TANK_INDEX_KINDS];
} logs[] = {
	{ "k",
	  "log.index.interval.bytes=100",
	  0,
	  { "k/0/00000000000000000000.index", "k/0/00000000000000000000.timeindex" } },
	{ "t", "log.index.interval.bytes=30\nlog.format=tank", 1, { "t/0/1.index" } },
};

static void prepare(void)
{
	for (size_t i = 0; i < TANK_COUNT(logs); i++) {
		fuzz_make_topic(logs[i].topic, logs[i].config);
		for (int number = 0; number < RECORDS; number++)
			MUST(fuzz_append(logs[i].topic, number));
	}
}

void fuzz_sow(void)
{
	fuzz_reset(prepare);
	for (int flags = 0; flags <= ALL_FLAGS; flags++) {
		const char *const *paths = logs[flags & IS_TANK].indexes;
		struct tank_buf seed = { 0 };

		tank_buf_add(&seed, (uint8_t[]){ (uint8_t)flags, 17 }, 2);
		for (int kind = 0; kind < TANK_INDEX_KINDS && paths[kind]; kind++) {
			struct tank_bytes index = fuzz_original(paths[kind]);

			tank_buf_add(&seed, index.data, index.len);
			tank_buf_add_text(&seed, FUZZ_CUT);
		}
		fuzz_seed(tank_buf_bytes(&seed));
		tank_buf_free(&seed);
	}
}

/* Whether a seek gives just the records from that number on. */
static bool finds(const struct tank_topic *topic, int64_t first, int64_t number, bool by_time)
{
	struct tank_filter filter = TANK_NO_FILTER;

	if (by_time) {
		number -= number % 2; /* two in a row share a time */
		filter.since = fuzz_sample_record(number).timestamp;
	}
	struct fuzz_reading got = fuzz_read(topic, by_time ? -1 : first + number, filter);
	return !got.failures && got.first == first + number && got.records == RECORDS - number &&
	       got.last_timestamp == fuzz_sample_record(RECORDS - 1).timestamp;
}

void fuzz_one(struct tank_bytes input)
{
	uint8_t flags = fuzz_take_byte(&input), number = fuzz_take_byte(&input) % RECORDS;
	const char *const *paths = logs[flags & IS_TANK].indexes;
	int64_t first = logs[flags & IS_TANK].first;
	static bool is_ready;
	struct tank_topic topic;

	if (!is_ready)
		fuzz_reset(prepare);
	is_ready = !(flags & REPAIRS);
	for (int kind = 0; kind < TANK_INDEX_KINDS && paths[kind]; kind++)
		fuzz_put(paths[kind], fuzz_take_part(&input));
	MUST(tank_topic_open(&fuzz_dir, logs[flags & IS_TANK].topic, &topic, &fuzz_err));
	/* TANK's bundles do not state offsets, so only a check sees two entries that lie alike. */
	REQUIRE(finds(&topic, first, number, flags & BY_TIME) ||
		(flags & IS_TANK && fuzz_check(&topic, false) > 0));
	if (flags & REPAIRS) {
		MUST(fuzz_check(&topic, true));
		REQUIRE(fuzz_check(&topic, false) == 0);
		REQUIRE(finds(&topic, first, number, flags & BY_TIME));
	}
	tank_topic_close(&topic);
}
