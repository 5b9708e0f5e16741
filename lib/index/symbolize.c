/* A lookup is a chain of dependent loads, most of which miss the cache. So a block of addresses
 * goes through them together: each pass takes one step for every address and prefetches the next.
 * The passes avoid branches that depend on the address, which no predictor could learn. */
#include "index/symbolize.h"

#include <elf.h>

#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

#define BLOCK_SIZE 32
#define FEW_ADDRESSES 4

/* One address on its way through the passes. */
struct address_lookup {
	const struct symbols_part *symbols;
	const struct lines_part *lines;
	struct address_probe symbol_probe;
	struct address_probe line_probe;
	uint32_t symbol_row;
	uint32_t line_row;
	uint32_t symbol;
	uint32_t scope;
	uint32_t position;
	uint64_t elf_addr;
};

/* One frame whose function and position are known by number. */
struct frame_link {
	const struct lines_part *lines;
	uint32_t function;
	uint32_t position;
};

/* An inline chain that is partly walked. */
struct chain {
	const struct lines_part *lines;
	uint32_t scope;
	uint32_t position;
	uint32_t link; /* the next to fill */
};

struct address_block {
	const struct symd_address *addresses;
	struct symd_answer *answers;
	size_t count;
	uint32_t flags;
	struct address_lookup lookups[BLOCK_SIZE];
	struct chain chains[BLOCK_SIZE + 1];
	size_t chain_count;
	size_t frame_count;
};

/* These stand in for missing parts, so that the passes need not ask. Every address finds row 0,
 * and every field of it reads as 0. */
static const uint8_t zeros[ADDRESS_MAP_KEY_GROUP];
static const uint64_t zero_base[1];
static const struct address_region whole_space = {.bucket_count = 1};
static const uint32_t one_row[] = {0, 1};
#define EMPTY_MAP                                                                                  \
	{                                                                                          \
		.regions = &whole_space, .directory = one_row, .keys = zeros, .region_count = 1,   \
		.bucket_count = 1, .row_count = 1                                                  \
	}

static const struct symbols_part no_symbols = {
	.map = EMPTY_MAP,
	.rows.records = zeros,
	.symbols.records = zeros,
	.bases = zero_base,
	.strings.data = zeros,
};

static const struct lines_part no_lines = {
	.map = EMPTY_MAP,
	.rows.records = zeros,
	.scopes.records = zeros,
	.functions.records = zeros,
	.positions.records = zeros,
	.strings.data = zeros,
	.paths.data = zeros,
};

uint32_t symbolize_parts(uint32_t flags)
{
	uint32_t parts = PART_BIT(PART_SYMBOLS) | PART_BIT(part_kind_of_names(PART_SYMBOLS, flags));
	if (!(flags & SYMD_NO_LINES))
		parts |= PART_BIT(PART_LINES) | PART_BIT(part_kind_of_names(PART_LINES, flags));
	return parts;
}

static bool index_has_parts(const struct symd_module *module, uint32_t parts)
{
	for (unsigned kind = 0; kind < PART_KIND_COUNT; kind++)
		if ((parts & PART_BIT(kind)) && !module->parts[kind])
			return false;
	return true;
}

/* For an address whose module lacks a part, or that is in no segment. Sets the answer's status. */
static void choose_parts_rarely(struct address_lookup *lookup, const struct symd_address *address,
				uint32_t flags, struct symd_answer *answer)
{
	const struct symd_module *module = address->module;
	lookup->symbols = &no_symbols;
	lookup->lines = &no_lines;
	answer->status = address_resolve(address, &lookup->elf_addr, &answer->reason);
	if (answer->status == SYMD_OK && !module->parts[PART_SYMBOLS])
		answer->status = index_lacks_part(module, &answer->reason);
	if (answer->status != SYMD_OK)
		return;

	if (address->flags & SYMD_DATA)
		flags |= SYMD_NO_LINES;
	lookup->symbols = &module->parts[PART_SYMBOLS]->symbols;
	if (!(flags & SYMD_NO_LINES) && module->parts[PART_LINES])
		lookup->lines = &module->parts[PART_LINES]->lines;
	if (module->status != SYMD_OK && !index_has_parts(module, symbolize_parts(flags)))
		answer->status = index_lacks_part(module, &answer->reason);
}

