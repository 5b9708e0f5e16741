#include "index/call_sites.h"

void call_sites_part_open(void *contents, struct part_reader *reader)
{
	struct call_sites_part *part = contents;
	part->base = part_reader_struct(reader, CHUNK_CALL_BASE, sizeof(*part->base));
	table_open(&part->ranges, reader, CHUNK_CALLER_RANGES);
	table_open(&part->calls, reader, CHUNK_CALLS);
	table_open(&part->tail_calls, reader, CHUNK_TAIL_CALLS);
	part->strings = part_reader_strings(reader, CHUNK_STRINGS);
}

static int validate_order(const struct table *table, const char *id, struct symd_error *err)
{
	for (size_t i = 1; i < table->count; i++)
		if (table_get(table, i, 0) < table_get(table, i - 1, 0))
			return fail_damaged(err, id, "it is out of order");
	return 0;
}

static int validate_sites(const struct table *sites, const char *id, struct bytes strings,
			  struct symd_error *err)
{
	if (!table_all_below(sites, SITE_NAME, strings.size))
		return fail_damaged(err, id, "a name lies outside the strings");
	for (size_t i = MAX_TAIL_CALLS; i < sites->count; i++)
		if (table_get(sites, i, SITE_KEY) == table_get(sites, i - MAX_TAIL_CALLS, SITE_KEY))
			return fail_damaged(err, id, "too many sites have one key");
	return validate_order(sites, id, err);
}

int call_sites_part_validate(const void *contents, struct symd_error *err)
{
	const struct call_sites_part *part = contents;
	int r = validate_order(&part->ranges, CHUNK_CALLER_RANGES, err);
	if (r == 0)
		r = validate_sites(&part->calls, CHUNK_CALLS, part->strings, err);
	return r < 0 ? r : validate_sites(&part->tail_calls, CHUNK_TAIL_CALLS, part->strings, err);
}

/* How many records have a first field of at most `key`. */
static size_t count_up_to(const struct table *table, uint64_t key)
{
	size_t low = 0, high = table->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table_get(table, middle, 0) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static uint64_t elf_addr_of(const struct call_sites_part *part, uint64_t stored)
{
	return stored ? *part->base + stored - 1 : SYMD_NO_ADDRESS;
}

/* The stored entry of the function that holds a stored address, or 0. */
static uint64_t find_entry(const struct table *ranges, uint64_t stored)
{
	size_t count = count_up_to(ranges, stored);
	if (!count || stored - table_get(ranges, count - 1, CALLER_RANGE_START) >=
			      table_get(ranges, count - 1, CALLER_RANGE_SIZE))
		return 0;
	return table_get(ranges, count - 1, CALLER_RANGE_ENTRY);
}

static bool list_sites(const struct call_sites_part *part, const struct table *table, uint64_t key,
		       struct arena *arena, struct symd_call_sites *answer)
{
	size_t end = count_up_to(table, key), first = end;
	while (first && table_get(table, first - 1, SITE_KEY) == key)
		first--;
	if (first == end)
		return true;
	struct symd_call_site *sites = arena_array(arena, end - first, sizeof(*sites));
	if (!sites)
		return false;

	enum site_field place = table == &part->calls ? SITE_KEY : SITE_ADDRESS;
	for (size_t i = first; i < end; i++)
		sites[answer->site_count++] = (struct symd_call_site){
			.elf_addr = elf_addr_of(part, table_get(table, i, place)),
			.flags = table_get(table, i, SITE_IS_EXACT) ? 0 : SYMD_RETURN_ADDRESS,
			.target_addr = elf_addr_of(part, table_get(table, i, SITE_TARGET)),
			.target_name =
				string_or_null(part->strings, table_get(table, i, SITE_NAME)),
		};
	answer->sites = sites;
	return true;
}

bool call_sites_find(const struct call_sites_part *part, uint64_t elf_addr, bool is_return,
		     struct arena *arena, struct symd_call_sites *answer)
{
	uint64_t stored = elf_addr - *part->base + 1;
	uint64_t entry = find_entry(&part->ranges, stored - is_return);
	answer->entry_addr = elf_addr_of(part, entry);
	if (!entry || (!is_return && stored != entry))
		return true;
	return list_sites(part, is_return ? &part->calls : &part->tail_calls, stored, arena,
			  answer);
}
