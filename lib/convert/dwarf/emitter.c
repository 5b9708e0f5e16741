#include "convert/dwarf/emitter.h"

#include <dwarf.h>

#include "base/text.h"
#include "convert/dwarf/call_site.h"
#include "convert/dwarf/qualifier.h"

void emitter_clear(struct emitter *emitter)
{
	free(emitter->lines.rows.items);
	free(emitter->lines.sequences.items);
	int_map_clear(&emitter->functions);
	int_map_clear(&emitter->emitted_at);
	free(emitter->emitted.items);
	free(emitter->ranges.items);
	free(emitter->instances.items);
	free(emitter->spans.items);
	free(emitter->innermost.items);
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
static void doubt_sequences_at_zero(struct emitter *emitter)
{
	ARRAY_FOREACH(sequence, &emitter->lines.sequences) {
		if (sequence->start != 0)
			break;
		const struct symbol *symbol = symbol_at(emitter->code, sequence->end);
		if (symbol && symbol->start < sequence->end &&
		    !(symbol->flags & SYMBOL_IS_SIZELESS))
			sequence->is_live = false;
	}
}

void emitter_begin_unit(struct emitter *emitter, struct unit *unit, size_t unit_index)
{
	doubt_sequences_at_zero(emitter);
	emitter->unit = unit;
	emitter->compiler = compiler_of(unit);
	emitter->next_rank = unit_rank(unit_index) + UINT32_MAX;
	int_map_clear(&emitter->functions);
	int_map_clear(&emitter->emitted_at);
	emitter->emitted.count = 0;
}

static bool unit_claims(const struct emitter *emitter, uint64_t start, uint64_t end)
{
	const struct span *claim = spans_find(&emitter->claims, start);
	return claim && claim->end >= end;
}

static void begin_piece(struct emitter *emitter, uint64_t start, uint64_t end,
			enum evidence evidence)
{
	uint64_t rank = (uint64_t)evidence << RANK_EVIDENCE_SHIFT | emitter->next_rank--;
	if (evidence >= EVIDENCE_SYMBOL && unit_claims(emitter, start, end))
		rank |= RANK_IS_CLAIMED;
	line_builder_piece(emitter->builder, start, end, rank);
}

static void add_row(struct emitter *emitter, uint64_t start, uint32_t scope,
		    const struct line_row *row)
{
	struct source_position position = {0};
	if (row)
		position = (struct source_position){
			unit_path(emitter->unit, row->file, emitter->builder), row->line,
			row->column, row->discriminator};
	line_builder_row(emitter->builder, start, scope, &position);
}

/* How unlikely it is that the function's code at `elf_addr` is described by `sequence`. Its own
 * sequence has a row there, on or just after the line of its declaration. */
static uint64_t mismatch(struct emitter *emitter, const struct sequence *sequence,
			 uint64_t elf_addr)
{
	const struct line_row *row = sequence_find(&emitter->lines, sequence, elf_addr);
	const struct source_function *function = &emitter->function;
	uint64_t mismatch = row->start != elf_addr;
	mismatch = 2 * mismatch +
		   (unit_path(emitter->unit, row->first_file, emitter->builder) != function->path);
	mismatch = (mismatch << 32) + (uint32_t)(row->first_line - function->line);
	return 2 * mismatch + !sequence->is_live;
}

/* The sequence that best describes the function at `elf_addr`, or NULL. `ret_next` gets the start
 * of the first sequence after that address. */
static struct sequence *choose_sequence(struct emitter *emitter, uint64_t elf_addr, bool or_dead,
					uint64_t *ret_next)
{
	struct sequence *sequences = emitter->lines.sequences.items;
	size_t count = emitter->lines.sequences.count;
	size_t i = count_keys_up_to(sequences, count, sizeof(*sequences), elf_addr);
	*ret_next = i < count ? sequences[i].start : UINT64_MAX;

	struct sequence *best = NULL;
	for (; i > 0 && sequences[i - 1].reach > elf_addr; i--) {
		struct sequence *next = &sequences[i - 1];
		if (next->end > elf_addr && (next->is_live || or_dead) &&
		    (!best ||
		     mismatch(emitter, next, elf_addr) <= mismatch(emitter, best, elf_addr)))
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
static bool was_dropped(struct emitter *emitter, const struct span *range)
{
	uint64_t next;
	if (emitter->evidence > EVIDENCE_DWARF)
		return false;
	struct sequence *sequence = choose_sequence(emitter, range->start, true, &next);
	if (!sequence || !sequence->is_live)
		return sequence != NULL;
	if (sequence->start != 0 || !is_contradicted(emitter->code, range))
		return false;

	sequence->is_live = range->start != 0 || range->end != sequence->end;
	return true;
}

/* False for a function that was dropped, or that an earlier one of its unit would hide. gold keeps
 * the entries of thousands of folded functions, and each would weigh the sequences of all. */
static bool is_visible(struct emitter *emitter)
{
	const struct span *range = &emitter->ranges.items[0];
	struct emitted_function function = {.size = range->end - range->start,
					    .evidence = emitter->evidence};
	uint64_t *number = int_map_at(&emitter->emitted_at, range->start + 1);
	if (!number || !array_reserve(&emitter->emitted, 1)) {
		emitter->builder->failed = true;
		return false;
	}

	const struct emitted_function *earlier =
		*number ? &emitter->emitted.items[*number - 1] : NULL;
	bool is_hidden = earlier && emitter->ranges.count == 1 && earlier->size == function.size &&
			 earlier->evidence >= function.evidence;
	if (is_hidden || was_dropped(emitter, range))
		return false;
	emitter->emitted.items[emitter->emitted.count++] = function;
	*number = emitter->emitted.count;
	return true;
}

/* For a function that goes by its declaration's plain name. LLVM gives a linkage name wherever that
 * differs, and its entries are slow to search. */
static int qualify(struct emitter *emitter, const struct declaration *declaration,
		   struct source_function *function, struct symd_error *err)
{
	enum language language = declaration->language;
	/* A plain name that ends in an underscore must keep it. */
	if (language == LANGUAGE_FORTRAN)
		function->language = LANGUAGE_C;
	if ((language != LANGUAGE_CXX && language != LANGUAGE_FORTRAN) ||
	    emitter->compiler == SYMD_COMPILER_LLVM)
		return 0;
	return qualifier_find(emitter->declarations, declaration, &function->qualifier, err);
}

int emitter_begin_function(struct emitter *emitter, Dwarf_Die *die, struct symd_error *err)
{
	struct entry_attributes entry;
	emitter->ranges.count = 0;
	int r = entry_read(die, &entry, err);
	if (r >= 0)
		r = ranges_read(emitter->unit, &entry, 0, &emitter->ranges, err);
	if (r < 0 || emitter->ranges.count == 0)
		return r;
	uint64_t entry_addr = emitter->ranges.items[0].start;
	if (!spans_find(&emitter->code->sections, entry_addr))
		return 0;

	struct declaration declaration;
	r = declaration_read(emitter->declarations, emitter->unit, *die, &declaration, err);
	if (r < 0)
		return r;
	struct bytes name = name_function(&declaration, &emitter->code->symbols, entry_addr,
					  &emitter->evidence);
	emitter->function = (struct source_function){
		.name = intern_string(&emitter->builder->strings, (const char *)name.data,
				      name.size),
		.path = declaration.path,
		.line = declaration.line,
		.compiler = emitter->compiler,
		.problem = emitter->problem,
		.language = declaration.language,
	};
	if (!is_visible(emitter))
		return 0;
	if (name.size && (const char *)name.data == declaration.name &&
	    (r = qualify(emitter, &declaration, &emitter->function, err)) < 0)
		return r;

	if (emitter->builder->keeps_calls)
		emitter->caller = caller_begin(emitter->builder, die, &declaration, entry_addr);
	uint32_t function = line_builder_function(emitter->builder, &emitter->function);
	struct instance whole = {.scope = line_builder_scope(emitter->builder, function, 0, NULL)};
	emitter->instances.count = 0;
	emitter->spans.count = 0;
	if (!whole.scope || !array_push(&emitter->instances, whole) ||
	    !array_push(&emitter->spans, (struct span){.end = UINT64_MAX}))
		return fail_memory(err, "reading a function");
	return 1;
}

int emitter_add_call(struct emitter *emitter, Dwarf_Die *die, uint32_t parent,
		     struct symd_error *err)
{
	struct entry_attributes entry;
	int r = entry_read(die, &entry, err);
	if (r < 0)
		return r;

	const struct unit *unit = emitter->unit;
	struct instance instance = {
		.origin = *die,
		.parent = parent,
		.call.path = entry_has(&entry, AT_CALL_FILE)
				     ? (uint32_t)unit_number(unit, &entry, AT_CALL_FILE)
				     : UINT32_MAX,
		.call.line = (uint32_t)unit_number(unit, &entry, AT_CALL_LINE),
		.call.column = (uint32_t)unit_number(unit, &entry, AT_CALL_COLUMN),
		.call.discriminator = (uint32_t)unit_number(unit, &entry, AT_DISCRIMINATOR),
	};
	r = ranges_read(unit, &entry, emitter->instances.count, &emitter->spans, err);
	if (r >= 0 && entry_has(&entry, AT_ORIGIN))
		r = declaration_follow(emitter->declarations, unit, &entry, AT_ORIGIN,
				       &instance.origin, err);
	if (r < 0)
		return r;
	if (emitter->instances.count >= INT32_MAX || !array_push(&emitter->instances, instance))
		return fail_memory(err, "reading a function");
	return (int)emitter->instances.count - 1;
}

static int find_function(struct emitter *emitter, Dwarf_Die *origin, uint32_t *ret,
			 struct symd_error *err)
{
	uint64_t *known = int_map_at(&emitter->functions, (uintptr_t)origin->addr + 1);
	if (!known)
		return fail_memory(err, "reading a function");

	if (!*known) {
		struct declaration declaration;
		int r = declaration_read(emitter->declarations, emitter->unit, *origin,
					 &declaration, err);
		if (r < 0)
			return r;
		struct source_function function = {
			.name = line_builder_string(emitter->builder,
						    declaration_name(&declaration)),
			.path = declaration.path,
			.line = declaration.line,
			.compiler = emitter->compiler,
			.language = declaration.language,
		};
		if (declaration.name && !declaration.linkage_name &&
		    (r = qualify(emitter, &declaration, &function, err)) < 0)
			return r;
		*known = (uint64_t)line_builder_function(emitter->builder, &function) + 1;
	}
	*ret = (uint32_t)(*known - 1);
	return 0;
}

/* Many instances cover no code of their own or their children's, and are never looked into. */
static int need_scope(struct emitter *emitter, struct instance *instance, struct symd_error *err)
{
	if (instance->scope)
		return 0;

	uint32_t function = 0;
	struct instance *parent = &emitter->instances.items[instance->parent];
	int r = need_scope(emitter, parent, err);
	if (r >= 0)
		r = find_function(emitter, &instance->origin, &function, err);
	if (r < 0)
		return r;

	instance->call.path = unit_path(emitter->unit, instance->call.path, emitter->builder);
	instance->scope =
		line_builder_scope(emitter->builder, function, parent->scope, &instance->call);
	return instance->scope ? 0 : fail_memory(err, "reading a function");
}

/* A new row starts wherever the innermost instance or the line does. `row` covers `at`, unless the
 * stretch has no lines. */
static int emit_stretch(struct emitter *emitter, uint64_t at, uint64_t end, struct line_row *row,
			struct symd_error *err)
{
	for (const struct span *span = spans_find(&emitter->innermost, at); at < end;) {
		struct instance *instance = &emitter->instances.items[span->value];
		int r = need_scope(emitter, instance, err);
		if (r < 0)
			return r;
		add_row(emitter, at, instance->scope, row);

		if (row && row->start == at)
			row->is_claimed = true;
		at = row ? MIN(span->end, row[1].start) : span->end;
		span += span->end == at;
		if (row && row[1].start == at)
			row++;
	}
	return 0;
}

/* A function is not believed where both its unit's claims and its unit's lines leave it out. */
static int emit_range(struct emitter *emitter, uint64_t start, uint64_t end, struct symd_error *err)
{
	bool needs_lines = emitter_is_bounded(emitter) && !unit_claims(emitter, start, end);
	if (!needs_lines)
		begin_piece(emitter, start, end, emitter->evidence);
	for (uint64_t at = start, stop; at < end; at = stop) {
		const struct sequence *sequence = choose_sequence(emitter, at, false, &stop);
		struct line_row *row =
			sequence ? sequence_find(&emitter->lines, sequence, at) : NULL;
		if (sequence)
			stop = sequence->end;

		/* gcc may give a cold part no row at its start. The row before is another
		 * function's. */
		if (row && row->start < start && start != emitter->ranges.items[0].start) {
			stop = row[1].start;
			row = NULL;
		}
		stop = MIN(stop, end);
		if (needs_lines && !sequence)
			continue;
		if (needs_lines)
			begin_piece(emitter, at, stop, emitter->evidence);
		int r = emit_stretch(emitter, at, stop, row, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int emitter_end_function(struct emitter *emitter, struct symd_error *err)
{
	if (!spans_flatten(&emitter->spans, &emitter->innermost))
		return fail_memory(err, "reading a function");

	ARRAY_FOREACH(range, &emitter->ranges) {
		const struct span *section = spans_find(&emitter->code->sections, range->start);
		int r = section ? emit_range(emitter, range->start, MIN(range->end, section->end),
					     err)
				: 0;
		if (r < 0)
			return r;
	}
	if (emitter->builder->keeps_calls)
		line_builder_caller(emitter->builder, emitter->caller);
	return 0;
}

static uint32_t nameless_scope(struct emitter *emitter)
{
	struct source_function function = {.compiler = emitter->compiler,
					   .problem = emitter->problem};
	return line_builder_scope(emitter->builder,
				  line_builder_function(emitter->builder, &function), 0, NULL);
}

/* Emits unclaimed rows from `row` on, up to `limit`. Returns the row after them. */
static const struct line_row *emit_leftover(struct emitter *emitter, const struct line_row *row,
					    const struct line_row *end, uint64_t limit,
					    uint32_t scope)
{
	const struct line_row *stop = row;
	while (stop < end && !stop->is_claimed && stop->start < limit)
		stop++;
	begin_piece(emitter, row->start, MIN(stop->start, limit), EVIDENCE_DWARF);
	for (; row < stop; row++)
		add_row(emitter, row->start, scope, row);
	return stop;
}

/* Thunks have lines but never an entry. */
static bool starts_function(const struct code_map *code, uint64_t elf_addr)
{
	const struct symbol *symbol = symbol_at(code, elf_addr);
	return symbol && symbol->start == elf_addr && !starts_with(symbol->name, "_ZT");
}

/* How far the unclaimed rows from `row` on describe code; 0 if it does not. The last row of a
 * function runs on through the padding after it, and a compiler may start one there. In assembly,
 * though, code needs no symbol. */
static uint64_t leftover_limit(const struct emitter *emitter, const struct sequence *sequence,
			       const struct line_row *row)
{
	const struct code_map *code = emitter->code;
	const struct span *section = spans_find(&code->sections, row->start);
	if (!code->has_all_symbols)
		return section ? section->end : 0;

	const span_array *symbols = &code->symbols.spans;
	size_t next =
		count_keys_up_to(symbols->items, symbols->count, sizeof(struct span), row->start);
	uint64_t previous_end = next ? symbols->items[next - 1].end : 0;
	if (previous_end > row->start)
		return previous_end;
	if (!section)
		return 0;

	uint64_t limit =
		MIN(section->end, next < symbols->count ? symbols->items[next].start : UINT64_MAX);
	const struct unit *unit = emitter->unit;
	if (unit_number(unit, &unit->root, AT_LANGUAGE) == DW_LANG_Mips_Assembler)
		return limit;
	bool is_padding = previous_end == row->start && row[1].start >= MIN(limit, sequence->end);
	return is_padding || sequence->start == 0 ? 0 : limit;
}

bool emitter_end_unit(struct emitter *emitter)
{
	const struct code_map *code = emitter->code;
	uint32_t scope = nameless_scope(emitter);
	bool found_function = false;
	ARRAY_FOREACH(sequence, &emitter->lines.sequences) {
		const struct line_row *row = emitter->lines.rows.items + sequence->first_row;
		const struct line_row *end = row + (sequence->is_live ? sequence->row_count : 0);
		while (row < end) {
			uint64_t limit =
				row->is_claimed ? 0 : leftover_limit(emitter, sequence, row);
			if (!limit) {
				row++;
				continue;
			}
			found_function |=
				!code->has_all_symbols || starts_function(code, row->start);
			row = emit_leftover(emitter, row, end, limit, scope);
		}
	}
	return found_function;
}

void emitter_add_problem(struct emitter *emitter, const span_array *ranges)
{
	uint32_t scope = nameless_scope(emitter);
	ARRAY_FOREACH(range, ranges) {
		const struct span *section = spans_find(&emitter->code->sections, range->start);
		if (section) {
			begin_piece(emitter, range->start, MIN(range->end, section->end),
				    EVIDENCE_NONE);
			add_row(emitter, range->start, scope, NULL);
		}
	}
}
