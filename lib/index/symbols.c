#include "index/symbols.h"

#include "base/hash.h"

void symbols_part_open(void *contents, struct part_reader *reader)
{
	struct symbols_part *part = contents;
	part->facts = part_reader_struct(reader, CHUNK_MODULE, sizeof(*part->facts));
	part->segments = part_reader_array(reader, CHUNK_SEGMENTS, sizeof(*part->segments),
					   &part->segment_count);
	part->sections = part_reader_array(reader, CHUNK_SECTIONS, sizeof(*part->sections),
					   &part->section_count);
	part->stack_sizes = part_reader_array(reader, CHUNK_STACK_SIZES, sizeof(*part->stack_sizes),
					      &part->stack_size_count);

	address_map_open(&part->map, reader, CHUNK_SYMBOL_MAP);
	table_open(&part->rows, reader, CHUNK_SYMBOL_ROWS);
	table_open(&part->symbols, reader, CHUNK_SYMBOLS);
	part->bases = part_reader_array(reader, CHUNK_SYMBOL_BASES, sizeof(*part->bases),
					&part->base_count);
	table_open(&part->buckets, reader, CHUNK_NAME_BUCKETS);
	table_open(&part->by_name, reader, CHUNK_NAME_ORDER);
	part->strings = part_reader_strings(reader, CHUNK_STRINGS);
}

int symbols_part_validate(const void *contents, struct symd_error *err)
{
	const struct symbols_part *part = contents;
	const struct table *symbols = &part->symbols;
	if (part->rows.count != part->map.row_count)
		return fail_damaged(err, CHUNK_SYMBOL_ROWS, "it does not match the map");
	if (!table_all_below(&part->rows, 0, symbols->count))
		return fail_damaged(err, CHUNK_SYMBOL_ROWS, "a row's symbol does not exist");
	if (!table_all_below(symbols, SYMBOL_BASE, part->base_count))
		return fail_damaged(err, CHUNK_SYMBOLS, "a symbol's base does not exist");
	if (!table_all_below(symbols, SYMBOL_NAME, part->strings.size) ||
	    !table_all_below(symbols, SYMBOL_VERSION, part->strings.size))
		return fail_damaged(err, CHUNK_SYMBOLS, "a name lies outside the strings");
	if (part->buckets.count < 2 ||
	    !table_all_below(&part->buckets, 0, (uint64_t)part->by_name.count + 1))
		return fail_damaged(err, CHUNK_NAME_BUCKETS, "a bucket lies outside the list");
	if (!table_all_below(&part->by_name, 0, symbols->count))
		return fail_damaged(err, CHUNK_NAME_ORDER, "a symbol does not exist");
	for (size_t i = 0; i < part->section_count; i++)
		if (part->sections[i].name >= part->strings.size)
			return fail_damaged(err, CHUNK_SECTIONS, "a name lies outside the strings");
	return address_map_validate(&part->map, CHUNK_SYMBOL_MAP, err);
}

uint32_t symbols_name_bucket(struct bytes name, uint32_t bucket_count)
{
	return (uint32_t)((hash_bytes(name.data, name.size) >> 32) * bucket_count >> 32);
}
