#include "crash/call_graph.h"

#define DOING "following tail calls"

bool call_graph_init(struct call_graph *graph)
{
	graph->result = symd_result_new();
	graph->modules = calloc(graph->snapshot->module_count + 1, sizeof(*graph->modules));
	return graph->result && graph->modules;
}

void call_graph_clear(struct call_graph *graph)
{
	for (size_t i = 0; graph->modules && i < graph->snapshot->module_count; i++) {
		int_map_clear(&graph->modules[i].functions);
		int_map_clear(&graph->modules[i].definitions);
	}
	free(graph->modules);
	free(graph->functions.items);
	interner_clear(&graph->names);
	arena_clear(&graph->arena);
	symd_result_free(graph->result);
}

static struct graph_module *tables_of(const struct call_graph *graph,
				      const struct symd_loaded_module *module)
{
	return &graph->modules[module - graph->snapshot->modules];
}

struct graph_function *call_graph_function(struct call_graph *graph,
					   const struct symd_loaded_module *module,
					   uint64_t entry_addr)
{
	uint64_t *number = int_map_at(&tables_of(graph, module)->functions, entry_addr + 1);
	if (number && *number)
		return graph->functions.items[*number - 1];

	struct graph_function *function = arena_alloc(&graph->arena, sizeof(*function));
	if (!number || !function || !array_push(&graph->functions, function))
		return NULL;
	*function = (struct graph_function){.module = module, .entry_addr = entry_addr};
	*number = graph->functions.count;
	return function;
}

int call_graph_read(struct call_graph *graph, struct graph_function *function,
		    struct symd_error *err)
{
	if (function->is_read)
		return 0;
	const struct symd_call_sites *found;
	struct symd_address entry = {function->module->module, function->entry_addr, 0};
	int r = symd_find_call_sites(graph->symd, &entry, 1, graph->result, &found, err);
	if (r < 0)
		return r;

	struct graph_call *calls =
		arena_array(&graph->arena, found->site_count + 1, sizeof(*calls));
	if (!calls)
		return fail_memory(err, DOING);
	for (size_t i = 0; i < found->site_count; i++) {
		calls[i] = (struct graph_call){
			.module = function->module, .site = found->sites[i], .from = function};
		const char **name = &calls[i].site.target_name;
		if (*name && !(*name = arena_string(&graph->arena, *name, strlen(*name))))
			return fail_memory(err, DOING);
	}
	function->is_read = true;
	function->is_described = found->entry_addr == function->entry_addr;
	function->tail_calls = calls;
	function->tail_call_count = found->site_count;
	return 0;
}

/* ---- Names ---- */

static int list_places(struct call_graph *graph, struct symd_module *module, const char *name,
		       struct symd_range **ret, size_t *ret_count, struct symd_error *err)
{
	const struct symd_match *matches;
	int r = symd_find(module, &name, 1, graph->result, &matches, ret_count, err);
	if (r < 0 || !*ret_count)
		return r;
	if (!(*ret = arena_array(&graph->arena, *ret_count, sizeof(**ret))))
		return fail_memory(err, DOING);
	for (size_t i = 0; i < *ret_count; i++)
		(*ret)[i] = (struct symd_range){matches[i].elf_addr, matches[i].elf_addr + 1};
	return 0;
}

/* Of several versions, programs are linked with the latest. */
static int look_up_global(struct call_graph *graph, struct symd_module *module, const char *name,
			  uint64_t *ret, struct symd_error *err)
{
	struct symd_range *places = NULL;
	const struct symd_symbol *symbols = NULL;
	size_t place_count = 0, count = 0;
	*ret = SYMD_NO_ADDRESS;
	int r = list_places(graph, module, name, &places, &place_count, err);
	if (r == 0 && place_count)
		r = symd_list_symbols(module, places, place_count, 0, graph->result, &symbols,
				      &count, err);
	if (r < 0)
		return r == -ENOENT || r == -ENODATA ? 0 : r;

	const char *latest = "";
	for (size_t i = 0; i < count; i++) {
		const char *version = symbols[i].version ? symbols[i].version : "";
		if ((symbols[i].flags & (SYMD_SYMBOL_GLOBAL | SYMD_SYMBOL_WEAK)) &&
		    strcmp(symbols[i].name, name) == 0 && strverscmp(version, latest) >= 0) {
			latest = version;
			*ret = symbols[i].elf_addr;
		}
	}
	return 0;
}

int call_graph_find_global(struct call_graph *graph, const struct symd_loaded_module *module,
			   const char *name, uint64_t *ret, struct symd_error *err)
{
	uint64_t key = intern_string(&graph->names, name, strlen(name)) + (uint64_t)1;
	uint64_t *known = int_map_at(&tables_of(graph, module)->definitions, key);
	if (!known || graph->names.data.failed)
		return fail_memory(err, DOING);
	*ret = *known ? *known - 2 : SYMD_NO_ADDRESS;
	int r = *known || !module->module ? 0
					  : look_up_global(graph, module->module, name, ret, err);
	*known = *ret + 2;
	return r;
}

struct definition {
	const struct symd_loaded_module *module;
	uint64_t elf_addr;
};

/* The program's definition comes first. In which order libraries are searched is not known, so only
 * one may have the name. */
static int bind_name(struct call_graph *graph, const char *name, struct definition *ret,
		     struct symd_error *err)
{
	size_t count = 0;
	for (size_t i = 0; i < graph->snapshot->module_count; i++) {
		struct definition found = {.module = &graph->snapshot->modules[i]};
		int r = call_graph_find_global(graph, found.module, name, &found.elf_addr, err);
		if (r < 0)
			return r;
		if (found.elf_addr == SYMD_NO_ADDRESS)
			continue;
		*ret = found;
		if (found.module->is_program)
			return 0;
		count++;
	}
	if (count > 1)
		ret->elf_addr = SYMD_NO_ADDRESS;
	return 0;
}

int call_graph_follow(struct call_graph *graph, struct graph_call *call, struct symd_error *err)
{
	if (call->is_followed)
		return 0;
	call->is_followed = true;
	struct definition target = {.module = call->module, .elf_addr = call->site.target_addr};
	bool is_bound = !call->site.target_name ||
			(call->module->is_program && target.elf_addr != SYMD_NO_ADDRESS);
	int r = is_bound ? 0 : bind_name(graph, call->site.target_name, &target, err);
	if (r < 0 || target.elf_addr == SYMD_NO_ADDRESS)
		return r;
	call->to = call_graph_function(graph, target.module, target.elf_addr);
	return call->to ? 0 : fail_memory(err, DOING);
}
