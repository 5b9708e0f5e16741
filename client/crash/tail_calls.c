/* Frames for the functions that left a stack by a tail call. */
#include "base/sort.h"
#include "crash/tail_chain.h"
#include "crash/triage.h"

#define DOING "following tail calls"

struct tail_frame {
	struct report_thread *thread;
	size_t caller_index; /* it goes before that frame of the thread */
	struct symd_stack_frame frame;
};

struct tail_work {
	struct report *report;
	struct call_graph graph;
	struct chain_search search;
	struct symd_result *sites_result;
	ARRAY(struct symd_address) addresses;
	struct int_map warned;          /* modules, by their index plus 1 */
	ARRAY(struct tail_frame) found; /* in the order of the report */
};

static void tail_work_clear(struct tail_work *work)
{
	call_graph_clear(&work->graph);
	chain_search_clear(&work->search);
	symd_result_free(work->sites_result);
	free(work->addresses.items);
	int_map_clear(&work->warned);
	free(work->found.items);
}

static bool takes_part(const struct report_frame *frame)
{
	return frame->index && frame->module && frame->site.has_elf_addr &&
	       frame->site.found_by != SYMD_BY_SCAN;
}

static const struct symd_loaded_module *module_of(const struct tail_work *work,
						  const struct report_frame *frame)
{
	return &work->graph.snapshot->modules[frame->module - work->report->modules.items];
}

/* Gives one answer for each frame of the report that takes part. */
static int find_sites(struct tail_work *work, const struct symd_call_sites **ret,
		      struct symd_error *err)
{
	ARRAY_FOREACH(thread, &work->report->threads) {
		for (size_t i = 0; i < thread->frame_count; i++) {
			const struct report_frame *frame = &thread->frames[i];
			struct symd_address address = {
				frame->index, frame->site.elf_addr,
				frame->is_return_address ? SYMD_RETURN_ADDRESS : 0};
			if (takes_part(frame) && !array_push(&work->addresses, address))
				return fail_memory(err, DOING);
		}
	}
	return symd_find_call_sites(work->graph.symd, work->addresses.items, work->addresses.count,
				    work->sites_result, ret, err);
}

/* The report tells already of modules that lack lines. False when memory ran out. */
static bool warn_of_lack(struct tail_work *work, const struct report_frame *frame)
{
	const struct symd_answer *answer = frame->site.answer;
	if (!answer->frame_count || !answer->frames->line)
		return true;
	struct report *report = work->report;
	uint64_t *count = int_map_at(&work->warned, frame->module - report->modules.items + 1);
	if (!count || (*count)++)
		return count;
	const char *warning = arena_printf(&report->arena,
					   "%s: its tail calls are not known; that takes its DWARF",
					   frame->module->path);
	return warning && array_push(&report->warnings, warning);
}

/* ---- From a call site to a frame ---- */

static bool place_file_offset(const struct report *report, const struct symd_loaded_module *module,
			      uint64_t file_offset, struct symd_stack_frame *frame)
{
	size_t end = count_keys_up_to(report->mappings, report->mapping_count,
				      sizeof(*report->mappings), module->end - 1);
	for (; end && report->mappings[end - 1].start >= module->start; end--) {
		const struct symd_mapping *mapping = &report->mappings[end - 1];
		uint64_t within = file_offset - mapping->file_offset;
		if (mapping->module == module->module && within < mapping->end - mapping->start &&
		    !(mapping->flags & SYMD_NOT_EXECUTABLE)) {
			frame->mapping = mapping;
			frame->pc = mapping->start + within + !!frame->flags;
			return true;
		}
	}
	return false;
}

/* Returns 1, or 0 if the process had not mapped that code. */
static int place(struct tail_work *work, const struct graph_call *call,
		 struct symd_stack_frame *ret, struct symd_error *err)
{
	const struct symd_segment *segments;
	size_t count;
	int r = symd_list_segments(call->module->module, work->graph.result, &segments, &count,
				   err);
	*ret = (struct symd_stack_frame){.found_by = SYMD_BY_TAIL_CALL, .flags = call->site.flags};
	for (size_t i = 0; r == 0 && i < count; i++) {
		uint64_t within = call->site.elf_addr - !!ret->flags - segments[i].elf_addr;
		if (within < segments[i].file_size)
			return place_file_offset(work->report, call->module,
						 segments[i].file_offset + within, ret);
	}
	return r;
}

