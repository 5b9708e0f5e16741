#include "convert/dwarf/placer.h"

#include "base/text.h"
#include "convert/dwarf/ranges.h"

/* A rank is the evidence, above a count that falls with each unit and each piece of it. */
#define EVIDENCE_SHIFT 60
#define UNIT_SHIFT 32

void placer_clear(struct placer *placer)
{
	line_table_clear(&placer->lines);
	int_map_clear(&placer->functions);
	int_map_clear(&placer->placed);
	free(placer->ranges.items);
	free(placer->instances.items);
	free(placer->spans.items);
	free(placer->innermost.items);
}

static enum symd_compiler compiler_of(const struct unit *unit)
{
	const char *producer = unit ? unit_text(unit, &unit->root, AT_PRODUCER) : NULL;
	if (!producer)
		return SYMD_COMPILER_UNKNOWN;
	if (starts_with(producer, "GNU "))
		return SYMD_COMPILER_GCC;
	if (starts_with(producer, "Go "))
		return SYMD_COMPILER_GO;
	return strstr(producer, "clang") || strstr(producer, "LLVM") ? SYMD_COMPILER_LLVM
								     : SYMD_COMPILER_UNKNOWN;
}

static const struct symbol *symbol_at(const struct code_map *code, uint64_t elf_addr)
{
	const struct span *span = spans_find(&code->symbols.spans, elf_addr);
	return span ? &code->symbols.symbols.items[span->value] : NULL;
}

/* Firmware and objects have code at address 0, where linkers also put what they dropped. A sequence
 * from there cannot be live if it ends in the middle of a symbol. */
static void doubt_sequences_at_zero(struct placer *placer)
{
	ARRAY_FOREACH(sequence, &placer->lines.sequences) {
		if (sequence->start != 0)
			break;
		const struct symbol *symbol = symbol_at(placer->code, sequence->end);
		if (symbol && symbol->start < sequence->end &&
		    !(symbol->flags & SYMBOL_IS_SIZELESS))
			sequence->is_live = false;
	}
}

void placer_begin_unit(struct placer *placer, struct unit *unit, size_t unit_index)
{
	doubt_sequences_at_zero(placer);
	placer->unit = unit;
	placer->compiler = compiler_of(unit);
	placer->next_rank =
		((uint64_t)1 << EVIDENCE_SHIFT) - 1 - ((uint64_t)unit_index << UNIT_SHIFT);
	int_map_clear(&placer->functions);
	int_map_clear(&placer->placed);
}

static void begin_piece(struct placer *placer, uint64_t start, uint64_t end, enum evidence evidence)
{
	draft_piece(placer->draft, start, end,
		    (uint64_t)evidence << EVIDENCE_SHIFT | placer->next_rank--);
}

static void add_row(struct placer *placer, uint64_t start, uint32_t scope,
		    const struct line_row *row)
{
	struct source_position position = {0};
	if (row)
		position =
			(struct source_position){unit_path(placer->unit, row->file, placer->draft),
						 row->line, row->column, row->discriminator};
	draft_row(placer->draft, start, scope, &position);
}

/* How unlikely it is that the function's code at `elf_addr` is described by `sequence`. Its own
 * sequence has a row there, on or just after the line of its declaration. */
static uint64_t misfit(struct placer *placer, const struct sequence *sequence, uint64_t elf_addr)
{
	const struct line_row *row = sequence_find(&placer->lines, sequence, elf_addr);
	const struct source_function *function = &placer->function;
	uint64_t misfit = row->start != elf_addr;
	misfit = 2 * misfit +
		 (unit_path(placer->unit, row->first_file, placer->draft) != function->path);
	misfit = (misfit << 32) + (uint32_t)(row->first_line - function->line);
	return 2 * misfit + !sequence->is_live;
}

/* The sequence that best describes the function at `elf_addr`, or NULL. `ret_next` gets the start
 * of the first sequence after that address. */
static struct sequence *choose_sequence(struct placer *placer, uint64_t elf_addr, bool or_dead,
					uint64_t *ret_next)
{
	struct sequence *sequences = placer->lines.sequences.items;
	size_t count = placer->lines.sequences.count;
	size_t i = count_keys_up_to(sequences, count, sizeof(*sequences), elf_addr);
	*ret_next = i < count ? sequences[i].start : UINT64_MAX;

	struct sequence *best = NULL;
	for (; i > 0 && sequences[i - 1].reach > elf_addr; i--) {
		struct sequence *next = &sequences[i - 1];
		if (next->end > elf_addr && (next->is_live || or_dead) &&
		    (!best || misfit(placer, next, elf_addr) <= misfit(placer, best, elf_addr)))
			best = next;
	}
	return best;
}

/* Whether the symbols show that something else lies where a function claims to. */
static bool is_contradicted(const struct code_map *code, const struct span *range)
{
	const struct symbol *symbol = symbol_at(code, range->start);
	if (!symbol)
		return range->start == 0 && code->has_all_symbols;
	return symbol->start != range->start || symbol->size != range->end - range->start;
}

