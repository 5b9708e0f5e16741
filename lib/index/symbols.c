#include "index/symbols.h"

#include "base/hash.h"

static int open_layout(struct symbols_part *part, const struct container *container,
		       struct symd_error *err)
{
	struct bytes facts = container_chunk(container, CHUNK_MODULE);
	if (facts.size < sizeof(*part->facts))
		return fail_damaged(err, CHUNK_MODULE, "it is missing or too short");
	part->facts = (const void *)facts.data;

	int r = container_array(container, CHUNK_SEGMENTS, sizeof(*part->segments), &part->segments,
				&part->segment_count, err);
	if (r >= 0)
		r = container_array(container, CHUNK_SECTIONS, sizeof(*part->sections),
				    &part->sections, &part->section_count, err);
	if (r >= 0)
		r = container_array(container, CHUNK_STACK_SIZES, sizeof(*part->stack_sizes),
				    &part->stack_sizes, &part->stack_size_count, err);
	return r;
}

int symbols_part_open(void *contents, const struct container *container, struct symd_error *err)
{
	struct symbols_part *part = contents;
	int r = open_layout(part, container, err);
	if (r >= 0)
		r = address_map_open(&part->map, container, CHUNK_SYMBOL_MAP, err);
	if (r >= 0)
		r = table_open(&part->rows, container, CHUNK_SYMBOL_ROWS, err);
	if (r >= 0)
		r = table_open(&part->symbols, container, CHUNK_SYMBOLS, err);
	if (r >= 0)
		r = container_array(container, CHUNK_SYMBOL_BASES, sizeof(*part->bases),
				    &part->bases, &part->base_count, err);
	if (r >= 0)
		r = table_open(&part->buckets, container, CHUNK_NAME_BUCKETS, err);
	if (r >= 0)
		r = table_open(&part->by_name, container, CHUNK_NAME_ORDER, err);
	if (r >= 0)
		r = container_strings(container, CHUNK_STRINGS, &part->strings, err);
	return r;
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