/* Chooses the parts and the ELF address to look up. False leaves that to choose_parts_rarely(). */
static ALWAYS_INLINE bool choose_parts(struct address_lookup *lookup,
				       const struct symd_address *address, uint32_t flags)
{
	const struct symd_module *module = address->module;
	if (module->status != SYMD_OK || !module->parts[PART_SYMBOLS])
		return false;

	bool has_lines = module->parts[PART_LINES] && !(flags & SYMD_NO_LINES) &&
			 !(address->flags & SYMD_DATA);
	lookup->symbols = &module->parts[PART_SYMBOLS]->symbols;
	lookup->lines = has_lines ? &module->parts[PART_LINES]->lines : &no_lines;
	lookup->elf_addr = address->address - !!(address->flags & SYMD_RETURN_ADDRESS);
	return !(address->flags & SYMD_FILE_OFFSET) ||
	       segments_offset_to_addr(module->segments, module->segment_count, lookup->elf_addr,
				       &lookup->elf_addr);
}

static bool has_tags(const struct symbols_part *symbols)
{
	return symbols != &no_symbols && symbols->facts->machine == EM_AARCH64;
}

static void begin_searches(struct address_block *block)
{
	for (size_t i = 0; i < block->count; i++) {
		const struct symd_address *address = &block->addresses[i];
		struct address_lookup *lookup = &block->lookups[i];
		struct symd_answer *answer = &block->answers[i];
		answer->status = SYMD_OK;
		answer->reason = NULL;
		if (UNLIKELY(!choose_parts(lookup, address, block->flags)))
			choose_parts_rarely(lookup, address, block->flags, answer);
		if (UNLIKELY(lookup->elf_addr >> 56) && has_tags(lookup->symbols))
			lookup->elf_addr = untag_address(lookup->elf_addr);
		lookup->symbol_probe = address_map_begin(&lookup->symbols->map, lookup->elf_addr);
		lookup->line_probe = address_map_begin(&lookup->lines->map, lookup->elf_addr);
	}
}

/* A few lookups have no others to hide a cache miss behind, so they fetch every likely row while
 * the keys are still on their way. */
static ALWAYS_INLINE void prefetch_likely_rows(const struct address_lookup *lookup)
{
	const uint32_t *bounds = &lookup->lines->map.directory[lookup->line_probe.bucket];
	table_prefetch(&lookup->lines->rows, bounds[0]);
	table_prefetch(&lookup->lines->rows, bounds[0] + (bounds[1] - bounds[0]) / 2);
	table_prefetch(&lookup->lines->rows, bounds[1]);
}

static void find_rows(struct address_block *block)
{
	struct address_lookup *end = block->lookups + block->count;
	for (size_t i = 0; block->count <= FEW_ADDRESSES && i < block->count; i++)
		prefetch_likely_rows(&block->lookups[i]);
	for (struct address_lookup *lookup = block->lookups; lookup < end; lookup++) {
		address_map_advance(&lookup->symbols->map, lookup->symbol_probe);
		address_map_advance(&lookup->lines->map, lookup->line_probe);
	}
	for (struct address_lookup *lookup = block->lookups; lookup < end; lookup++) {
		lookup->symbol_row =
			address_map_finish(&lookup->symbols->map, lookup->symbol_probe);
		lookup->line_row = address_map_finish(&lookup->lines->map, lookup->line_probe);
		table_prefetch(&lookup->symbols->rows, lookup->symbol_row);
		table_prefetch(&lookup->lines->rows, lookup->line_row);
	}
	for (struct address_lookup *lookup = block->lookups; lookup < end; lookup++) {
		const struct lines_part *lines = lookup->lines;
		uint64_t row[ROW_FIELD_COUNT];
		table_get_fields(&lines->rows, lookup->line_row, COUNT_OF(row), row);
		lookup->symbol = table_get32(&lookup->symbols->rows, lookup->symbol_row, 0);
		lookup->scope = (uint32_t)row[ROW_SCOPE];
		lookup->position = (uint32_t)row[ROW_POSITION];
		table_prefetch(&lookup->symbols->symbols, lookup->symbol);
		table_prefetch(&lines->scopes, lookup->scope);
	}
}

static const char *scope_string(const struct address_lookup *lookup, enum function_field field)
{
	const struct lines_part *lines = lookup->lines;
	uint64_t function = table_get(&lines->scopes, lookup->scope, SCOPE_FUNCTION);
	return string_or_null(lines->strings, table_get(&lines->functions, function, field));
}

static void explain_miss(const struct address_lookup *lookup, struct symd_answer *answer)
{
	if (lookup->symbols == &no_symbols)
		return;
	if (!segments_hold(lookup->symbols->segments, lookup->symbols->segment_count,
			   lookup->elf_addr)) {
		answer->status = SYMD_OUTSIDE_MODULE;
		answer->reason = NULL;
	} else if (answer->status == SYMD_OK) {
		answer->status = SYMD_NO_SYMBOL;
		answer->reason = scope_string(lookup, FUNCTION_PROBLEM);
	}
}

