/* Which tail calls must have led from a call to the function that is running. */
#pragma once

#include "crash/call_graph.h"

/* Its arrays are reused from one search to the next. The caller sets `graph`. */
struct chain_search {
	struct call_graph *graph;
	uint64_t serial;
	ARRAY(struct graph_function *) functions;
	ARRAY(struct graph_call *) chain; /* what was found, the last tail call first */
};

void chain_search_clear(struct chain_search *search);

/* Finds the tail calls with which all ways from `call` to `callee` begin or end. There are none if
 * any way leads to where nothing is known, since that one might have been taken. */
int chain_search_run(struct chain_search *search, struct graph_call *call,
		     struct graph_function *callee, struct symd_error *err);
