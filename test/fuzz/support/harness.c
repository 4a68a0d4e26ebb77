#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
int __wrap_usleep(useconds_t microseconds);
int __wrap_inotify_init1(int flags);
int __wrap_socket(int domain, int type, int protocol);

struct tank_err fuzz_err;
struct tank_dir fuzz_dir;

static struct tank_dir parent, seeds;
static char scratch[PATH_MAX];

/* The library pauses for other processes, of which there are none. */
int __wrap_usleep(useconds_t microseconds)
{
	(void)microseconds;
	return 0;
}

/* Closing one takes as long as a hundred runs. Without it the library polls. */
int __wrap_inotify_init1(int flags)
{
	(void)flags;
	errno = EMFILE;
	return -1;
}

/* No input may lead to the network. */
int __wrap_socket(int domain, int type, int protocol)
{
	(void)domain;
	(void)type;
	(void)protocol;
	fuzz_fail(__FILE__, __LINE__, "no socket is opened");
}

void fuzz_fail(const char *file, int line, const char *claim)
{
	fprintf(stderr, "%s:%d: not so: %s\nlast error: %s\n", file, line, claim, fuzz_err.msg);
	abort();
}

static void put_in(const struct tank_dir *dir, const char *path, struct tank_bytes contents)
{
	int fd = openat(dir->fd, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);

	MUST(fd);
	REQUIRE(tank_pwrite_full(fd, contents.data, contents.len, 0) == contents.len);
	close(fd);
}

void fuzz_put(const char *path, struct tank_bytes contents)
{
	put_in(&fuzz_dir, path, contents);
}

struct fuzz_path fuzz_path(const char *name)
{
	struct fuzz_path path;

	snprintf(path.text, sizeof path.text, "%s/%s", fuzz_dir.path, name);
	return path;
}

void fuzz_seed(struct tank_bytes input)
{
	static int count;
	char name[16];

	snprintf(name, sizeof name, "%03d", count++);
	put_in(&seeds, name, input);
}

void fuzz_seed_texts(const char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fuzz_seed(tank_bytes_of(texts[i]));
}

static void remove_scratch(void)
{
	tank_dir_remove(&parent, strrchr(scratch, '/') + 1, &fuzz_err);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	const char *tmp = getenv("TMPDIR");

	MUST(tank_dir_open(NULL, tmp && *tmp ? tmp : "/tmp", &parent, &fuzz_err));
	snprintf(scratch, sizeof scratch, "%s/tank-fuzz.XXXXXX", parent.path);
	REQUIRE(mkdtemp(scratch) && atexit(remove_scratch) == 0);
	MUST(tank_dir_open(NULL, scratch, &fuzz_dir, &fuzz_err));
	/* A zone with summer time that needs no file. */
	MUST(setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1));
	if (*argc == 3 && strcmp((*argv)[1], "--sow") == 0) {
		MUST(tank_dir_open(NULL, (*argv)[2], &seeds, &fuzz_err));
		fuzz_sow();
		exit(0);
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	*fuzz_err.msg = 0;
	fuzz_one((struct tank_bytes){ data, len });
	return 0;
}

struct tank_bytes fuzz_take(struct tank_bytes *input, size_t len)
{
	struct tank_bytes taken = { input->data, TANK_MIN(len, input->len) };

	*input = (struct tank_bytes){ input->data + taken.len, input->len - taken.len };
	return taken;
}

uint8_t fuzz_take_byte(struct tank_bytes *input)
{
	return input->len ? *fuzz_take(input, 1).data : 0;
}

int64_t fuzz_take_int(struct tank_bytes *input)
{
	uint64_t value = 0;

	for (size_t i = 0; i < sizeof value; i++)
		value = value << 8 | fuzz_take_byte(input);
	return (int64_t)value;
}

struct tank_bytes fuzz_take_part(struct tank_bytes *input)
{
	const uint8_t *cut = memmem(input->data, input->len, FUZZ_CUT, strlen(FUZZ_CUT));
	struct tank_bytes part = fuzz_take(input, cut ? (size_t)(cut - input->data) : input->len);

	fuzz_take(input, strlen(FUZZ_CUT));
	return part;
}

uint8_t *fuzz_copy(struct tank_bytes bytes)
{
	uint8_t *copy = malloc(TANK_MAX(bytes.len, 1));

	REQUIRE(copy);
	return memcpy(copy, bytes.data, bytes.len);
}

char *fuzz_string(struct tank_bytes bytes)
{
	char *text = strndup((const char *)bytes.data, bytes.len);

	REQUIRE(text);
	return text;
}

bool fuzz_is_same_record(const struct tank_record *a, const struct tank_record *b)
{
	return a->timestamp == b->timestamp && tank_bytes_equal(a->key, b->key) &&
	       tank_bytes_equal(a->value, b->value) && a->headers.len == b->headers.len &&
	       (!a->headers.len || tank_bytes_equal(a->headers, b->headers));
}
