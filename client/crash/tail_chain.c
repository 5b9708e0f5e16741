/* gdb tries every path. This gives its answer in time that is linear in the tail calls met. */
#include "crash/tail_chain.h"

#define MAX_FUNCTIONS 1024

void chain_search_clear(struct chain_search *search)
{
	free(search->functions.items);
	free(search->chain.items);
}

/* False if there are too many. Their room is reserved. */
static bool meet(struct chain_search *search, struct graph_function *function)
{
	if (function->search_serial == search->serial)
		return true;
	if (search->functions.count == MAX_FUNCTIONS)
		return false;
	function->search_serial = search->serial;
	function->first_in = NULL;
	function->reaches_callee = false;
	search->functions.items[search->functions.count++] = function;
	return true;
}

/* Returns 1, or 0 if it is not known where all of its tail calls lead. */
static int expand(struct chain_search *search, struct graph_function *function,
		  struct symd_error *err)
{
	int r = call_graph_read(search->graph, function, err);
	if (r < 0 || !function->is_described)
		return r;
	for (size_t i = 0; i < function->tail_call_count; i++) {
		struct graph_call *call = &function->tail_calls[i];
		r = call_graph_follow(search->graph, call, err);
		if (r < 0 || !call->to || !meet(search, call->to))
			return r;
		call->is_taken = false;
		call->next_in = call->to->first_in;
		call->to->first_in = call;
	}
	return 1;
}

static void mark_ways_to(struct chain_search *search, struct graph_function *callee)
{
	struct graph_function **queue = search->functions.items;
	size_t count = 0;
	queue[count++] = callee;
	callee->reaches_callee = true;
	for (size_t i = 0; i < count; i++) {
		for (struct graph_call *call = queue[i]->first_in; call; call = call->next_in) {
			if (!call->from->reaches_callee)
				queue[count++] = call->from;
			call->from->reaches_callee = true;
		}
	}
}

static struct graph_call *only_way_on(const struct graph_function *function)
{
	struct graph_call *way = NULL;
	for (size_t i = 0; i < function->tail_call_count; i++) {
		if (!function->tail_calls[i].to->reaches_callee)
			continue;
		if (way)
			return NULL;
		way = &function->tail_calls[i];
	}
	return way;
}

static struct graph_call *only_way_in(const struct graph_function *function)
{
	return function->first_in && !function->first_in->next_in ? function->first_in : NULL;
}

/* Back from the callee, and then on from the first function, for as long as there is no choice. */
static void take_chain(struct chain_search *search, const struct graph_function *first,
		       const struct graph_function *callee)
{
	struct graph_call **chain = search->chain.items, *call;
	size_t count = 0;
	for (const struct graph_function *f = callee; f != first && (call = only_way_in(f));
	     f = call->from) {
		call->is_taken = true;
		chain[count++] = call;
	}
	size_t ending_count = count;
	for (const struct graph_function *f = first;
	     f != callee && (call = only_way_on(f)) && !call->is_taken; f = call->to)
		chain[count++] = call;

	search->chain.count = count;
	for (size_t low = ending_count, high = count; low + 1 < high; low++) {
		call = chain[low];
		chain[low] = chain[--high];
		chain[high] = call;
	}
}

/* Most calls by name are of the callee itself, and then no other module need be asked. */
static int follow_unless_direct(struct call_graph *graph, struct graph_call *call,
				const struct graph_function *callee, struct symd_error *err)
{
	uint64_t named = SYMD_NO_ADDRESS;
	const char *name = call->site.target_name;
	int r = name ? call_graph_find_global(graph, callee->module, name, &named, err) : 0;
	return r < 0 || named == callee->entry_addr ? r : call_graph_follow(graph, call, err);
}

int chain_search_run(struct chain_search *search, struct graph_call *call,
		     struct graph_function *callee, struct symd_error *err)
{
	search->serial++;
	search->functions.count = search->chain.count = 0;
	if (!array_reserve(&search->functions, MAX_FUNCTIONS) ||
	    !array_reserve(&search->chain, 2 * (size_t)MAX_FUNCTIONS))
		return fail_memory(err, "following tail calls");
	int r = follow_unless_direct(search->graph, call, callee, err);
	if (r < 0 || !call->to || call->to == callee)
		return r;

	/* A way ends where it first meets the callee. */
	meet(search, callee);
	meet(search, call->to);
	for (size_t i = 1; i < search->functions.count; i++)
		if ((r = expand(search, search->functions.items[i], err)) <= 0)
			return r;
	mark_ways_to(search, callee);
	if (call->to->reaches_callee)
		take_chain(search, call->to, callee);
	return 0;
}
