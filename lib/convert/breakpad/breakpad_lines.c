/* The symbols, lines and inlined calls of a symbol file. */
#include "convert/breakpad/breakpad.h"
#include "convert/breakpad/records.h"
#include "convert/builders/parallel.h"

#define MAX_INLINE_DEPTH 256

uint32_t breakpad_symbols_inputs(struct module_files *files)
{
	return files_breakpad(files) && !files_symtab(files) ? INPUT_BREAKPAD_SYMBOLS : 0;
}

bool breakpad_symbols_add(const struct convert_job *job, struct symbol_list *list)
{
	if (!breakpad_symbols_inputs(job->files) ||
	    inputs_cover(job->kept_inputs, INPUT_BREAKPAD_SYMBOLS))
		return true;
	struct record_reader reader =
		record_reader_start(files_breakpad(job->files), files_best(job->files));
	AUTO_FREE span_array frames = {0};
	bool ok = record_list(&reader, list, &frames);
	record_note_damage(&reader, SOURCE_MAIN, job->writer);
	return ok;
}

/* ---- Lines ---- */

/* A line record, or one range of an INLINE, whose position is that of its call. */
struct line_range {
	uint64_t start;
	uint64_t end;
	struct source_position position;
	uint32_t depth;
	uint32_t function;
	uint32_t scope;  /* 0 until it is needed... */
	uint32_t parent; /* ...under this one */
};

typedef ARRAY(struct line_range) line_range_array;

/* The FILE and INLINE_ORIGIN records, which may come after those that use them. */
struct sym_names {
	struct int_map positions; /* from a name_key() to a position in `texts` + 1 */
	ARRAY(struct bytes) texts;
};

static void sym_names_clear(struct sym_names *names)
{
	int_map_clear(&names->positions);
	free(names->texts.items);
}

static uint64_t name_key(enum record_kind kind, uint32_t number)
{
	return (uint64_t)kind << 32 | number;
}

static bool read_names(struct record_reader *reader, struct sym_names *names)
{
	const uint32_t kinds = RECORD_BIT(RECORD_FILE) | RECORD_BIT(RECORD_ORIGIN);
	for (struct record record; record_next(reader, kinds, &record);) {
		uint64_t *position =
			int_map_at(&names->positions, name_key(record.kind, record.number));
		if (!position || !array_push(&names->texts, record.rest))
			return false;
		*position = names->texts.count;
	}
	return true;
}

/* One thread's work on its share of the file. */
struct sym_lines {
	struct record_reader reader;
	const struct sym_names *names;
	struct line_builder *builder;
	uint32_t *numbers; /* the builder's for each of the names; 0 until it is used */
	/* Of the function at hand. */
	struct record function;
	line_range_array lines;
	line_range_array calls;
};

static void sym_lines_clear(struct sym_lines *s)
{
	free(s->numbers);
	free(s->lines.items);
	free(s->calls.items);
}

static uint32_t add_function(struct line_builder *builder, struct bytes name)
{
	struct source_function function = {0};
	if (record_is_name(name))
		function.name =
			intern_string(&builder->strings, (const char *)name.data, name.size);
	return line_builder_function(builder, &function);
}

/* The builder's path for a FILE, or its function for an origin; or 0. */
static uint32_t use_name(struct sym_lines *s, enum record_kind kind, uint32_t number)
{
	uint64_t position = int_map_get(&s->names->positions, name_key(kind, number));
	if (!position)
		return 0;
	struct bytes text = s->names->texts.items[position - 1];
	uint32_t *known = &s->numbers[position - 1];
	if (!*known && kind == RECORD_FILE)
		*known = intern_string(&s->builder->paths, (const char *)text.data, text.size);
	else if (!*known)
		*known = add_function(s->builder, text);
	return *known;
}

static bool has_names(const struct sym_names *names, const struct record *record)
{
	return int_map_get(&names->positions, name_key(RECORD_FILE, record->file)) &&
	       (record->kind == RECORD_LINE ||
		int_map_get(&names->positions, name_key(RECORD_ORIGIN, record->number)));
}

static void add_range(struct sym_lines *s, const struct record *record, line_range_array *ranges)
{
	struct line_range range = {
		.start = record->start,
		.end = record->end,
		.position = {.path = use_name(s, RECORD_FILE, record->file), .line = record->line},
		.depth = record->depth,
		.function = record->kind == RECORD_INLINE
				    ? use_name(s, RECORD_ORIGIN, record->number)
				    : 0,
	};
	s->builder->failed |= range.start < range.end && !array_push(ranges, range);
}

static void add_call(struct sym_lines *s, struct record *record)
{
	size_t count_before = s->calls.count;
	bool is_sound = record->depth < MAX_INLINE_DEPTH;
	while (is_sound && record->rest.size) {
		is_sound = record_take_range(&s->reader, &record->rest, record);
		add_range(s, record, &s->calls);
	}
	if (!is_sound) {
		s->calls.count = count_before;
		record_reject(&s->reader);
	}
}

/* The ranges that have begun by some address. Writers differ in how they order INLINE records, so
 * only addresses tell which call lies in which. */
struct line_sweep {
	size_t next_line;
	size_t next_call;
	struct line_range *calls[MAX_INLINE_DEPTH];
	uint64_t change; /* the next address at which the row may differ */
};

