/* Times filling an address space in scattered order, and then finding each mapping. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum {
	MAPPING_SIZE = 4096,
};

/* A multiplier that is odd permutes the 32-bit numbers. */
static uint64_t start_of(size_t index)
{
	return (uint64_t)(uint32_t)(index * 0x9e3779b1) * MAPPING_SIZE;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: mappings COUNT");

	size_t count = strtoul(argv[1], NULL, 10);
	struct symd_error error;
	struct symd_space *space;
	struct symd *symd;
	check(symd_open(NULL, &symd, &error), &error);
	check(symd_space_new(symd, 0, &space, &error), &error);

	size_t heap_before = heap_bytes();
	uint64_t started_ns = now_ns();
	for (size_t i = 0; i < count; i++) {
		struct symd_mapping mapping = {.start = start_of(i),
					       .end = start_of(i) + MAPPING_SIZE};
		check(symd_space_map(space, &mapping, &error), &error);
	}
	for (size_t i = 0; i < count; i++)
		if (!symd_space_find(space, start_of(i)))
			errx(1, "mapping %zu is lost", i);

	printf("{\"ns\": %ju, \"heap_bytes\": %zu}\n", (uintmax_t)(now_ns() - started_ns),
	       heap_bytes() - heap_before);
	symd_space_free(space);
	symd_close(symd);
	return 0;
}
