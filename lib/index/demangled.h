/* The companion of a symbols or lines part: the source names of its symbols or functions. */
#pragma once

#include "index/table.h"

#define CHUNK_DEMANGLED_NAMES "names"

struct demangled_part {
	struct table names; /* one field: an offset in `strings`; 0 if the name stays as it is */
	struct bytes strings;
};

/* For its row in part.c. */
void demangled_part_open(void *contents, struct part_reader *reader);
int demangled_part_validate(const void *contents, struct symd_error *err);

/* The source name of the parent's item `index`, whose own name is `mangled`. */
static inline const char *demangled_name(const struct demangled_part *part, uint32_t index,
					 const char *mangled)
{
	uint64_t offset = index < part->names.count ? table_get(&part->names, index, 0) : 0;
	return offset ? (const char *)part->strings.data + offset : mangled;
}
