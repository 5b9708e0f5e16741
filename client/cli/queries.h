/* The loop of a program that answers one query a line, for a caller that may wait for each. */
#pragma once

#include "cli/cli.h"

/* Appends its answer to the console's output. */
typedef int query_handler(void *context, const char *query, struct symd_error *err);

/* Answers each operand or, if there is none, each line of standard input. Nothing stays unwritten
 * while it waits for more. */
int answer_queries(struct cli *cli, query_handler *answer, void *context, struct symd_error *err);
