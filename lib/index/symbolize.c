/* A lookup is a chain of dependent loads, most of which miss the cache. So a block of addresses
 * goes through them together: each pass takes one step for every address and prefetches the next.
 * The passes avoid branches that depend on the address, which no predictor could learn. */
#include "index/symbolize.h"

#include <elf.h>

#define BLOCK_SIZE 64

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
		&whole_space, one_row, zeros, 1, 1, 1, 0                                           \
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

static void find_rows(struct address_block *block)
{
	struct address_lookup *end = block->lookups + block->count;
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
		lookup->symbol = table_get32(&lookup->symbols->rows, lookup->symbol_row, 0);
		lookup->scope = table_get32(&lines->rows, lookup->line_row, ROW_SCOPE);
		lookup->position = table_get32(&lines->rows, lookup->line_row, ROW_POSITION);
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

/* Fills in each symbol, and starts the chain of each address that gets frames. */
static void start_chains(struct address_block *block)
{
	size_t frame_count = 0;
	struct chain *chain = block->chains;
	for (size_t i = 0; i < block->count; i++) {
		const struct address_lookup *lookup = &block->lookups[i];
		const struct symbols_part *symbols = lookup->symbols;
		struct symd_answer *answer = &block->answers[i];
		answer->symbol_name = symbol_string(symbols, lookup->symbol, SYMBOL_NAME);
		answer->symbol_start = symbol_start(symbols, lookup->symbol);
		answer->symbol_size = table_get(&symbols->symbols, lookup->symbol, SYMBOL_SIZE);
		answer->frame_count = 0;

		if (UNLIKELY((lookup->symbol | lookup->position) == 0) &&
		    !scope_string(lookup, FUNCTION_NAME)) {
			explain_miss(lookup, answer);
		} else if (LIKELY(!(block->addresses[i].flags & SYMD_DATA))) {
			*chain++ = (struct chain){lookup->lines, lookup->scope, lookup->position,
						  (uint32_t)frame_count};
			answer->frame_count =
				table_get32(&lookup->lines->scopes, lookup->scope, SCOPE_DEPTH) + 1;
			frame_count += answer->frame_count;
		}
	}
	block->chain_count = chain - block->chains;
	block->frame_count = frame_count;
}

/* Takes all chains outwards a level at a time; one that has ended drops out. */
static void walk_chains(struct address_block *block, struct frame_link *links)
{
	for (size_t count = block->chain_count; count;) {
		size_t kept = 0;
		for (size_t i = 0; i < count; i++) {
			struct chain chain = block->chains[i];
			const struct lines_part *lines = chain.lines;
			uint32_t function =
				table_get32(&lines->scopes, chain.scope, SCOPE_FUNCTION);
			uint32_t parent = table_get32(&lines->scopes, chain.scope, SCOPE_PARENT);
			uint32_t call = table_get32(&lines->scopes, chain.scope, SCOPE_CALL);
			bool is_inlined = table_get(&lines->scopes, chain.scope, SCOPE_DEPTH) != 0;

			table_prefetch(&lines->functions, function);
			table_prefetch(&lines->positions, chain.position);
			table_prefetch(&lines->scopes, parent);
			links[chain.link] = (struct frame_link){lines, function, chain.position};
			block->chains[kept] = (struct chain){lines, parent, call, chain.link + 1};
			kept += is_inlined;
		}
		count = kept;
	}
}

static ALWAYS_INLINE struct symd_frame follow_link(struct frame_link link)
{
	const struct table *functions = &link.lines->functions;
	const struct table *positions = &link.lines->positions;
	uint64_t name = table_get(functions, link.function, FUNCTION_NAME);
	uint32_t start_line = table_get32(functions, link.function, FUNCTION_LINE);
	uint64_t file = table_get(positions, link.position, POSITION_FILE);
	uint32_t line = table_get32(positions, link.position, POSITION_LINE);

	uint64_t if_relative = -(uint64_t)(file == 0);
	file += (if_relative & (table_get(functions, link.function, FUNCTION_FILE) + 1)) - 1;
	return (struct symd_frame){
		.function = string_or_null(link.lines->strings, name),
		.file = string_or_null(link.lines->paths, file),
		.line = line + ((uint32_t)if_relative & start_line),
		.column = table_get32(positions, link.position, POSITION_COLUMN),
		.discriminator = table_get32(positions, link.position, POSITION_DISCRIMINATOR),
		.start_line = start_line,
	};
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
		uint64_t problem =
			table_get(&physical.lines->functions, physical.function, FUNCTION_PROBLEM);
		if (UNLIKELY(problem) && !answer->reason)
			answer->reason = string_or_null(physical.lines->strings, problem);
		if (!frames[end - 1].function)
			frames[end - 1].function = answer->symbol_name;
	}
}

static bool symbolize_block(struct address_block *block, struct answers *out)
{
	begin_searches(block);
	find_rows(block);
	start_chains(block);
	if (!array_reserve(&out->links, block->frame_count + 1) ||
	    !array_reserve(&out->frames, block->frame_count + 1))
		return false;

	struct frame_link *links = out->links.items;
	struct symd_frame *frames = out->frames.items + out->frames.count;
	out->frames.count += block->frame_count;
	walk_chains(block, links);
	for (size_t i = 0; i < block->frame_count; i++)
		frames[i] = follow_link(links[i]);
	if (block->flags & NAME_FLAGS)
		demangle(block, links, frames);
	finish_answers(block, links, frames);
	return true;
}

bool answers_append(struct answers *out, const struct symd_address *addresses, size_t count,
		    uint32_t flags)
{
	if (!array_reserve(&out->answers, count))
		return false;

	struct address_block block;
	block.flags = flags;
	for (size_t done = 0; done < count; done += block.count) {
		block.addresses = addresses + done;
		block.answers = out->answers.items + out->answers.count + done;
		block.count = MIN(count - done, BLOCK_SIZE);
		if (!symbolize_block(&block, out))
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
