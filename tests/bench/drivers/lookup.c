/* Times batched lookups of whole inline chains. The peer in ../gimli does the same work. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "driver.h"

enum {
	BATCH = 4096,
	PASSES = 10,
};

struct totals {
	uint64_t frames;
	uint64_t lines;
};

static struct totals look_up_all(const struct workload *w, size_t batch)
{
	struct totals totals = {0};

	for (size_t at = 0; at < w->count; at += batch) {
		size_t count = MIN(batch, w->count - at);
		const struct symd_answer *answers;
		struct symd_error error;

		check(symd_symbolize(w->symd, w->addresses + at, count, 0, w->result, &answers,
				     &error),
		      &error);
		for (size_t i = 0; i < count; i++) {
			totals.frames += answers[i].frame_count;
			totals.lines += answers[i].frame_count ? answers[i].frames[0].line : 0;
		}
	}
	return totals;
}

int main(int argc, char **argv)
{
	if (argc != 4 && argc != 5)
		errx(2, "usage: lookup mapped|socket MODULE ADDRESS_FILE [BATCH_SIZE]");

	size_t batch = argc == 5 ? strtoul(argv[4], NULL, 10) : BATCH;
	uint32_t flags = strcmp(argv[1], "socket") == 0 ? SYMD_NO_MAP : 0;
	struct workload w = workload_open(flags, argv[2], SYMD_PART_LINES, argv[3]);
	size_t heap_before = heap_bytes();
	struct totals totals = look_up_all(&w, batch);
	uint64_t best_ns = UINT64_MAX;

	for (int pass = 0; pass < PASSES; pass++) {
		uint64_t started_ns = now_ns();
		totals = look_up_all(&w, batch);
		uint64_t elapsed_ns = now_ns() - started_ns;
		best_ns = MIN(best_ns, elapsed_ns);
	}

	printf("{\"ns\": %.1f, \"frames\": %ju, \"lines\": %ju, \"heap_bytes\": %zu}\n",
	       (double)best_ns / (double)w.count, (uintmax_t)totals.frames, (uintmax_t)totals.lines,
	       heap_bytes() - heap_before);
	workload_close(&w);
	return 0;
}
