/* A peer: times Sentry's SymCache, through the C library inside its Python package. It converts a
 * debug file, and then does the work of lookup.c. */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>

#include "base/array.h"
#include "driver.h"

#define PASSES 3

struct locations {
	void *items;
	size_t count;
};

struct symbolic {
	void *(*archive_open)(const char *path);
	void *(*archive_get_object)(const void *archive, size_t index);
	void *(*symcache_from_object)(const void *object);
	size_t (*symcache_get_size)(const void *cache);
	struct locations (*symcache_lookup)(const void *cache, uint64_t address);
	void (*lookup_result_free)(struct locations *locations);
};

static void *find(void *library, const char *name)
{
	void *function = library ? dlsym(library, name) : NULL;
	if (!function)
		errx(1, "%s", dlerror());
	return function;
}

static struct symbolic load(const char *path)
{
	void *library = dlopen(path, RTLD_NOW);
	return (struct symbolic){
		.archive_open = find(library, "symbolic_archive_open"),
		.archive_get_object = find(library, "symbolic_archive_get_object"),
		.symcache_from_object = find(library, "symbolic_symcache_from_object"),
		.symcache_get_size = find(library, "symbolic_symcache_get_size"),
		.symcache_lookup = find(library, "symbolic_symcache_lookup"),
		.lookup_result_free = find(library, "symbolic_lookup_result_free"),
	};
}

int main(int argc, char **argv)
{
	FILE *file = argc == 5 ? fopen(argv[4], "re") : NULL;
	if (!file)
		errx(2, "usage: symcache LIBRARY DEBUG_FILE FIRST_SEGMENT_ADDRESS ADDRESS_FILE");
	AUTO_ARRAY(uint64_t) addresses = {0};
	for (char line[64]; fgets(line, sizeof(line), file);)
		if (!array_push(&addresses, strtoull(line, NULL, 16) - strtoull(argv[3], NULL, 0)))
			err(1, "%s", argv[4]);
	fclose(file);

	struct symbolic symbolic = load(argv[1]);
	uint64_t started_ns = now_ns();
	void *archive = symbolic.archive_open(argv[2]);
	void *object = archive ? symbolic.archive_get_object(archive, 0) : NULL;
	void *cache = object ? symbolic.symcache_from_object(object) : NULL;
	if (!cache)
		errx(1, "symbolic cannot convert %s", argv[2]);
	uint64_t convert_ns = now_ns() - started_ns;

	uint64_t best_ns = UINT64_MAX;
	size_t frame_count = 0;
	for (int pass = 0; pass < PASSES; pass++) {
		frame_count = 0;
		started_ns = now_ns();
		ARRAY_FOREACH(address, &addresses) {
			struct locations found = symbolic.symcache_lookup(cache, *address);
			frame_count += found.count;
			symbolic.lookup_result_free(&found);
		}
		uint64_t elapsed_ns = now_ns() - started_ns;
		best_ns = MIN(best_ns, elapsed_ns);
	}
	printf("{\"ns\": %.1f, \"frames\": %zu, \"convert_ns\": %ju, \"bytes\": %zu}\n",
	       (double)best_ns / (double)addresses.count, frame_count, (uintmax_t)convert_ns,
	       symbolic.symcache_get_size(cache));
	return 0;
}