static uint32_t scope_at(struct sym_lines *s, struct line_sweep *sweep, uint32_t scope, uint64_t at)
{
	for (; sweep->next_call < s->calls.count; sweep->next_call++) {
		struct line_range *call = &s->calls.items[sweep->next_call];
		if (call->start > at) {
			sweep->change = MIN(sweep->change, call->start);
			break;
		}
		sweep->calls[call->depth] = call;
	}
	for (size_t depth = 0; depth < MAX_INLINE_DEPTH; depth++) {
		struct line_range *call = sweep->calls[depth];
		if (!call || call->end <= at)
			break;
		if (call->parent != scope)
			call->scope = line_builder_scope(s->builder, call->function, scope,
							 &call->position);
		call->parent = scope;
		scope = call->scope;
		sweep->change = MIN(sweep->change, call->end);
	}
	return scope;
}

static struct source_position position_at(const struct sym_lines *s, struct line_sweep *sweep,
					  uint64_t at)
{
	const struct line_range *lines = s->lines.items;
	while (sweep->next_line < s->lines.count && lines[sweep->next_line].start <= at)
		sweep->next_line++;
	if (sweep->next_line < s->lines.count)
		sweep->change = MIN(sweep->change, lines[sweep->next_line].start);
	if (!sweep->next_line || lines[sweep->next_line - 1].end <= at)
		return (struct source_position){0};
	sweep->change = MIN(sweep->change, lines[sweep->next_line - 1].end);
	return lines[sweep->next_line - 1].position;
}

static void add_piece(struct sym_lines *s)
{
	struct line_builder *builder = s->builder;
	const struct record *function = &s->function;
	builder->failed |=
		!sort_by_key(s->lines.items, s->lines.count, sizeof(struct line_range)) ||
		!sort_by_key(s->calls.items, s->calls.count, sizeof(struct line_range));
	uint32_t physical =
		line_builder_scope(builder, add_function(builder, function->rest), 0, NULL);
	uint64_t offset = (uint64_t)(function->rest.data - s->reader.file.data);
	/* dump_syms gives each alias a FUNC, but only one of them the lines. */
	uint64_t rank = (uint64_t)(s->lines.count > 0) << 63 | offset;
	line_builder_piece(builder, function->start, function->end, rank);

	struct line_sweep sweep = {0};
	for (uint64_t at = function->start; at < function->end; at = sweep.change) {
		sweep.change = function->end;
		uint32_t scope = scope_at(s, &sweep, physical, at);
		struct source_position position = position_at(s, &sweep, at);
		line_builder_row(builder, at, scope, &position);
	}
}

static void end_function(struct sym_lines *s)
{
	if (s->function.start < s->function.end)
		add_piece(s);
	s->lines.count = s->calls.count = 0;
}

static void add_functions(struct sym_lines *s)
{
	const uint32_t kinds =
		RECORD_BIT(RECORD_FUNC) | RECORD_BIT(RECORD_INLINE) | RECORD_BIT(RECORD_LINE);
	for (struct record record;
	     !s->builder->failed && record_next(&s->reader, kinds, &record);) {
		/* What it says of addresses still holds. */
		if (record.kind != RECORD_FUNC && !has_names(s->names, &record))
			record_reject(&s->reader);
		if (record.kind == RECORD_LINE) {
			add_range(s, &record, &s->lines);
		} else if (record.kind == RECORD_INLINE) {
			add_call(s, &record);
		} else {
			end_function(s);
			s->function = record;
		}
	}
	end_function(s);
}

/* ---- Sharing the file among threads ---- */

#define MAX_SHARES 256

struct sym_shares {
	const struct sym_names *names;
	struct line_builder *builders;
	struct task_queue queue;
	struct record_reader readers[MAX_SHARES];
};

static void add_shares(void *context, unsigned thread)
{
	struct sym_shares *shares = context;
	SCOPED(sym_lines) s = {
		.names = shares->names,
		.builder = &shares->builders[thread],
		.numbers = calloc(shares->names->texts.count + 1, sizeof(uint32_t)),
	};
	s.builder->failed |= !s.numbers;
	for (size_t i; task_queue_take(&shares->queue, &i);) {
		s.reader = shares->readers[i];
		s.function = (struct record){0};
		add_functions(&s);
		shares->readers[i] = s.reader;
	}
}

int breakpad_lines_add(const struct convert_job *job, struct line_builder *builders,
		       unsigned builder_count, struct symd_error *err)
{
	const struct image *image = files_breakpad(job->files);
	if (!image)
		return 0;
	job->writer->header.inputs |= INPUT_BREAKPAD_LINES;
	job->writer->origin.grades[SOURCE_MAIN].substance = image->file.size;

	struct record_reader reader = record_reader_start(image, files_best(job->files));
	SCOPED(sym_names) names = {0};
	if (!read_names(&reader, &names))
		return fail_memory(err, "reading a symbol file");

	struct sym_shares shares = {.names = &names, .builders = builders};
	shares.queue.count = record_reader_split(&reader, shares.readers, MAX_SHARES);
	run_in_parallel(builder_count, add_shares, &shares);
	for (size_t i = 0; i < shares.queue.count; i++)
		record_add_damage(&reader, &shares.readers[i]);
	record_note_damage(&reader, SOURCE_MAIN, job->writer);
	return 0;
}