/* bfd and lld put a function that they dropped at 0 or at a tombstone. gold leaves it at its offset
 * in the dropped section, perhaps on top of live code; but its sequence still starts at 0. Where
 * there is code at 0, only the symbols can tell, and the function takes its sequence with it. */
static bool was_dropped(struct placer *placer, const struct span *range)
{
	uint64_t next;
	if (placer->evidence > EVIDENCE_DWARF)
		return false;
	struct sequence *sequence = choose_sequence(placer, range->start, true, &next);
	if (!sequence || !sequence->is_live)
		return sequence != NULL;
	if (sequence->start != 0 || !is_contradicted(placer->code, range))
		return false;

	sequence->is_live = range->start != 0 || range->end != sequence->end;
	return true;
}

/* False for a function that was dropped, or that an earlier one of its unit would hide. gold keeps
 * the entries of thousands of folded functions, and each would weigh the sequences of all. */
static bool takes_its_place(struct placer *placer)
{
	const struct span *range = &placer->ranges.items[0];
	uint64_t *placed = int_map_at(&placer->placed, range->start + 1);
	uint64_t size = range->end - range->start;
	placer->draft->failed |= !placed;
	if (!placed ||
	    (placer->ranges.count == 1 && *placed / EVIDENCE_COUNT == size &&
	     *placed % EVIDENCE_COUNT >= placer->evidence) ||
	    was_dropped(placer, range))
		return false;
	*placed = size * EVIDENCE_COUNT + placer->evidence;
	return true;
}

int placer_begin_function(struct placer *placer, Dwarf_Die *die, const struct entry *entry,
			  struct symd_error *err)
{
	placer->ranges.count = 0;
	int r = ranges_read(placer->unit, entry, 0, &placer->ranges, err);
	if (r < 0 || placer->ranges.count == 0)
		return r;
	uint64_t entry_addr = placer->ranges.items[0].start;
	if (!spans_find(&placer->code->sections, entry_addr))
		return 0;

	struct declaration declaration;
	r = origins_describe(placer->origins, placer->unit, *die, &declaration, err);
	if (r < 0)
		return r;
	struct bytes name =
		name_function(&declaration, &placer->code->symbols, entry_addr, &placer->evidence);
	placer->function = (struct source_function){
		.name = intern_string(&placer->draft->strings, (const char *)name.data, name.size),
		.path = declaration.path,
		.line = declaration.line,
		.compiler = placer->compiler,
		.problem = placer->problem,
	};
	if (!takes_its_place(placer))
		return 0;

	uint32_t function = draft_function(placer->draft, &placer->function);
	struct instance whole = {.scope = draft_scope(placer->draft, function, 0, NULL)};
	placer->instances.count = 0;
	placer->spans.count = 0;
	if (!whole.scope || !array_push(&placer->instances, whole) ||
	    !array_push(&placer->spans, (struct span){.end = UINT64_MAX}))
		return fail_memory(err, "reading a function");
	return 1;
}

int placer_add_call(struct placer *placer, Dwarf_Die *die, struct entry *entry, uint32_t parent,
		    struct symd_error *err)
{
	const struct unit *unit = placer->unit;
	struct instance instance = {
		.origin = *die,
		.parent = parent,
		.call = {entry_has(entry, AT_CALL_FILE)
				 ? (uint32_t)unit_number(unit, entry, AT_CALL_FILE)
				 : UINT32_MAX,
			 (uint32_t)unit_number(unit, entry, AT_CALL_LINE),
			 (uint32_t)unit_number(unit, entry, AT_CALL_COLUMN),
			 (uint32_t)unit_number(unit, entry, AT_DISCRIMINATOR)},
	};
	int r = ranges_read(unit, entry, placer->instances.count, &placer->spans, err);
	if (r >= 0 && entry_has(entry, AT_ORIGIN))
		r = origins_follow(placer->origins, unit, entry, AT_ORIGIN, &instance.origin, err);
	if (r < 0)
		return r;
	if (placer->instances.count >= INT32_MAX || !array_push(&placer->instances, instance))
		return fail_memory(err, "reading a function");
	return (int)placer->instances.count - 1;
}

static int find_function(struct placer *placer, Dwarf_Die *origin, uint32_t *ret,
			 struct symd_error *err)
{
	uint64_t *known = int_map_at(&placer->functions, (uintptr_t)origin->addr + 1);
	if (!known)
		return fail_memory(err, "reading a function");

	if (!*known) {
		struct declaration declaration;
		int r = origins_describe(placer->origins, placer->unit, *origin, &declaration, err);
		if (r < 0)
			return r;
		struct source_function function = {
			.name = draft_string(placer->draft, declaration_name(&declaration)),
			.path = declaration.path,
			.line = declaration.line,
			.compiler = placer->compiler,
		};
		*known = (uint64_t)draft_function(placer->draft, &function) + 1;
	}
	*ret = (uint32_t)(*known - 1);
	return 0;
}

