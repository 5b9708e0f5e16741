#include "index/find.h"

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
