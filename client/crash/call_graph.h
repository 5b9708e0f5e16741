/* The tail calls between a process's functions, read as they are needed. */
#pragma once

#include <symd.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/intern.h"

/* A call or a tail call. */
struct graph_call {
	const struct symd_loaded_module *module;
	struct symd_call_site site;
	struct graph_function *from; /* of a tail call */
	struct graph_function *to;   /* once call_graph_follow() has seen it; NULL if unknown */
	bool is_followed;

	/* For a search. */
	struct graph_call *next_in; /* that leads to the same function */
	bool is_taken;
};

struct graph_function {
	const struct symd_loaded_module *module;
	uint64_t entry_addr;
	bool is_read;
	bool is_described;
	struct graph_call *tail_calls;
	size_t tail_call_count;

	/* For a search. */
	uint64_t search_serial;
	struct graph_call *first_in;
	bool reaches_callee;
};

struct graph_module {
	struct int_map functions;   /* from an entry address plus 1 to an index plus 1 */
	struct int_map definitions; /* from an interned name to its address plus 2; 1 for none */
};

/* The caller sets `symd` and `snapshot`. */
struct call_graph {
	struct symd *symd;
	const struct symd_snapshot *snapshot;
	struct symd_result *result;
	struct graph_module *modules; /* one for each of the snapshot's */
	ARRAY(struct graph_function *) functions;
	struct interner names;
	struct arena arena;
};

/* False when memory ran out. */
bool call_graph_init(struct call_graph *graph);
void call_graph_clear(struct call_graph *graph);

/* The one record of that function. NULL when memory ran out. */
struct graph_function *call_graph_function(struct call_graph *graph,
					   const struct symd_loaded_module *module,
					   uint64_t entry_addr);
/* Fills in its tail calls, unless that is done. */
int call_graph_read(struct call_graph *graph, struct graph_function *function,
		    struct symd_error *err);
/* Sets `to`, unless that is done. */
int call_graph_follow(struct call_graph *graph, struct graph_call *call, struct symd_error *err);

/* Where the module's global function of that name starts, or SYMD_NO_ADDRESS. */
int call_graph_find_global(struct call_graph *graph, const struct symd_loaded_module *module,
			   const char *name, uint64_t *ret, struct symd_error *err);
