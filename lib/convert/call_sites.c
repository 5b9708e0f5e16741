#include "convert/call_sites.h"

#include "base/hash.h"
#include "convert/elf/elf_symbols.h"
#include "index/call_sites.h"

/* What a table's field can hold, with room to spare. */
#define MAX_SPREAD ((uint64_t)1 << (TABLE_MAX_FIELD_BITS - 1))
#define SEVERAL_SYMBOLS UINT64_MAX

struct caller {
	const struct built_caller *built;
	const struct line_builder *builder;
	bool has_unknown_tail_calls;
	bool has_tail_calls;
};

struct range_record {
	uint64_t fields[CALLER_RANGE_FIELD_COUNT];
};

struct site_record {
	uint64_t fields[SITE_FIELD_COUNT];
};

typedef ARRAY(struct site_record) site_array;

struct site_merge {
	ARRAY(struct caller) callers;
	span_array code; /* flattened, with an index in `callers` */
	uint64_t base;
	struct symbol_list symbols;
	struct int_map by_name; /* from a name's hash to an index in `symbols` plus 1 */

	ARRAY(struct range_record) ranges;
	site_array calls;
	site_array tail_calls;
	struct interner strings;
};

static void site_merge_clear(struct site_merge *merge)
{
	free(merge->callers.items);
	free(merge->code.items);
	symbol_list_clear(&merge->symbols);
	int_map_clear(&merge->by_name);
	free(merge->ranges.items);
	free(merge->calls.items);
	free(merge->tail_calls.items);
	interner_clear(&merge->strings);
}

/* ---- Functions. Of those that claim the same code, the one counts that the lines give. ---- */

/* The code of an indirect function only picks where calls to it go. */
static bool is_indirect(const struct symbol_list *symbols, uint64_t entry_addr)
{
	size_t count;
	const struct symbol *aliases = symbol_list_aliases(symbols, entry_addr, &count);
	while (count && !(aliases[count - 1].flags & SYMBOL_IS_IFUNC))
		count--;
	return count > 0;
}

static bool add_caller(struct site_merge *merge, const struct line_builder *builder,
		       const struct built_caller *built, span_array *pieces)
{
	for (size_t i = built->first_piece; i < built->piece_end; i++) {
		const struct built_piece *piece = &builder->pieces.items[i];
		struct span span = {piece->start, piece->end, piece->rank, merge->callers.count};
		if (!array_push(pieces, span))
			return false;
	}
	size_t tail_count = 0;
	for (size_t i = built->first_call; i < built->call_end; i++)
		tail_count += builder->calls.items[i].is_tail_call;

	struct caller caller = {.built = built, .builder = builder};
	caller.has_tail_calls = tail_count > 0;
	caller.has_unknown_tail_calls = !built->has_all_tail_calls || tail_count > MAX_TAIL_CALLS;
	return array_push(&merge->callers, caller);
}

static bool gather_callers(struct site_merge *merge, const struct line_builder *builders,
			   size_t count)
{
	AUTO_FREE span_array pieces = {0};
	for (const struct line_builder *builder = builders; builder < builders + count; builder++) {
		if (line_builder_failed(builder))
			return false;
		ARRAY_FOREACH(built, &builder->callers)
			if (!add_caller(merge, builder, built, &pieces))
				return false;
	}
	if (!spans_flatten(&pieces, &merge->code))
		return false;
	merge->base = merge->code.count ? merge->code.items->start : 0;
	while (merge->code.count && array_last(&merge->code)->end - merge->base >= MAX_SPREAD)
		merge->code.count--;
	return true;
}

static const struct caller *caller_holding(const struct site_merge *merge, uint64_t elf_addr)
{
	const struct span *span = spans_find(&merge->code, elf_addr);
	return span ? &merge->callers.items[span->value] : NULL;
}

static const struct caller *caller_entered_at(const struct site_merge *merge, uint64_t elf_addr)
{
	const struct caller *caller = caller_holding(merge, elf_addr);
	return caller && caller->built->entry_addr == elf_addr ? caller : NULL;
}

/* ---- Functions that a unit only declares ---- */

static bool is_global(const struct symbol *symbol)
{
	return symbol->flags & (SYMBOL_IS_GLOBAL | SYMBOL_IS_WEAK);
}

/* Linkers make hidden symbols local, so only the DWARF can tell them from static ones. */
static bool is_linked_by_name(const struct site_merge *merge, const struct symbol *symbol)
{
	if (!(symbol->flags & SYMBOL_IS_CODE) || (symbol->flags & SYMBOL_IS_OLD_VERSION))
		return false;
	const struct caller *caller = caller_entered_at(merge, symbol->start);
	return is_global(symbol) || (caller && caller->built->is_external);
}

static bool index_symbols(struct site_merge *merge, struct module_files *files)
{
	const struct image *full = files_symtab(files), *debug = files_debug(files);
	if (!elf_symbols_add(full ? full : debug, full ? &full->symtab : &debug->dynsym, NULL,
			     &merge->symbols) ||
	    !symbol_list_finish(&merge->symbols))
		return false;

	const struct symbol *symbols = merge->symbols.symbols.items;
	ARRAY_FOREACH(symbol, &merge->symbols.symbols) {
		if (!is_linked_by_name(merge, symbol))
			continue;
		uint64_t *number = int_map_at(&merge->by_name,
					      hash_bytes(symbol->name, symbol->name_length) | 1);
		if (!number)
			return false;
		if (!*number)
			*number = symbol - symbols + 1;
		else if (*number != SEVERAL_SYMBOLS && symbols[*number - 1].start != symbol->start)
			*number = SEVERAL_SYMBOLS;
	}
	return true;
}

