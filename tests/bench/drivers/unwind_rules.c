/* Times batches of unwind rules over the socket, and libdw's decoding of the same addresses. */
#include <err.h>
#include <stdio.h>

#include "base/compiler.h"
#include "samples.h"

enum {
	BATCH = 4096,
	PASSES = 15,
};

static size_t count_ours(const struct workload *w)
{
	size_t found = 0;
	for (size_t at = 0; at < w->count; at += BATCH) {
		size_t count = MIN(BATCH, w->count - at);
		const struct symd_rule_answer *answers;
		struct symd_error error;
		check(symd_unwind_rules(w->symd, w->addresses + at, count, w->result, &answers,
					&error),
		      &error);
		for (size_t i = 0; i < count; i++)
			found += answers[i].rule != NULL;
	}
	return found;
}

static size_t count_peers(const struct workload *w, Dwarf_CFI *cfi)
{
	size_t found = 0;
	for (size_t i = 0; i < w->count; i++) {
		AUTO_FREE Dwarf_Frame *frame = NULL;
		found += dwarf_cfi_addrframe(cfi, w->addresses[i].address, &frame) == 0;
	}
	return found;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: unwind_rules MODULE ADDRESS_FILE");
	struct workload w = workload_open(SYMD_NO_MAP, argv[1], SYMD_PART_UNWIND, argv[2]);
	Dwarf_CFI *cfi = peer_module_open(argv[1]).cfi;

	uint64_t best_ns = UINT64_MAX, peer_best_ns = UINT64_MAX;
	size_t found = 0, peer_found = 0;
	for (int pass = 0; pass < PASSES; pass++) {
		uint64_t started_ns = now_ns();
		found = count_ours(&w);
		uint64_t between_ns = now_ns();
		peer_found = count_peers(&w, cfi);
		peer_best_ns = MIN(peer_best_ns, now_ns() - between_ns);
		best_ns = MIN(best_ns, between_ns - started_ns);
	}
	printf("{\"ns\": %.1f, \"peer_ns\": %.1f, \"rules\": %zu, \"peer_rules\": %zu}\n",
	       (double)best_ns / (double)w.count, (double)peer_best_ns / (double)w.count, found,
	       peer_found);
	workload_close(&w);
	return 0;
}
