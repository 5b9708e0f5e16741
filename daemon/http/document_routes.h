/* The routes that take a whole document, and return it with its addresses named; see documents/. */
#pragma once

#include "daemon/http/calls.h"

#define DOCUMENT_ROUTE(first_step) .takes_gzip = true, .answer = (first_step), .end = call_end

int minidump_answer(struct exchange *x, struct symd_error *err);
int profile_answer(struct exchange *x, struct symd_error *err);
int symbolication_answer(struct exchange *x, struct symd_error *err);