struct target {
	const struct caller *own; /* the module's function */
	const char *name;         /* if another module may define it */
};

static struct target find_target(const struct site_merge *merge, const struct caller *caller,
				 const struct built_call *call)
{
	if (!call->target_name)
		return (struct target){.own = call->target_addr
						      ? caller_entered_at(merge, call->target_addr)
						      : NULL};

	const char *name = interned_string(&caller->builder->strings, call->target_name);
	uint64_t number = int_map_get(&merge->by_name, hash_bytes(name, strlen(name)) | 1);
	if (!number || number == SEVERAL_SYMBOLS)
		return (struct target){.name = number ? NULL : name};
	const struct symbol *symbol = &merge->symbols.symbols.items[number - 1];
	return (struct target){.own = caller_entered_at(merge, symbol->start),
			       .name = is_global(symbol) ? name : NULL};
}

/* ---- Records ---- */

static uint64_t stored(const struct site_merge *merge, uint64_t elf_addr)
{
	return elf_addr - merge->base + 1;
}

static struct site_record record_of(struct site_merge *merge, uint64_t key_addr,
				    struct target target)
{
	struct site_record record = {.fields[SITE_KEY] = stored(merge, key_addr)};
	if (target.own)
		record.fields[SITE_TARGET] = stored(merge, target.own->built->entry_addr);
	if (target.name)
		record.fields[SITE_NAME] =
			intern_string(&merge->strings, target.name, strlen(target.name));
	return record;
}

static bool add_site(struct site_merge *merge, const struct caller *caller,
		     const struct built_call *call)
{
	bool is_placed = caller_holding(merge, call->elf_addr - !call->is_exact) == caller;
	struct target target = is_placed ? find_target(merge, caller, call) : (struct target){0};
	if (!call->is_tail_call) {
		bool may_lead_on = target.own ? target.own->has_tail_calls : target.name != NULL;
		return !may_lead_on || call->is_exact ||
		       array_push(&merge->calls, record_of(merge, call->elf_addr, target));
	}
	if (caller->has_unknown_tail_calls)
		return true;

	struct site_record record = record_of(merge, caller->built->entry_addr, target);
	record.fields[SITE_ADDRESS] = is_placed ? stored(merge, call->elf_addr) : 0;
	record.fields[SITE_IS_EXACT] = call->is_exact;
	return array_push(&merge->tail_calls, record);
}

static bool add_sites(struct site_merge *merge, struct caller *caller)
{
	const struct built_caller *built = caller->built;
	caller->has_unknown_tail_calls |= is_indirect(&merge->symbols, built->entry_addr);
	for (size_t i = built->first_call; i < built->call_end; i++)
		if (!add_site(merge, caller, &caller->builder->calls.items[i]))
			return false;
	return !caller->has_unknown_tail_calls ||
	       array_push(&merge->tail_calls,
			  record_of(merge, built->entry_addr, (struct target){0}));
}

/* Two calls cannot return to one address, so neither is believed. */
static void drop_rival_calls(site_array *calls)
{
	size_t kept = 0;
	for (size_t i = 0, end = 0; i < calls->count; i = end) {
		while (end < calls->count &&
		       calls->items[end].fields[SITE_KEY] == calls->items[i].fields[SITE_KEY])
			end++;
		if (end == i + 1)
			calls->items[kept++] = calls->items[i];
	}
	calls->count = kept;
}

/* In the order of the code, so that it does not matter which thread read what. */
static bool make_records(struct site_merge *merge)
{
	ARRAY_FOREACH(span, &merge->code) {
		struct caller *caller = &merge->callers.items[span->value];
		uint64_t entry_addr = caller->built->entry_addr;
		if (caller_holding(merge, entry_addr) != caller)
			continue;
		struct range_record range = {{
			[CALLER_RANGE_START] = stored(merge, span->start),
			[CALLER_RANGE_SIZE] = span->end - span->start,
			[CALLER_RANGE_ENTRY] = stored(merge, entry_addr),
		}};
		bool is_first = span->start <= entry_addr && entry_addr < span->end;
		if (!array_push(&merge->ranges, range) || (is_first && !add_sites(merge, caller)))
			return false;
	}
	if (!sort_by_key(merge->calls.items, merge->calls.count, sizeof(struct site_record)))
		return false;
	drop_rival_calls(&merge->calls);
	return true;
}

void call_sites_write(const struct line_builder *builders, size_t count,
		      const struct convert_job *job)
{
	struct part_writer *writer = job->writer;
	SCOPED(site_merge) merge = {0};
	intern_string(&merge.strings, "", 0);
	if (!gather_callers(&merge, builders, count) ||
	    (merge.code.count && !index_symbols(&merge, job->files)) || !make_records(&merge)) {
		part_writer_fail(writer, -ENOMEM);
		return;
	}
	part_writer_add(writer, CHUNK_CALL_BASE, &merge.base, sizeof(merge.base));
	table_write64(writer, CHUNK_CALLER_RANGES, merge.ranges.items, merge.ranges.count,
		      CALLER_RANGE_FIELD_COUNT);
	table_write64(writer, CHUNK_CALLS, merge.calls.items, merge.calls.count, SITE_FIELD_COUNT);
	table_write64(writer, CHUNK_TAIL_CALLS, merge.tail_calls.items, merge.tail_calls.count,
		      SITE_FIELD_COUNT);
	part_writer_add_buffer(writer, CHUNK_STRINGS, &merge.strings.data);
}
