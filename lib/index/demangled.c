#include "index/demangled.h"

int demangled_part_open(void *contents, const struct container *container, struct symd_error *err)
{
	struct demangled_part *part = contents;
	int r = table_open(&part->names, container, CHUNK_DEMANGLED_NAMES, err);
	return r < 0 ? r : container_strings(container, CHUNK_STRINGS, &part->strings, err);
}

int demangled_part_validate(const void *contents, struct symd_error *err)
{
	const struct demangled_part *part = contents;
	if (!table_all_below(&part->names, 0, part->strings.size))
		return fail_damaged(err, CHUNK_DEMANGLED_NAMES, "a name lies outside the strings");
	return 0;
}
