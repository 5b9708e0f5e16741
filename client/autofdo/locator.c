#include "autofdo/locator.h"

#include "autofdo/names.h"

#define fail_locator_memory(err) fail_memory(err, "looking for source files")

static uint64_t key_of(const char *name)
{
	return hash_bytes(name, original_of(name).length) | 1;
}

int locator_open(struct locator *locator, struct cli *cli, const char *binary,
		 struct symd_error *err)
{
	locator->cli = cli;
	if (!(locator->symbol_result = symd_result_new()))
		return fail_locator_memory(err);

	size_t count;
	int r = cli_open_module(cli, binary, SYMD_PART_LINES, &locator->module, err);
	if (r < 0 ||
	    (r = symd_list_symbols(locator->module, &(struct symd_range){0, UINT64_MAX}, 1, 0,
				   locator->symbol_result, &locator->symbols, &count, err)) < 0)
		return r;

	if (!(locator->next_symbols = calloc(count + 1, sizeof(*locator->next_symbols))))
		return fail_locator_memory(err);
	for (size_t i = count; i--;) {
		if (!(locator->symbols[i].flags & SYMD_SYMBOL_FUNCTION))
			continue;
		uint64_t *first =
			int_map_at(&locator->first_symbols, key_of(locator->symbols[i].name));
		if (!first)
			return fail_locator_memory(err);
		locator->next_symbols[i] = *first;
		*first = i + 1;
	}
	return 0;
}

void locator_clear(struct locator *locator)
{
	symd_result_free(locator->symbol_result);
	int_map_clear(&locator->first_symbols);
	free(locator->next_symbols);
	interner_clear(&locator->names);
	int_map_clear(&locator->positions);
	free(locator->inlined.items);
}

/* A function's code can lie in files that it includes, but not just after its declaration. */
static void learn(struct source *source, const struct symd_frame *frame)
{
	uint32_t distance = frame->line - frame->start_line;
	if (frame->file && (!source->file || distance < source->distance))
		*source = (struct source){frame->file, frame->start_line, distance};
}

static bool learn_inlined(struct locator *locator, const struct symd_frame *frame)
{
	if (!frame->function)
		return true;

	uint32_t name = intern_string(&locator->names, frame->function,
				      original_of(frame->function).length);
	uint64_t *position = int_map_at(&locator->positions, (uint64_t)name + 1);
	if (!position || locator->names.data.failed ||
	    (!*position && !array_push(&locator->inlined, (struct source){0})))
		return false;
	if (!*position)
		*position = locator->inlined.count;
	learn(&locator->inlined.items[*position - 1], frame);
	return true;
}

static bool learn_answer(struct locator *locator, const struct symd_answer *answer)
{
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		if (i + 1 == answer->frame_count)
			learn(&locator->own, &answer->frames[i]);
		else if (!learn_inlined(locator, &answer->frames[i]))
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

static bool find_code(struct locator *locator, const char *function, range_array *code)
{
	for (size_t next = int_map_get(&locator->first_symbols, key_of(function)); next;
	     next = locator->next_symbols[next - 1]) {
		const struct symd_symbol *symbol = &locator->symbols[next - 1];
		if (!have_one_original(symbol->name, function))
			continue;
		if (!locator->symbol || rank_of(symbol) > rank_of(locator->symbol))
			locator->symbol = symbol;
		struct symd_range range = {symbol->elf_addr,
					   add_saturating(symbol->elf_addr, symbol->size)};
		if (!array_push(code, range))
			return false;
	}
	return true;
}

int locator_enter(struct locator *locator, const char *function, struct symd_error *err)
{
	locator->symbol = NULL;
	locator->own = (struct source){0};
	locator->inlined.count = 0;
	interner_clear(&locator->names);
	int_map_clear(&locator->positions);

	AUTO_FREE range_array code = {0};
	if (!find_code(locator, function, &code))
		return fail_locator_memory(err);

	struct symd_rows rows;
	int r = symd_list_rows(locator->module, code.items, code.count, 0, locator->cli->result,
			       &rows, err);
	for (size_t i = 0; r == 0 && i < rows.count; i++)
		if (!learn_answer(locator, &rows.answers[i]))
			return fail_locator_memory(err);
	return r;
}

struct source locator_inlined(struct locator *locator, const char *function)
{
	uint32_t name = intern_string(&locator->names, function, original_of(function).length);
	uint64_t position = int_map_get(&locator->positions, (uint64_t)name + 1);
	return position ? locator->inlined.items[position - 1] : (struct source){0};
}
