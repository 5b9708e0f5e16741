/* Unwind parts for tests: from real files, from bytes of CFI, and from rules. */
#pragma once

#include "convert/builders/unwind_builder.h"
#include "convert/unwind.h"
#include "testing.h"

struct test_part {
	struct mapped_file file;
	struct container container;
	struct unwind_part part;
};

/* Both validate the part. `previous` may be NULL. */
struct test_part test_part_convert(const struct image *binary, const struct image *debug,
				   const struct test_part *previous);
/* Its one segment is code, and lies at its own offsets. */
struct test_part test_part_build(const struct unwind_builder *builder);
void test_part_clear(struct test_part *part);

/* Its `source` is RULE_SOURCE_NONE if there is none. */
struct symd_rule test_part_rule(const struct test_part *part, uint64_t elf_addr);

/* NULL if there is no such file. */
struct image *open_image_at(const char *path);
