/* Times batched lookups of whole inline chains. The peer in ../gimli does the same work. */
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "driver.h"

enum {
	BATCH = 4096,
	PASSES = 30,
};

struct totals {
	uint64_t frames;
	uint64_t lines;
};

static struct totals look_up_all(const struct workload *w)
{
	struct totals totals = {0};

	for (size_t at = 0; at < w->count; at += BATCH) {
		size_t count = MIN(BATCH, w->count - at);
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
	if (argc != 4)
		errx(2, "usage: lookup mapped|socket MODULE ADDRESS_FILE");

	uint32_t flags = strcmp(argv[1], "socket") == 0 ? SYMD_NO_MAP : 0;
	struct workload w = workload_open(flags, argv[2], SYMD_PART_LINES, argv[3]);
	struct totals totals = look_up_all(&w);
	uint64_t best_ns = UINT64_MAX;

	for (int pass = 0; pass < PASSES; pass++) {
		uint64_t started_ns = now_ns();
		totals = look_up_all(&w);
		uint64_t elapsed_ns = now_ns() - started_ns;
		best_ns = MIN(best_ns, elapsed_ns);
	}

	printf("{\"ns\": %.1f, \"frames\": %ju, \"lines\": %ju}\n",
	       (double)best_ns / (double)w.count, (uintmax_t)totals.frames,
	       (uintmax_t)totals.lines);
	workload_close(&w);
	return 0;
}
