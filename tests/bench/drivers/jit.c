/* usage: jit symd|array COUNT
 * Inserts symbols in random order, and after each looks up a random one of those so far: in
 * libsymd's table, and in a sorted array with a sorted tail that is merged in when it reaches the
 * square root of the array's length. Both copy each name. */
#include <stdio.h>

#include "base/sort.h"
#include "driver.h"

#define SYMBOL_SIZE 64
#define SPACING 128
#define NAME "JS:*render /srv/app/view.js:120:17"

struct entry {
	uint64_t start;
	char *name;
};

struct sorted_table {
	struct entry *array, *tail;
	size_t count, tail_count;
};

static void *must(void *memory)
{
	if (!memory)
		abort();
	return memory;
}

static uint64_t random_below(uint64_t *state, uint64_t limit)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (*state >> 32) * limit >> 32;
}

static void merge_tail(struct sorted_table *t)
{
	size_t to = t->count + t->tail_count, from = t->count;
	for (t->count = to; t->tail_count;)
		t->array[--to] = from && t->array[from - 1].start > t->tail[t->tail_count - 1].start
					 ? t->array[--from]
					 : t->tail[--t->tail_count];
}

static void sorted_add(struct sorted_table *t, uint64_t start)
{
	size_t at = count_keys_up_to(t->tail, t->tail_count, sizeof(struct entry), start);
	memmove(t->tail + at + 1, t->tail + at, (t->tail_count++ - at) * sizeof(struct entry));
	t->tail[at] = (struct entry){start, must(strdup(NAME))};
	if (t->tail_count * t->tail_count > t->count)
		merge_tail(t);
}

static const struct entry *search(const struct entry *entries, size_t count, uint64_t address)
{
	size_t at = count_keys_up_to(entries, count, sizeof(*entries), address);
	return at && address - entries[at - 1].start < SYMBOL_SIZE ? &entries[at - 1] : NULL;
}

static double time_sorted_array(const uint64_t *starts, const uint64_t *probes, size_t count)
{
	struct sorted_table t = {must(calloc(count, sizeof(struct entry))),
				 must(calloc(count, sizeof(struct entry))), 0, 0};
	uint64_t began = now_ns();
	for (size_t i = 0; i < count; i++) {
		sorted_add(&t, starts[i]);
		if (!search(t.tail, t.tail_count, probes[i]))
			must((void *)search(t.array, t.count, probes[i]));
	}
	double ns = (double)(now_ns() - began) / (double)count;
	merge_tail(&t);
	while (t.count)
		free(t.array[--t.count].name);
	free(t.array);
	free(t.tail);
	return ns;
}

static double time_symd(const uint64_t *starts, const uint64_t *probes, size_t count)
{
	struct symd_jit *jit = must(symd_jit_new());
	struct symd_error error;
	uint64_t began = now_ns();
	for (size_t i = 0; i < count; i++) {
		check(symd_jit_add(jit,
				   &(struct symd_jit_symbol){starts[i], SYMBOL_SIZE, .name = NAME},
				   &error),
		      &error);
		must((void *)symd_jit_find(jit, probes[i]));
	}
	double ns = (double)(now_ns() - began) / (double)count;
	symd_jit_free(jit);
	return ns;
}

int main(int argc, char **argv)
{
	size_t count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	if (count == 0)
		return EXIT_FAILURE;
	AUTO_FREE uint64_t *starts = must(calloc(count, sizeof(*starts)));
	AUTO_FREE uint64_t *probes = must(calloc(count, sizeof(*probes)));
	uint64_t state = 1;
	for (size_t i = 0; i < count; i++) {
		size_t other = random_below(&state, i + 1);
		starts[i] = starts[other];
		starts[other] = 0x7f0000000000 + i * SPACING;
	}
	for (size_t i = 0; i < count; i++)
		probes[i] = starts[random_below(&state, i + 1)] + random_below(&state, SYMBOL_SIZE);

	printf("%.1f\n", (strcmp(argv[1], "symd") == 0 ? time_symd
						       : time_sorted_array)(starts, probes, count));
	return 0;
}