/* Fills the chain's next link, and gives the rest of it. Returns how many links that has. */
static ALWAYS_INLINE uint32_t step_outwards(struct chain chain, struct frame_link *links,
					    struct chain *ret_rest)
{
	const struct lines_part *lines = chain.lines;
	uint64_t scope[SCOPE_FIELD_COUNT];
	table_get_fields(&lines->scopes, chain.scope, COUNT_OF(scope), scope);
	table_prefetch(&lines->functions, scope[SCOPE_FUNCTION]);
	table_prefetch(&lines->positions, chain.position);
	table_prefetch(&lines->scopes, scope[SCOPE_PARENT]);
	links[chain.link] =
		(struct frame_link){lines, (uint32_t)scope[SCOPE_FUNCTION], chain.position};
	*ret_rest = (struct chain){lines, (uint32_t)scope[SCOPE_PARENT],
				   (uint32_t)scope[SCOPE_CALL], chain.link + 1};
	return (uint32_t)scope[SCOPE_DEPTH];
}

static ALWAYS_INLINE void fill_symbol(const struct address_lookup *lookup,
				      struct symd_answer *answer)
{
	const struct symbols_part *symbols = lookup->symbols;
	uint64_t symbol[SYMBOL_NAME + 1];
	table_get_fields(&symbols->symbols, lookup->symbol, COUNT_OF(symbol), symbol);
	answer->symbol_name = string_or_null(symbols->strings, symbol[SYMBOL_NAME]);
	answer->symbol_start = symbols->bases[symbol[SYMBOL_BASE]] + symbol[SYMBOL_OFFSET];
	answer->symbol_size = symbol[SYMBOL_SIZE];
}

/* Fills in each symbol, and the first link of each address that gets frames. False when memory
 * ran out. */
static bool start_chains(struct address_block *block, struct answers *out)
{
	size_t frame_count = 0;
	struct chain *rest = block->chains;
	for (size_t i = 0; i < block->count; i++) {
		const struct address_lookup *lookup = &block->lookups[i];
		struct symd_answer *answer = &block->answers[i];
		fill_symbol(lookup, answer);
		answer->frame_count = 0;
		if (UNLIKELY(!array_reserve(&out->links, frame_count + 1)))
			return false;

		if (UNLIKELY((lookup->symbol | lookup->position) == 0) &&
		    !scope_string(lookup, FUNCTION_NAME)) {
			explain_miss(lookup, answer);
		} else if (LIKELY(!(block->addresses[i].flags & SYMD_DATA))) {
			struct chain chain = {lookup->lines, lookup->scope, lookup->position,
					      (uint32_t)frame_count};
			uint32_t depth = step_outwards(chain, out->links.items, rest);
			rest += depth != 0;
			answer->frame_count = depth + 1;
			frame_count += depth + 1;
		}
	}
	block->chain_count = rest - block->chains;
	block->frame_count = frame_count;
	return array_reserve(&out->links, frame_count);
}

/* Takes all chains outwards a level at a time; one that has ended drops out. */
static void walk_chains(struct address_block *block, struct frame_link *links)
{
	for (size_t count = block->chain_count; count;) {
		size_t kept = 0;
		for (size_t i = 0; i < count; i++)
			kept += step_outwards(block->chains[i], links, &block->chains[kept]) != 0;
		count = kept;
	}
}

static ALWAYS_INLINE struct symd_frame follow_link(struct frame_link link)
{
	uint64_t function[FUNCTION_LINE + 1], position[POSITION_FIELD_COUNT];
	table_get_fields(&link.lines->functions, link.function, COUNT_OF(function), function);
	table_get_fields(&link.lines->positions, link.position, COUNT_OF(position), position);

	uint64_t if_relative = -(uint64_t)(position[POSITION_FILE] == 0);
	uint64_t file = position[POSITION_FILE] + (if_relative & (function[FUNCTION_FILE] + 1)) - 1;
	return (struct symd_frame){
		.function = string_or_null(link.lines->strings, function[FUNCTION_NAME]),
		.file = string_or_null(link.lines->paths, file),
		.line = (uint32_t)(position[POSITION_LINE] +
				   (if_relative & function[FUNCTION_LINE])),
		.column = (uint32_t)position[POSITION_COLUMN],
		.discriminator = (uint32_t)position[POSITION_DISCRIMINATOR],
		.start_line = (uint32_t)function[FUNCTION_LINE],
	};
}

static void give_start_files(const struct frame_link *links, struct symd_frame *frames,
			     size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct lines_part *lines = links[i].lines;
		frames[i].file =
			string_or_null(lines->paths, table_get(&lines->functions, links[i].function,
							       FUNCTION_FILE));
	}
}

