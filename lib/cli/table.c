#include "cli/table.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "cli/progress.h"
#include "text/escape.h"

#define COLUMNS_MAX 24
#define INTS_SHOWN 4

_Noreturn static void die_of_memory(void)
{
	struct tank_err err;

	tank_fail_memory(&err);
	tank_cli_die(&err);
}

static bool is_end(const struct tank_column *column)
{
	return !column->heading && !column->member;
}

static void print_json_row(struct tank_table *table)
{
	char *line = cJSON_PrintUnformatted(table->row);

	if (!line)
		die_of_memory();
	tank_progress_clear();
	puts(line);
	cJSON_free(line);
	cJSON_Delete(table->row);
	table->row = NULL;
}

/* `json` is raw text, or NULL when the cell is the string `shown`. */
static void add_cell(struct tank_table *table, const char *shown, const char *json)
{
	const struct tank_column *column = &table->columns[table->column++];

	if (table->is_json && column->member) {
		table->row = table->row ? table->row : cJSON_CreateObject();
		if (!(json ? cJSON_AddRawToObject(table->row, column->member, json) :
			     cJSON_AddStringToObject(table->row, column->member, shown)))
			die_of_memory();
	} else if (!table->is_json && column->heading) {
		tank_escape_for_terminal(&table->cells, tank_bytes_of(shown));
		tank_buf_add_byte(&table->cells, 0);
	}
	if (!is_end(column + 1))
		return;
	table->column = 0;
	if (table->is_json)
		print_json_row(table);
}

/* cJSON's own numbers are doubles, which would round a large offset. */
static void add_number(struct tank_table *table, const char *shown, int64_t value)
{
	char digits[24];

	snprintf(digits, sizeof digits, "%" PRId64, value);
	add_cell(table, shown ? shown : digits, digits);
}

void tank_table_ints(struct tank_table *table, const int64_t *values, size_t count)
{
	struct tank_buf shown = { 0 }, json = { 0 };

	tank_buf_add_byte(&json, '[');
	for (size_t i = 0; i < count; i++) {
		tank_buf_printf(&json, "%s%" PRId64, i ? "," : "", values[i]);
		if (i < INTS_SHOWN)
			tank_buf_printf(&shown, "%s%" PRId64, i ? "," : "", values[i]);
	}
	tank_buf_add_byte(&json, ']');
	tank_buf_add_text(&shown, count > INTS_SHOWN ? ",..." : count ? "" : "-");
	if (!tank_buf_string(&shown) || !tank_buf_string(&json))
		die_of_memory();
	add_cell(table, (const char *)shown.data, (const char *)json.data);
	tank_buf_free(&shown);
	tank_buf_free(&json);
}

void tank_table_none(struct tank_table *table)
{
	add_cell(table, "-", "null");
}

void tank_table_text(struct tank_table *table, const char *text)
{
	if (text)
		add_cell(table, text, NULL);
	else
		tank_table_none(table);
}

void tank_table_list(struct tank_table *table, const char *const *items, size_t count)
{
	cJSON *array = count ? cJSON_CreateStringArray(items, (int)count) : cJSON_CreateArray();
	char *json = cJSON_PrintUnformatted(array);
	struct tank_buf shown = { 0 };

	for (size_t i = 0; i < count; i++)
		tank_buf_printf(&shown, "%s%s", i ? ", " : "", items[i]);
	if (!json || !tank_buf_string(&shown))
		die_of_memory();
	add_cell(table, count ? (const char *)shown.data : "-", json);
	tank_buf_free(&shown);
	cJSON_free(json);
	cJSON_Delete(array);
}

void tank_table_int(struct tank_table *table, int64_t value)
{
	add_number(table, NULL, value);
}

void tank_table_bool(struct tank_table *table, bool value)
{
	add_cell(table, value ? "yes" : "no", value ? "true" : "false");
}

void tank_table_size(struct tank_table *table, int64_t bytes)
{
	add_number(table, tank_label_size(bytes).text, bytes);
}

void tank_table_time(struct tank_table *table, int64_t ms)
{
	if (ms)
		add_number(table, tank_label_local_time(ms).text, ms);
	else
		tank_table_none(table);
}

void tank_table_duration(struct tank_table *table, int64_t ms)
{
	add_number(table, tank_label_duration(ms).text, ms);
}

/* In characters, which is near enough to columns for names. */
static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

struct layout {
	const struct tank_column *columns[COLUMNS_MAX];
	int widths[COLUMNS_MAX];
	size_t count;
};

static void print_cell(const struct layout *layout, size_t column, const char *text)
{
	int padding = layout->widths[column] - width_of(text);
	bool is_last = column + 1 == layout->count;

	if (layout->columns[column]->is_right_aligned)
		printf("%*s%s", padding, "", text);
	else
		printf("%s%*s", text, is_last ? 0 : padding, "");
	fputs(is_last ? "\n" : "  ", stdout);
}

void tank_table_finish(struct tank_table *table)
{
	const char *cells = (const char *)table->cells.data;
	struct layout layout = { 0 };
	size_t len = table->cells.len;

	if (table->cells.failed)
		die_of_memory();
	for (const struct tank_column *column = table->columns; len && !is_end(column); column++)
		if (column->heading && layout.count < COLUMNS_MAX) {
			layout.columns[layout.count] = column;
			layout.widths[layout.count++] = width_of(column->heading);
		}
	for (size_t at = 0, i = 0; layout.count && at < len; at += strlen(cells + at) + 1, i++) {
		int width = width_of(cells + at), *widest = &layout.widths[i % layout.count];

		*widest = TANK_MAX(*widest, width);
	}
	tank_progress_clear();
	for (size_t i = 0; i < layout.count; i++)
		print_cell(&layout, i, layout.columns[i]->heading);
	for (size_t at = 0, i = 0; layout.count && at < len; at += strlen(cells + at) + 1, i++)
		print_cell(&layout, i % layout.count, cells + at);
	tank_buf_free(&table->cells);
}
