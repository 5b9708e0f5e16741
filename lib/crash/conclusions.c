#include "crash/conclusions.h"

#include "base/error.h"

static void rate_module(struct report_module *module, const struct symd_answer *answer)
{
	bool is_of_address =
		answer->status == SYMD_NO_SYMBOL || answer->status == SYMD_OUTSIDE_MODULE;
	module->has_frames = true;
	if (module->status != SYMD_OK || answer->status == SYMD_OK || is_of_address)
		return;
	module->status = answer->status;
	module->reason = answer->reason;
}

int report_conclude(struct report *report, const struct report_lookups *lookups,
		    struct symd_error *err)
{
	ARRAY_FOREACH(thread, &report->threads)
		for (size_t i = 0; i < thread->frame_count; i++)
			if (thread->frames[i].module)
				rate_module(thread->frames[i].module,
					    thread->frames[i].site.answer);

	if (!report_crashed_thread(report) ||
	    (find_first_fault(report) && find_message(report, lookups) &&
	     make_signature(report, lookups->short_answers)))
		return 0;
	return fail_memory(err, "making a report");
}
