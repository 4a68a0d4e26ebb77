#include "snapshot.h"

#include <errno.h>

struct entry {
	char *path;
	bool is_dir;
	struct tank_buf contents;
};

static TANK_ARRAY(struct entry) entries;

static const struct entry *find(const char *path)
{
	for (size_t i = 0; i < entries.count; i++)
		if (strcmp(entries.items[i].path, path) == 0)
			return &entries.items[i];
	return NULL;
}

static char *join(const char *parent, const char *name)
{
	struct tank_buf path = { 0 };

	tank_buf_printf(&path, "%s%s%s", parent, *parent ? "/" : "", name);
	REQUIRE(tank_buf_string(&path));
	return (char *)path.data;
}

static void visit(const char *path, tank_dir_visitor *visitor)
{
	struct tank_dir dir;

	MUST(tank_dir_open(&fuzz_dir, *path ? path : ".", &dir, &fuzz_err));
	MUST(tank_dir_list(&dir, visitor, (void *)path, &fuzz_err));
	tank_dir_close(&dir);
}

static int remember(void *parent, const char *name, struct tank_err *err)
{
	struct entry *entry = tank_array_add(&entries);
	struct stat st;

	REQUIRE(entry);
	entry->path = join(parent, name);
	MUST(fstatat(fuzz_dir.fd, entry->path, &st, 0));
	entry->is_dir = S_ISDIR(st.st_mode);
	if (!entry->is_dir)
		return tank_file_read(&fuzz_dir, entry->path, TANK_MIB, &entry->contents, err);
	visit(entry->path, remember);
	return 0;
}

static int clear(void *parent, const char *name, struct tank_err *err)
{
	char *path = join(parent, name);
	const struct entry *entry = find(path);

	if (entry && entry->is_dir)
		visit(path, clear);
	else
		MUST(tank_dir_remove(&fuzz_dir, path, err));
	free(path);
	return 0;
}

void fuzz_reset(void (*prepare)(void))
{
	if (!entries.count) {
		prepare();
		visit("", remember);
	}
	visit("", clear);
	for (size_t i = 0; i < entries.count; i++) {
		const struct entry *entry = &entries.items[i];

		if (entry->is_dir)
			REQUIRE(mkdirat(fuzz_dir.fd, entry->path, 0777) == 0 || errno == EEXIST);
		else
			fuzz_put(entry->path, tank_buf_bytes(&entry->contents));
	}
}

struct tank_bytes fuzz_original(const char *path)
{
	const struct entry *entry = find(path);

	REQUIRE(entry);
	return tank_buf_bytes(&entry->contents);
}