static int search_below(struct tail_work *work, struct report_thread *thread, size_t caller_index,
			const struct symd_call_sites *caller, uint64_t callee_entry_addr,
			struct symd_error *err)
{
	const struct report_frame *frame = &thread->frames[caller_index];
	if (!frame->is_return_address || !caller->site_count ||
	    callee_entry_addr == SYMD_NO_ADDRESS)
		return 0;
	struct graph_call call = {.module = module_of(work, frame), .site = *caller->sites};
	struct graph_function *callee =
		call_graph_function(&work->graph, module_of(work, frame - 1), callee_entry_addr);
	int r = callee ? chain_search_run(&work->search, &call, callee, err)
		       : fail_memory(err, DOING);

	for (size_t i = 0; r >= 0 && i < work->search.chain.count; i++) {
		struct tail_frame found = {.thread = thread, .caller_index = caller_index};
		r = place(work, work->search.chain.items[i], &found.frame, err);
		if (r > 0 && !array_push(&work->found, found))
			return fail_memory(err, DOING);
	}
	return MIN(r, 0);
}

/* A callee needs no DWARF. */
static uint64_t entry_of(const struct report_frame *frame, const struct symd_call_sites *sites)
{
	const struct symd_answer *answer = frame->site.answer;
	return sites->entry_addr == SYMD_NO_ADDRESS && answer->symbol_name ? answer->symbol_start
									   : sites->entry_addr;
}

static int search_threads(struct tail_work *work, struct symd_error *err)
{
	const struct symd_call_sites *sites = NULL;
	int r = find_sites(work, &sites, err);
	ARRAY_FOREACH(thread, &work->report->threads) {
		uint64_t callee_entry_addr = SYMD_NO_ADDRESS;
		for (size_t i = 0; r == 0 && i < thread->frame_count; i++) {
			if (!takes_part(&thread->frames[i])) {
				callee_entry_addr = SYMD_NO_ADDRESS;
				continue;
			}
			if (!sites->has_dwarf && !warn_of_lack(work, &thread->frames[i]))
				return fail_memory(err, DOING);
			r = search_below(work, thread, i, sites, callee_entry_addr, err);
			callee_entry_addr = entry_of(&thread->frames[i], sites++);
		}
	}
	return r;
}

/* ---- Adding the frames ---- */

static bool insert_frames(struct report *report, const struct tail_frame *found, size_t count,
			  const struct symd_answer *answers, const uint64_t *elf_addrs)
{
	struct report_thread *thread = found->thread;
	struct report_frame *frames =
		arena_array(&report->arena, thread->frame_count + count, sizeof(*frames));
	if (!frames)
		return false;

	size_t fault_frame = report->fault_frame, added = 0;
	for (size_t i = 0; i < thread->frame_count; i++) {
		for (; added < count && found[added].caller_index == i; added++)
			frames[i + added] = report_frame_of(report, &found[added].frame,
							    &answers[added], elf_addrs[added]);
		frames[i + added] = thread->frames[i];
		if (thread == report_crashed_thread(report) && i == fault_frame)
			report->fault_frame += added;
	}
	thread->frames = frames;
	thread->frame_count += count;
	return true;
}

static int add_frames(struct tail_work *work, uint32_t flags, struct symd_result *result,
		      struct symd_error *err)
{
	work->addresses.count = 0;
	ARRAY_FOREACH(found, &work->found)
		if (!array_push(&work->addresses,
				symd_mapping_address(found->frame.mapping, found->frame.pc,
						     found->frame.flags)))
			return fail_memory(err, DOING);
	const struct symd_answer *answers;
	int r = symd_symbolize(work->graph.symd, work->addresses.items, work->addresses.count,
			       flags | SYMD_ELF_ADDRESSES, result, &answers, err);
	if (r < 0)
		return r;

	const uint64_t *elf_addrs = symd_result_elf_addrs(result, answers);
	const struct tail_frame *found = work->found.items;
	for (size_t first = 0, end = 0; first < work->found.count; first = end) {
		while (end < work->found.count && found[end].thread == found[first].thread)
			end++;
		if (!insert_frames(work->report, found + first, end - first, answers + first,
				   elf_addrs + first))
			return fail_memory(err, DOING);
	}
	return 0;
}

int add_tail_calls(struct symd *symd, const struct symd_snapshot *snapshot, struct report *report,
		   uint32_t symbolize_flags, struct kept_results *kept, struct symd_error *err)
{
	SCOPED(tail_work) work = {
		.report = report,
		.graph = {.symd = symd, .snapshot = snapshot},
		.search.graph = &work.graph,
		.sites_result = symd_result_new(),
	};
	struct symd_result *names = keep_result(kept);
	if (!names || !work.sites_result || !call_graph_init(&work.graph))
		return fail_memory(err, DOING);
	int r = search_threads(&work, err);
	return r < 0 || !work.found.count ? r : add_frames(&work, symbolize_flags, names, err);
}
