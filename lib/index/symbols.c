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

/* ---- Names to addresses ---- */

static bool is_named(const char *string, struct bytes name)
{
	return string && bytes_equal(bytes_of(string, strlen(string)), name);
}

/* `version` is NULL for any. */
static bool find_symbols(const struct symbols_part *part, struct bytes name,
			 const struct bytes *version, size_t name_index, match_array *matches)
{
	uint32_t bucket = symbols_name_bucket(name, part->buckets.count - 1);
	uint64_t end = table_get(&part->buckets, bucket + 1, 0);
	for (uint64_t i = table_get(&part->buckets, bucket, 0); i < end; i++) {
		uint32_t symbol = table_get32(&part->by_name, i, 0);
		struct symd_match match = {
			.name_index = name_index,
			.elf_addr = symbol_start(part, symbol),
			.size = table_get(&part->symbols, symbol, SYMBOL_SIZE),
			.version = symbol_string(part, symbol, SYMBOL_VERSION),
		};
		if (is_named(symbol_string(part, symbol, SYMBOL_NAME), name) &&
		    (!version || is_named(match.version, *version)) && !array_push(matches, match))
			return false;
	}
	return true;
}

static bool find_versioned(const struct symbols_part *part, struct bytes name, size_t name_index,
			   match_array *matches)
{
	const uint8_t *end = name.data + name.size;
	const uint8_t *at = memchr(name.data, '@', name.size);
	if (!at)
		return true;

	const uint8_t *start = at + 1 < end && at[1] == '@' ? at + 2 : at + 1;
	struct bytes version = bytes_of(start, end - start);
	return find_symbols(part, bytes_of(name.data, at - name.data), &version, name_index,
			    matches);
}

static bool find_sections(const struct symbols_part *part, struct bytes name, size_t name_index,
			  match_array *matches)
{
	for (size_t i = 0; i < part->section_count; i++) {
		const struct section *section = &part->sections[i];
		struct symd_match match = {name_index, section->elf_addr, section->size, NULL};
		if (is_named(string_or_null(part->strings, section->name), name) &&
		    !array_push(matches, match))
			return false;
	}
	return true;
}

bool symbols_find(const struct symbols_part *symbols, struct bytes name, size_t name_index,
		  match_array *matches)
{
	if (name.size == 0)
		return true;

	/* The whole name comes first, since "name@plt" has no version. */
	size_t before = matches->count;
	bool ok = find_symbols(symbols, name, NULL, name_index, matches);
	if (ok && matches->count == before)
		ok = find_versioned(symbols, name, name_index, matches);
	if (ok && matches->count == before)
		ok = find_sections(symbols, name, name_index, matches);
	return ok;
}
