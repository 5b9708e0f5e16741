/* Times filling an address space, and then finding each mapping. */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

#define USAGE "usage: mappings COUNT [descending|scattered] [module]"

enum {
	MAPPING_SIZE = 4096,
};

/* mmap() hands out falling addresses. A multiplier that is odd permutes the 32-bit numbers. */
static uint64_t start_of(size_t index, bool descending)
{
	return (uint64_t)(uint32_t)(descending ? ~index : index * 0x9e3779b1) * MAPPING_SIZE;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, USAGE);
	size_t count = strtoul(argv[1], NULL, 10);
	bool descending = false;
	bool has_module = false;
	for (int i = 2; i < argc; i++) {
		if (strcmp(argv[i], "descending") == 0)
			descending = true;
		else if (strcmp(argv[i], "module") == 0)
			has_module = true;
		else if (strcmp(argv[i], "scattered") != 0)
			errx(2, USAGE);
	}

	struct symd_error error;
	struct symd_space *space;
	struct symd_module *module = NULL;
	struct symd *symd;
	check(symd_open(NULL, &symd, &error), &error);
	check(symd_space_new(symd, 0, &space, &error), &error);
	if (has_module)
		check(symd_module_open_build_id(symd, "any", 3, &module, &error), &error);

	size_t heap_before = heap_bytes();
	uint64_t started_ns = now_ns();
	for (size_t i = 0; i < count; i++) {
		uint64_t start = start_of(i, descending);
		struct symd_mapping mapping = {
			.start = start, .end = start + MAPPING_SIZE, .module = module};
		check(symd_space_map(space, &mapping, &error), &error);
	}
	for (size_t i = 0; i < count; i++)
		if (!symd_space_find(space, start_of(i, descending)))
			errx(1, "mapping %zu is lost", i);

	printf("{\"ns\": %ju, \"heap_bytes\": %zu}\n", (uintmax_t)(now_ns() - started_ns),
	       heap_bytes() - heap_before);
	symd_space_free(space);
	symd_module_close(module);
	symd_close(symd);
	return 0;
}
