#include "libsymd/jit/jit.h"

#include "base/sort.h"
#include "libsymd/queries/space.h"

/* One allocation holds it, its lines and its strings. */
struct jit_entry {
	struct symd_jit_symbol symbol;
	const struct jit_record *record; /* NULL if it has no unwinding record */
	size_t range_count;              /* newer code can cut it in pieces */
	struct symd_jit_line lines[];
};

static void count_ranges(void *value, int change)
{
	struct jit_entry *entry = value;
	entry->range_count += (size_t)change;
	if (entry->range_count == 0)
		free(entry);
}

struct symd_jit *symd_jit_new(void)
{
	return calloc(1, sizeof(struct symd_jit));
}

void symd_jit_free(struct symd_jit *jit)
{
	if (!jit)
		return;
	range_map_clear(&jit->ranges, count_ranges);
	ARRAY_FOREACH(feed, &jit->feeds)
		jit_feed_free(*feed);
	free(jit->feeds.items);
	jit_records_clear(&jit->records);
	free(jit);
}

static size_t text_size(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static const char *put_text(char **to, const char *text)
{
	const char *copy = text ? *to : NULL;
	if (text)
		*to = stpcpy(*to, text) + 1;
	return copy;
}

/* Most lines are in the file of the line before. */
static bool repeats_file(const struct symd_jit_line *lines, size_t i)
{
	return i && lines[i].file && lines[i - 1].file &&
	       strcmp(lines[i].file, lines[i - 1].file) == 0;
}

static struct jit_entry *entry_new(const struct symd_jit_symbol *symbol,
				   const struct jit_record *record)
{
	const struct symd_jit_line *lines = symbol->lines;
	size_t size = sizeof(struct jit_entry) + symbol->line_count * sizeof(*lines) +
		      text_size(symbol->name) + text_size(symbol->origin);
	for (size_t i = 0; i < symbol->line_count; i++)
		size += repeats_file(lines, i) ? 0 : text_size(lines[i].file);
	struct jit_entry *entry = malloc(size);
	if (!entry)
		return NULL;

	char *strings = (char *)(entry->lines + symbol->line_count);
	*entry = (struct jit_entry){.symbol = *symbol, .record = record, .range_count = 1};
	entry->symbol.name = put_text(&strings, symbol->name);
	entry->symbol.origin = put_text(&strings, symbol->origin);
	entry->symbol.lines = entry->lines;
	for (size_t i = 0; i < symbol->line_count; i++) {
		entry->lines[i] = lines[i];
		entry->lines[i].file = repeats_file(lines, i) ? entry->lines[i - 1].file
							      : put_text(&strings, lines[i].file);
	}
	if (symbol->line_count < 2 || sort_by_key(entry->lines, symbol->line_count, sizeof(*lines)))
		return entry;
	free(entry);
	return NULL;
}

/* Takes `entry`, which may be NULL for want of memory. */
static int add_entry(struct symd_jit *jit, struct jit_entry *entry, struct symd_error *err)
{
	if (entry) {
		uint64_t start = entry->symbol.start;
		struct range range = {start, add_saturating(start, entry->symbol.size), entry};
		if (range.start < range.end && range_map_set(&jit->ranges, range, count_ranges))
			return 0;
		free(entry);
		if (range.start == range.end)
			return 0;
	}
	return fail_memory(err, "adding a dynamic symbol");
}

int jit_add_code(struct symd_jit *jit, const struct symd_jit_symbol *symbol,
		 const struct jit_record *record, struct symd_error *err)
{
	return add_entry(jit, entry_new(symbol, record), err);
}

int symd_jit_add(struct symd_jit *jit, const struct symd_jit_symbol *symbol, struct symd_error *err)
{
	if (!symbol->name)
		return fail(err, EINVAL, "a dynamic symbol has no name");
	return jit_add_code(jit, symbol, NULL, err);
}

int symd_jit_remove(struct symd_jit *jit, uint64_t start, uint64_t end, struct symd_error *err)
{
	if (!range_map_set(&jit->ranges, (struct range){start, end, NULL}, count_ranges))
		return fail_memory(err, "removing dynamic symbols");
	return 0;
}

/* Newer code that lies within the symbol stays where it is. */
static bool remove_pieces(struct symd_jit *jit, struct jit_entry *entry)
{
	uint64_t end = add_saturating(entry->symbol.start, entry->symbol.size);
	size_t left = entry->range_count;
	struct range piece = {.end = entry->symbol.start};
	while (left && range_map_next(&jit->ranges, piece.end, &piece) && piece.start < end)
		if (piece.value == entry) {
			left--;
			if (!range_map_set(&jit->ranges,
					   (struct range){piece.start, piece.end, NULL},
					   count_ranges))
				return false;
		}
	return true;
}

int symd_jit_move(struct symd_jit *jit, uint64_t from, uint64_t to, struct symd_error *err)
{
	struct jit_entry *old = range_map_find(&jit->ranges, from);
	if (!old || old->symbol.start != from)
		return fail(err, ENOENT, "no dynamic symbol starts at %#jx", (uintmax_t)from);

	AUTO_FREE struct jit_entry *moved = entry_new(&old->symbol, old->record);
	if (!moved || !remove_pieces(jit, old))
		return fail_memory(err, "moving a dynamic symbol");
	moved->symbol.start = to;
	return add_entry(jit, MOVE(moved), err);
}

const struct symd_jit_symbol *symd_jit_find(const struct symd_jit *jit, uint64_t runtime_addr)
{
	return range_map_find(&jit->ranges, runtime_addr);
}

const struct symd_jit_symbol *symd_jit_next(const struct symd_jit *jit, struct symd_range *range)
{
	struct range next;
	if (!range_map_next(&jit->ranges, range->end, &next))
		return NULL;
	*range = (struct symd_range){next.start, next.end};
	return next.value;
}

const struct symd_jit_line *symd_jit_line_at(const struct symd_jit_symbol *symbol,
					     uint64_t runtime_addr)
{
	size_t count = count_keys_up_to(symbol->lines, symbol->line_count, sizeof(*symbol->lines),
					runtime_addr - symbol->start);
	return count ? &symbol->lines[count - 1] : NULL;
}

bool jit_answer(const struct symd_jit *jit, uint64_t runtime_addr, uint32_t flags,
		struct symd_result *result, struct symd_answer *answer)
{
	runtime_addr -= (flags & SYMD_RETURN_ADDRESS) != 0;
	const struct symd_jit_symbol *symbol = symd_jit_find(jit, runtime_addr);
	if (!symbol)
		return true;

	struct symd_frame *frame = arena_calloc(&result->arena, 1, sizeof(*frame));
	if (!frame || !(frame->function = result_text(result, text_to_wire(symbol->name))))
		return false;
	*answer = (struct symd_answer){
		.frames = frame,
		.frame_count = 1,
		.status = SYMD_OK,
		.symbol_name = frame->function,
		.symbol_start = symbol->start,
		.symbol_size = symbol->size,
	};

	const struct symd_jit_line *line = symd_jit_line_at(symbol, runtime_addr);
	if (!line || !line->file)
		return true;
	frame->line = line->line;
	frame->column = line->column;
	return (frame->file = result_text(result, text_to_wire(line->file))) != NULL;
}

static const struct symd_rule *jit_rule(const struct symd_jit *jit, uint64_t runtime_addr)
{
	const struct jit_entry *entry = range_map_find(&jit->ranges, runtime_addr);
	if (!entry || !entry->record)
		return NULL;
	return jit_record_rule(entry->record, runtime_addr - entry->symbol.start);
}

static bool jit_has_rules(const struct symd_jit *jit)
{
	return jit->records.converted_count > 0;
}

void symd_space_set_jit(struct symd_space *space, const struct symd_jit *jit)
{
	static const struct jit_calls calls = {
		.answer = jit_answer, .rule = jit_rule, .has_rules = jit_has_rules};
	space->jit = jit;
	space->jit_calls = &calls;
}