static void demangle(const struct address_block *block, const struct frame_link *link,
		     struct symd_frame *frame)
{
	enum part_kind symbol_names = part_kind_of_names(PART_SYMBOLS, block->flags);
	enum part_kind function_names = part_kind_of_names(PART_LINES, block->flags);
	for (size_t i = 0; i < block->count; i++) {
		struct symd_answer *answer = &block->answers[i];
		const struct part *symbols = block->addresses[i].module->parts[symbol_names];
		const struct part *lines = block->addresses[i].module->parts[function_names];
		if (symbols)
			answer->symbol_name = demangled_name(
				&symbols->demangled, block->lookups[i].symbol, answer->symbol_name);
		for (uint32_t j = 0; j < answer->frame_count; j++, link++, frame++)
			if (lines)
				frame->function = demangled_name(&lines->demangled, link->function,
								 frame->function);
	}
}

/* Hands each answer its frames. A physical function that DWARF does not name takes the symbol's. */
static void finish_answers(const struct address_block *block, const struct frame_link *links,
			   struct symd_frame *frames)
{
	size_t end = 0;
	for (struct symd_answer *answer = block->answers; answer < block->answers + block->count;
	     answer++) {
		answer->frames = frames + end;
		end += answer->frame_count;
		if (UNLIKELY(answer->frame_count == 0))
			continue;

		struct frame_link physical = links[end - 1];
		const struct table *functions = &physical.lines->functions;
		if (table_uses_field(functions, FUNCTION_PROBLEM) && !answer->reason)
			answer->reason = string_or_null(
				physical.lines->strings,
				table_get(functions, physical.function, FUNCTION_PROBLEM));
		if (!frames[end - 1].function)
			frames[end - 1].function = answer->symbol_name;
	}
}

static bool symbolize_block(struct address_block *block, struct answers *out)
{
	begin_searches(block);
	find_rows(block);
	if (!start_chains(block, out) || !array_reserve(&out->frames, block->frame_count + 1))
		return false;

	struct frame_link *links = out->links.items;
	struct symd_frame *frames = out->frames.items + out->frames.count;
	out->frames.count += block->frame_count;
	walk_chains(block, links);
	for (size_t i = 0; i < block->frame_count; i++)
		frames[i] = follow_link(links[i]);
	if (UNLIKELY(block->flags & SYMD_START_FILES))
		give_start_files(links, frames, block->frame_count);
	if (block->flags & NAME_FLAGS)
		demangle(block, links, frames);
	finish_answers(block, links, frames);
	return true;
}

typedef bool block_function(struct address_block *block, struct answers *out);

#ifdef __x86_64__
/* The same code, a tenth faster: reading a table is mostly shifts, which BMI2 makes cheap. */
static __attribute__((target("avx2,bmi2"), flatten)) bool
symbolize_block_avx2(struct address_block *block, struct answers *out)
{
	return symbolize_block(block, out);
}
#endif

static block_function *fastest_block_function(void)
{
#ifdef __x86_64__
	if (CPU_FEATURE_ACTIVE(AVX2) && CPU_FEATURE_ACTIVE(BMI2))
		return symbolize_block_avx2;
#endif
	return symbolize_block;
}

bool answers_append(struct answers *out, const struct symd_address *addresses, size_t count,
		    uint32_t flags)
{
	if (!array_reserve(&out->answers, count))
		return false;

	block_function *symbolize = fastest_block_function();
	struct address_block block;
	block.flags = flags;
	for (size_t done = 0; done < count; done += block.count) {
		block.addresses = addresses + done;
		block.answers = out->answers.items + out->answers.count + done;
		block.count = MIN(count - done, BLOCK_SIZE);
		if (!symbolize(&block, out))
			return false;
	}
	out->answers.count += count;
	return true;
}

void answers_find_frames(struct answers *answers)
{
	const struct symd_frame *frames = answers->frames.items;
	ARRAY_FOREACH(answer, &answers->answers) {
		answer->frames = frames;
		frames += answer->frame_count;
	}
}

int index_symbolize(const struct symd_address *addresses, size_t count, uint32_t flags,
		    struct answers *out, struct symd_error *err)
{
	size_t capacity = out->frames.capacity;
	out->answers.count = out->frames.count = 0;
	if (!answers_append(out, addresses, count, flags))
		return fail_memory(err, "symbolizing");
	if (out->frames.capacity != capacity)
		answers_find_frames(out);
	return 0;
}

void answers_clear(struct answers *answers)
{
	free(answers->answers.items);
	free(answers->frames.items);
	free(answers->links.items);
	*answers = (struct answers){0};
}
