#include "perf/name_profile.h"

DEFINE_OWNED(symd_result, symd_result_free);

int name_profile(struct symd *symd, struct pprof_symbolizer *p, uint32_t flags,
		 struct symd_error *err)
{
	OWNED(symd_result) result = symd_result_new();
	OWNED(symd_result) linked_result = symd_result_new();
	if (!result || !linked_result)
		return fail_memory(err, "naming a profile's locations");

	int r;
	while ((r = pprof_next_batch(p, err)) > 0) {
		const struct symd_answer *answers, *linked;
		r = symd_symbolize(symd, p->addresses.items, p->addresses.count, flags, result,
				   &answers, err);
		if (r < 0)
			break;
		r = symd_symbolize(symd, p->addresses.items, p->addresses.count, 0, linked_result,
				   &linked, err);
		if (r < 0)
			break;
		pprof_take_answers(p, answers, linked);
	}
	return r;
}
