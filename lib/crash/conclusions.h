/* The steps of report_conclude(), in order. Each is for a report with a crashed thread, and gives
 * false when memory ran out. */
#pragma once

#include "crash/report.h"

bool find_first_fault(struct report *report);
bool find_message(struct report *report, const struct report_lookups *lookups);
bool make_signature(struct report *report, const struct symd_answer *short_answers);
