#include "index/listing.h"

void listing_clear(struct listing *listing)
{
	free(listing->symbols.items);
	free(listing->rows.items);
	*listing = (struct listing){0};
}

/* Lists the current range from `next_addr` up to `end`, or until it has reached the limit, and
 * leaves `next_addr` where it stopped. */
typedef bool list_step(const struct symd_module *module, struct listing *listing, uint64_t end,
		       size_t limit);

static bool list_ranges(const struct symd_module *module, struct listing *listing, size_t limit,
			list_step *step)
{
	for (; listing->next_range < listing->range_count; listing->next_range++) {
		struct symd_range range = listing->ranges[listing->next_range];
		listing->next_addr = MAX(listing->next_addr, range.start);
		if (!step(module, listing, range.end, limit))
			return false;
		if (listing->next_addr < range.end)
			break;
		listing->next_addr = 0;
	}
	return true;
}

static bool is_first_symbol_at(const struct symbols_part *part, uint32_t symbol, uint64_t elf_addr)
{
	return symbol && symbol < part->symbols.count && symbol_start(part, symbol) == elf_addr &&
	       (symbol == 1 || symbol_start(part, symbol - 1) < elf_addr);
}

/* The first symbol that starts at or after `elf_addr`. It is nearly always `guess`, or else the one
 * that covers the address, which saves the search. */
static uint32_t first_symbol_from(const struct symbols_part *part, uint64_t elf_addr,
				  uint32_t guess)
{
	if (is_first_symbol_at(part, guess, elf_addr))
		return guess;
	guess = table_get32(&part->rows, address_map_find(&part->map, elf_addr), 0);
	if (is_first_symbol_at(part, guess, elf_addr))
		return guess;

	uint32_t low = 1, high = part->symbols.count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (symbol_start(part, middle) < elf_addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static uint32_t listed_flags(uint64_t flags)
{
	uint32_t kind = flags & SYMBOL_IS_CODE ? SYMD_SYMBOL_FUNCTION : SYMD_SYMBOL_OBJECT;
	return (flags & SYMBOL_IS_TYPED ? kind : 0) |
	       (flags & SYMBOL_IS_GLOBAL ? SYMD_SYMBOL_GLOBAL : 0) |
	       (flags & SYMBOL_IS_WEAK ? SYMD_SYMBOL_WEAK : 0);
}

static struct symd_symbol describe_symbol(const struct symd_module *module,
					  const struct listing *listing, uint32_t symbol)
{
	const struct symbols_part *part = &module->parts[PART_SYMBOLS]->symbols;
	const struct part *companion =
		module->parts[part_kind_of_names(PART_SYMBOLS, listing->name_flags)];
	const char *name = symbol_string(part, symbol, SYMBOL_NAME);
	if (listing->name_flags && companion)
		name = demangled_name(&companion->demangled, symbol, name);
	return (struct symd_symbol){
		.range_index = listing->next_range,
		.name = name ? name : "",
		.version = symbol_string(part, symbol, SYMBOL_VERSION),
		.elf_addr = symbol_start(part, symbol),
		.size = table_get(&part->symbols, symbol, SYMBOL_SIZE),
		.flags = listed_flags(table_get(&part->symbols, symbol, SYMBOL_FLAGS)),
	};
}

static bool list_symbols(const struct symd_module *module, struct listing *listing, uint64_t end,
			 size_t limit)
{
	const struct symbols_part *part = &module->parts[PART_SYMBOLS]->symbols;
	uint32_t first = first_symbol_from(part, listing->next_addr, listing->last_symbol + 1);
	for (uint32_t symbol = first; symbol < part->symbols.count; symbol++) {
		uint64_t start = symbol_start(part, symbol);
		if (start >= end)
			break;
		bool is_alias = symbol > first && start <= listing->next_addr;
		listing->next_addr = MAX(listing->next_addr, start);
		if (listing->symbols.count >= limit && !is_alias)
			return true;
		if (!array_push(&listing->symbols, describe_symbol(module, listing, symbol)))
			return false;
		listing->last_symbol = symbol;
	}
	listing->next_addr = end;
	return true;
}

/* The row of `map` that covers `elf_addr`. Lowers `*end` to where it ends. */
static uint32_t clip_to_row(const struct address_map *map, uint64_t elf_addr, uint64_t *end)
{
	struct address_probe probe = address_map_begin(map, elf_addr);
	uint32_t row = address_map_finish(map, probe);
	uint64_t row_start, row_end;
	address_map_bounds(map, probe, row, &row_start, &row_end);
	/* Validation does not promise that keys ascend. */
	if (row_end > elf_addr)
		*end = MIN(*end, row_end);
	return row;
}

/* Ends `row` where its frames change, and says whether it has any. */
static bool clip_to_lines(const struct lines_part *lines, struct symd_row *row)
{
	uint32_t number = clip_to_row(&lines->map, row->start, &row->end);
	uint32_t scope = table_get32(&lines->rows, number, ROW_SCOPE);
	uint32_t function = table_get32(&lines->scopes, scope, SCOPE_FUNCTION);
	row->compiler = table_get32(&lines->functions, function, FUNCTION_COMPILER);
	return table_get(&lines->rows, number, ROW_POSITION) ||
	       table_get(&lines->functions, function, FUNCTION_NAME);
}

static bool list_rows(const struct symd_module *module, struct listing *listing, uint64_t end,
		      size_t limit)
{
	const struct symbols_part *symbols = &module->parts[PART_SYMBOLS]->symbols;
	const struct part *lines = module->parts[PART_LINES];
	while (listing->next_addr < end && listing->rows.count < limit) {
		struct symd_row row = {listing->next_range, listing->next_addr, end,
				       SYMD_COMPILER_UNKNOWN};
		bool has_symbol = table_get(&symbols->rows,
					    clip_to_row(&symbols->map, row.start, &row.end), 0);
		bool has_frames = lines && clip_to_lines(&lines->lines, &row);
		if ((has_symbol || has_frames) && !array_push(&listing->rows, row))
			return false;
		listing->next_addr = row.end;
	}
	return true;
}

bool index_list_symbols(const struct symd_module *module, struct listing *listing, size_t limit)
{
	return list_ranges(module, listing, limit, list_symbols);
}

bool index_list_rows(const struct symd_module *module, struct listing *listing, size_t limit)
{
	return list_ranges(module, listing, limit, list_rows);
}
