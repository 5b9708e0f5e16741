#include "index/demangled.h"

void demangled_part_open(void *contents, struct part_reader *reader)
{
	struct demangled_part *part = contents;
	table_open(&part->names, reader, CHUNK_DEMANGLED_NAMES);
	part->strings = part_reader_strings(reader, CHUNK_STRINGS);
}

int demangled_part_validate(const void *contents, struct symd_error *err)
{
	const struct demangled_part *part = contents;
	if (!table_all_below(&part->names, 0, part->strings.size))
		return fail_damaged(err, CHUNK_DEMANGLED_NAMES, "a name lies outside the strings");
	return 0;
}