/* Many instances cover no code of their own or their children's, and are never looked into. */
static int need_scope(struct placer *placer, struct instance *instance, struct symd_error *err)
{
	if (instance->scope)
		return 0;

	uint32_t function = 0;
	struct instance *parent = &placer->instances.items[instance->parent];
	int r = need_scope(placer, parent, err);
	if (r >= 0)
		r = find_function(placer, &instance->origin, &function, err);
	if (r < 0)
		return r;

	instance->call.path = unit_path(placer->unit, instance->call.path, placer->draft);
	instance->scope = draft_scope(placer->draft, function, parent->scope, &instance->call);
	return instance->scope ? 0 : fail_memory(err, "reading a function");
}

/* A new row starts wherever the innermost instance or the line does. `row` covers `at`, unless the
 * stretch has no lines. */
static int place_stretch(struct placer *placer, uint64_t at, uint64_t end, struct line_row *row,
			 struct symd_error *err)
{
	for (const struct span *span = spans_find(&placer->innermost, at); at < end;) {
		struct instance *instance = &placer->instances.items[span->value];
		int r = need_scope(placer, instance, err);
		if (r < 0)
			return r;
		add_row(placer, at, instance->scope, row);

		if (row && row->start == at)
			row->is_claimed = true;
		at = row ? MIN(span->end, row[1].start) : span->end;
		span += span->end == at;
		if (row && row[1].start == at)
			row++;
	}
	return 0;
}

static int place_range(struct placer *placer, uint64_t start, uint64_t end, struct symd_error *err)
{
	begin_piece(placer, start, end, placer->evidence);
	for (uint64_t at = start, stop; at < end; at = stop) {
		const struct sequence *sequence = choose_sequence(placer, at, false, &stop);
		struct line_row *row =
			sequence ? sequence_find(&placer->lines, sequence, at) : NULL;
		if (sequence)
			stop = sequence->end;

		/* gcc may give a cold part no row at its start. The row before is another
		 * function's. */
		if (row && row->start < start && start != placer->ranges.items[0].start) {
			stop = row[1].start;
			row = NULL;
		}
		stop = MIN(stop, end);
		int r = place_stretch(placer, at, stop, row, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int placer_end_function(struct placer *placer, struct symd_error *err)
{
	if (!spans_flatten(&placer->spans, &placer->innermost))
		return fail_memory(err, "reading a function");

	ARRAY_FOREACH(range, &placer->ranges) {
		const struct span *section = spans_find(&placer->code->sections, range->start);
		int r = section ? place_range(placer, range->start, MIN(range->end, section->end),
					      err)
				: 0;
		if (r < 0)
			return r;
	}
	return 0;
}

static uint32_t nameless_scope(struct placer *placer)
{
	struct source_function function = {.compiler = placer->compiler,
					   .problem = placer->problem};
	return draft_scope(placer->draft, draft_function(placer->draft, &function), 0, NULL);
}

/* Drafts unclaimed rows from `row` on, up to `limit`. Returns the row after them. */
static const struct line_row *place_leftover(struct placer *placer, const struct line_row *row,
					     const struct line_row *end, uint64_t limit,
					     uint32_t scope)
{
	const struct line_row *stop = row;
	while (stop < end && !stop->is_claimed && stop->start < limit)
		stop++;
	begin_piece(placer, row->start, MIN(stop->start, limit), EVIDENCE_DWARF);
	for (; row < stop; row++)
		add_row(placer, row->start, scope, row);
	return stop;
}

/* Thunks have lines but never an entry. */
static bool starts_function(const struct code_map *code, const struct span *span, uint64_t elf_addr)
{
	const struct symbol *symbol = &code->symbols.symbols.items[span->value];
	return symbol->start == elf_addr && !starts_with(symbol->name, "_ZT");
}

bool placer_end_unit(struct placer *placer)
{
	const struct code_map *code = placer->code;
	uint32_t scope = nameless_scope(placer);
	bool found_function = false;
	ARRAY_FOREACH(sequence, &placer->lines.sequences) {
		const struct line_row *row = placer->lines.rows.items + sequence->first_row;
		const struct line_row *end = row + (sequence->is_live ? sequence->row_count : 0);
		while (row < end) {
			/* The last row of a function runs on through the padding after it. */
			const span_array *extents =
				code->has_all_symbols ? &code->symbols.spans : &code->sections;
			const struct span *extent =
				row->is_claimed ? NULL : spans_find(extents, row->start);
			if (!extent) {
				row++;
				continue;
			}
			found_function |=
				!code->has_all_symbols || starts_function(code, extent, row->start);
			row = place_leftover(placer, row, end, extent->end, scope);
		}
	}
	return found_function;
}

void placer_add_problem(struct placer *placer, const span_array *ranges)
{
	uint32_t scope = nameless_scope(placer);
	ARRAY_FOREACH(range, ranges) {
		const struct span *section = spans_find(&placer->code->sections, range->start);
		if (section) {
			begin_piece(placer, range->start, MIN(range->end, section->end),
				    EVIDENCE_NONE);
			add_row(placer, range->start, scope, NULL);
		}
	}
}
