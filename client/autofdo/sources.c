#include "autofdo/sources.h"

#include "autofdo/names.h"

#define fail_finder_memory(err) fail_memory(err, "looking for source files")

static uint64_t key_of(const char *name)
{
	return hash_bytes(name, original_of(name).length) | 1;
}

int source_finder_open(struct source_finder *finder, struct symd_module *module,
		       struct symd_error *err)
{
	finder->module = module;
	finder->symbol_result = symd_result_new();
	finder->row_result = symd_result_new();
	if (!finder->symbol_result || !finder->row_result)
		return fail_finder_memory(err);

	size_t count;
	int r = symd_list_symbols(finder->module, &(struct symd_range){0, UINT64_MAX}, 1, 0,
				  finder->symbol_result, &finder->symbols, &count, err);
	if (r < 0)
		return r;

	if (!(finder->next_symbols = calloc(count + 1, sizeof(*finder->next_symbols))))
		return fail_finder_memory(err);
	for (size_t i = count; i--;) {
		if (!(finder->symbols[i].flags & SYMD_SYMBOL_FUNCTION))
			continue;
		uint64_t *first =
			int_map_at(&finder->first_symbols, key_of(finder->symbols[i].name));
		if (!first)
			return fail_finder_memory(err);
		finder->next_symbols[i] = *first;
		*first = i + 1;
	}
	return 0;
}

void source_finder_clear(struct source_finder *finder)
{
	symd_result_free(finder->symbol_result);
	symd_result_free(finder->row_result);
	int_map_clear(&finder->first_symbols);
	free(finder->next_symbols);
	interner_clear(&finder->names);
	int_map_clear(&finder->positions);
	free(finder->inlined.items);
}

/* A function's code can lie in files that it includes, but not just after its declaration. */
static void learn(struct source *source, const struct symd_frame *frame)
{
	uint32_t distance = frame->line - frame->start_line;
	if (frame->file && (!source->file || distance < source->distance))
		*source = (struct source){frame->file, frame->start_line, distance};
}

static bool learn_inlined(struct source_finder *finder, const struct symd_frame *frame)
{
	if (!frame->function)
		return true;

	uint32_t name =
		intern_string(&finder->names, frame->function, original_of(frame->function).length);
	uint64_t *position = int_map_at(&finder->positions, (uint64_t)name + 1);
	if (!position || finder->names.data.failed ||
	    (!*position && !array_push(&finder->inlined, (struct source){0})))
		return false;
	if (!*position)
		*position = finder->inlined.count;
	learn(&finder->inlined.items[*position - 1], frame);
	return true;
}

static bool learn_answer(struct source_finder *finder, const struct symd_answer *answer)
{
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		if (i + 1 == answer->frame_count)
			learn(&finder->own, &answer->frames[i]);
		else if (!learn_inlined(finder, &answer->frames[i]))
			return false;
	}
	return true;
}

/* The original itself is the best; code that was moved away from it, the worst. */
static int rank_of(const struct symd_symbol *symbol)
{
	struct original original = original_of(symbol->name);
	if (original.traits & CLONE_IS_BLOCKS)
		return 0;
	return symbol->name[original.length] ? 1 : 2;
}

static bool find_code(struct source_finder *finder, const char *function, range_array *code)
{
	for (size_t next = int_map_get(&finder->first_symbols, key_of(function)); next;
	     next = finder->next_symbols[next - 1]) {
		const struct symd_symbol *symbol = &finder->symbols[next - 1];
		if (!have_one_original(symbol->name, function))
			continue;
		if (!finder->symbol || rank_of(symbol) > rank_of(finder->symbol))
			finder->symbol = symbol;
		struct symd_range range = {symbol->elf_addr,
					   add_saturating(symbol->elf_addr, symbol->size)};
		if (!array_push(code, range))
			return false;
	}
	return true;
}

int source_finder_enter(struct source_finder *finder, const char *function, struct symd_error *err)
{
	finder->symbol = NULL;
	finder->own = (struct source){0};
	finder->inlined.count = 0;
	interner_clear(&finder->names);
	int_map_clear(&finder->positions);

	AUTO_FREE range_array code = {0};
	if (!find_code(finder, function, &code))
		return fail_finder_memory(err);

	struct symd_rows rows;
	int r = symd_list_rows(finder->module, code.items, code.count, 0, finder->row_result, &rows,
			       err);
	for (size_t i = 0; r == 0 && i < rows.count; i++)
		if (!learn_answer(finder, &rows.answers[i]))
			return fail_finder_memory(err);
	return r;
}

struct source source_finder_inlined(struct source_finder *finder, const char *function)
{
	uint32_t name = intern_string(&finder->names, function, original_of(function).length);
	uint64_t position = int_map_get(&finder->positions, (uint64_t)name + 1);
	return position ? finder->inlined.items[position - 1] : (struct source){0};
}
