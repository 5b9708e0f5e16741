#include "perf/replay.h"

#include <elf.h>
#include <inttypes.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/text.h"

#define BATCH_SIZE 256
/* kernel.perf_event_max_stack, unless it was changed. */
#define DEFAULT_CHAIN_LIMIT 127
#define PROGRESS_INTERVAL_MS 200

void replay_clear(struct replay *replay)
{
	sites_clear(&replay->sites);
	selection_clear(&replay->selection);
	tasks_clear(&replay->tasks);
	free(replay->waiting.items);
	free(replay->walks.items);
	free(replay->batch_sites.items);
	symd_jit_free(replay->kernel_symbols);
	symd_result_free(replay->rules);
	buffer_clear(&replay->kernel_facts);
}

static int out_of_memory(struct symd_error *err)
{
	return fail_memory(err, "reading samples");
}

static const struct perf_event_attr *attr_of(const struct replay *replay,
					     const struct perf_sample *sample)
{
	return &replay->tasks.facts->events.items[sample->event].attr;
}

/* ---- Walking ---- */

/* The first mapping on the stack whose binary might yet give rules. */
static const struct symd_mapping *find_unattached(const struct symd_stack *stack)
{
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct symd_mapping *mapping = stack->frames[i].mapping;
		if (UNLIKELY(mapping && !mapping->module && mapping->context)) {
			const struct symd_binary *binary = mapping->context;
			if (!binary->problem)
				return mapping;
		}
	}
	return NULL;
}

/* Returns 1 if the stacks are to be walked again. */
static int attach_binaries(struct replay *replay, const struct symd_stack *stacks,
			   struct symd_error *err)
{
	struct attachment {
		struct perf_process *process;
		struct symd_mapping mapping;
	};
	AUTO_ARRAY(struct attachment) due = {0};
	ARRAY_FOREACH(waiting, &replay->waiting) {
		const struct symd_mapping *mapping =
			waiting->is_walked ? find_unattached(stacks++) : NULL;
		if (mapping && !array_push(&due, (struct attachment){waiting->process, *mapping}))
			return out_of_memory(err);
	}
	ARRAY_FOREACH(attachment, &due) {
		int r = tasks_attach(&replay->tasks, attachment->process, attachment->mapping, err);
		if (r < 0)
			return r;
	}
	return due.count > 0;
}

/* A machine has thousands of binaries mapped, so each is opened only when a stack runs into it. */
static int walk_batch(struct replay *replay, const struct symd_stack **ret, struct symd_error *err)
{
	replay->walks.count = 0;
	ARRAY_FOREACH(waiting, &replay->waiting) {
		const struct perf_sample *sample = &waiting->record->sample;
		struct symd_sample walk = {waiting->process->space,
					   &waiting->registers,
					   {waiting->stack_addr, sample->user_stack.data,
					    sample->user_stack.size, NULL, NULL}};
		if (waiting->is_walked && !array_push(&replay->walks, walk))
			return out_of_memory(err);
	}

	const struct perf_options *options = replay->options;
	int r = replay->walks.count > 0;
	while (r > 0 &&
	       (r = symd_unwind_stacks(options->symd, replay->walks.items, replay->walks.count,
				       NULL, options->result, ret, err)) == 0)
		r = attach_binaries(replay, *ret, err);
	return r;
}

/* ---- From addresses to sites ---- */

static uint32_t kernel_site(struct replay *replay, uint64_t address, uint32_t flags)
{
	const struct symd_jit_symbol *symbol =
		symd_jit_find(replay->kernel_symbols, address - !!flags);
	return symbol ? sites_in_dynamic(&replay->sites, SITE_KERNEL, symbol, address, flags)
		      : sites_in_kernel(&replay->sites, address, flags);
}

static uint32_t jit_site(struct replay *replay, struct waiting_sample *waiting, bool is_mapped,
			 uint64_t address, uint32_t flags)
{
	if (!waiting->jit)
		waiting->jit = tasks_jit_at(&replay->tasks, waiting->process, waiting->record);
	const struct symd_jit_symbol *symbol =
		waiting->jit ? jit_code_find(waiting->jit, address - !!flags) : NULL;
	if (!symbol && is_mapped && waiting->jit && !jit_code_has_names(waiting->jit))
		waiting->lacks_jit_names = true;
	return sites_in_dynamic(&replay->sites, SITE_JIT, symbol, address, flags);
}

static ALWAYS_INLINE uint32_t user_site(struct replay *replay, struct waiting_sample *waiting,
					const struct symd_mapping *mapping, uint64_t address,
					uint32_t flags)
{
	return mapping && mapping->context
		       ? sites_in_binary(&replay->sites, mapping, address, flags)
		       : jit_site(replay, waiting, mapping != NULL, address, flags);
}

/* The first address after each mark is exact, and the others are return addresses. Returns how many
 * are the user's. */
static size_t add_chain(struct replay *replay, struct waiting_sample *waiting,
			const uint64_t *chain, size_t count)
{
	uint64_t context =
		waiting->record->sample.in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
	uint32_t flags = 0;
	size_t user_count = 0;
	for (const uint64_t *at = chain; count; count--, at++) {
		uint32_t site;
		if (*at >= PERF_CONTEXT_MAX) {
			context = *at;
			flags = 0;
			continue;
		}
		if (context == PERF_CONTEXT_KERNEL)
			site = kernel_site(replay, *at, flags);
		else if (context != PERF_CONTEXT_USER)
			site = sites_in_dynamic(&replay->sites, SITE_UNKNOWN, NULL, *at, flags);
		else if (waiting->is_walked)
			continue;
		else
			site = user_site(replay, waiting,
					 symd_space_find(waiting->process->space, *at - !!flags),
					 *at, flags);
		replay->batch_sites.items[replay->batch_sites.count++] = site;
		user_count += context == PERF_CONTEXT_USER;
		flags = SYMD_RETURN_ADDRESS;
	}
	return user_count;
}

/* Unlike JIT code, a library may well keep no frame pointers. */
static bool crosses_missing_file(const struct symd_stack *stack)
{
	for (uint32_t i = 1; i < stack->frame_count; i++) {
		const struct symd_mapping *callee = stack->frames[i - 1].mapping;
		if (stack->frames[i].found_by == SYMD_BY_FRAME_POINTER && callee && callee->problem)
			return true;
	}
	return false;
}

/* perf shows a return address that it has unwound as the address of the call's last byte. */
static void add_walk(struct replay *replay, struct waiting_sample *waiting,
		     const struct symd_stack *stack)
{
	for (const struct symd_stack_frame *frame = stack->frames;
	     frame < stack->frames + stack->frame_count; frame++)
		replay->batch_sites.items[replay->batch_sites.count++] =
			user_site(replay, waiting, frame->mapping, frame->pc - !!frame->flags, 0);
	bool is_guessed = stack->stop == SYMD_END_OF_STACK && crosses_missing_file(stack);
	waiting->source = is_guessed ? STACK_GUESSED : stack->stop;
}

/* `stack` is NULL unless it was walked. */
static int find_sites(struct replay *replay, struct waiting_sample *waiting,
		      const struct symd_stack *stack, struct symd_error *err)
{
	const struct perf_sample *sample = &waiting->record->sample;
	if (!array_reserve(&replay->batch_sites,
			   1 + sample->chain_count + (stack ? stack->frame_count : 0)))
		return out_of_memory(err);

	size_t first = replay->batch_sites.count;
	waiting->user_count = add_chain(replay, waiting, sample->chain, sample->chain_count);
	if (replay->batch_sites.count == first)
		add_chain(replay, waiting, &sample->ip, 1);

	if (stack)
		add_walk(replay, waiting, stack);
	else if (sample->lacks_user_chain)
		waiting->source = STACK_CHAIN_LOST;
	else if (!sample->chain_count &&
		 !(attr_of(replay, sample)->sample_type & PERF_SAMPLE_CALLCHAIN))
		waiting->source = STACK_NONE;
	else if (waiting->user_count)
		waiting->source = STACK_BY_KERNEL;
	else
		waiting->source = sample->in_kernel && !sample->user_stack.size
					  ? STACK_KERNEL_ONLY
					  : SYMD_STACK_TRUNCATED;
	waiting->end = replay->batch_sites.count;
	replay->sites.needs_links |= waiting->source == STACK_BY_KERNEL;
	return 0;
}

/* For a stack whose last `user_count` sites the kernel found by frame pointers. */
static enum stack_source judge_chain(const struct replay *replay, const struct perf_stack *stack,
				     size_t user_count)
{
	bool skips = false, is_checked = true;
	enum frame_link link = LINK_UNKNOWN;
	for (size_t i = stack->site_count - user_count; i < stack->site_count; i++) {
		link = replay->sites.all.items[stack->sites[i]].link;
		if (link == LINK_OUTERMOST && skips)
			return STACK_CHAIN_SKIPS;
		if (link == LINK_OUTERMOST)
			return is_checked ? STACK_CHAIN_WHOLE : STACK_BY_KERNEL;
		skips |= link == LINK_PAST_CALLER;
		is_checked &= link != LINK_UNKNOWN;
	}
	uint16_t limit = attr_of(replay, &stack->record->sample)->sample_max_stack;
	bool is_full = stack->site_count == (limit ? limit : DEFAULT_CHAIN_LIMIT);
	return skips || is_full || link != LINK_UNKNOWN ? STACK_CHAIN_BROKEN : STACK_BY_KERNEL;
}

static int give_stack(struct replay *replay, const struct waiting_sample *waiting, size_t first,
		      struct symd_error *err)
{
	struct perf_stack stack = {
		.record = waiting->record,
		.thread_name = interned_string(&replay->tasks.names, waiting->thread_name),
		.sites = replay->batch_sites.items + first,
		.site_count = waiting->end - first,
		.source = waiting->source,
	};
	if (stack.source == STACK_BY_KERNEL)
		stack.source = judge_chain(replay, &stack, waiting->user_count);
	replay->by_source[MIN(stack.source, STACK_SOURCE_COUNT - 1)]++;
	if (waiting->lacks_jit_names && replay->unnamed_jit_count++ == 0)
		replay->unnamed_jit_pid = waiting->record->pid;
	return replay->take(replay->context, &stack, err);
}

static int flush(struct replay *replay, struct symd_error *err)
{
	const struct symd_stack *stacks = NULL;
	replay->batch_sites.count = 0;
	int r = walk_batch(replay, &stacks, err);
	if (r == 0)
		r = replay_count_switches(replay, stacks, err);
	ARRAY_FOREACH(waiting, &replay->waiting)
		if (r < 0 || (r = find_sites(replay, waiting, waiting->is_walked ? stacks++ : NULL,
					     err)) < 0)
			return r;
	r = sites_symbolize(&replay->sites, err);

	size_t first = 0;
	ARRAY_FOREACH(waiting, &replay->waiting) {
		if (r < 0 || (r = give_stack(replay, waiting, first, err)) < 0)
			return r;
		waiting->process->has_samples_waiting = false;
		first = waiting->end;
	}
	replay->waiting.count = 0;
	return r;
}

/* ---- Records ---- */

/* The 32-bit machine whose programs that one runs too, or EM_NONE. Linux gives their registers in
 * the first places of its own. */
static uint32_t narrow_variant(uint32_t machine)
{
	if (machine == EM_X86_64)
		return EM_386;
	return machine == EM_AARCH64 ? EM_ARM : EM_NONE;
}

/* A sample whose registers cannot be read keeps what the kernel found. */
static int take_registers(struct replay *replay, struct waiting_sample *waiting,
			  struct symd_error *err)
{
	const struct perf_sample *sample = &waiting->record->sample;
	uint32_t machine = symd_space_machine(waiting->process->space),
		 recorded = replay->tasks.facts->machine;
	if (narrow_variant(machine) && sample->registers_abi == PERF_SAMPLE_REGS_ABI_32) {
		machine = narrow_variant(machine);
		int r = tasks_set_machine(&replay->tasks, waiting->process, machine, err);
		if (r < 0)
			return r;
	}

	bool is_its_machine =
		!recorded || machine == recorded || machine == narrow_variant(recorded);
	waiting->is_walked =
		is_its_machine &&
		symd_registers_from_perf(machine, attr_of(replay, sample)->sample_regs_user,
					 sample->registers.data, sample->registers.size,
					 &waiting->registers) == 0;
	waiting->stack_addr =
		waiting->is_walked ? symd_stack_pointer(machine, &waiting->registers) : 0;
	return 0;
}

static int take_sample(struct replay *replay, const struct perf_record *record,
		       struct symd_error *err)
{
	uint32_t name = tasks_thread_name(&replay->tasks, record->tid);
	int r = selection_takes(&replay->selection, record,
				interned_string(&replay->tasks.names, name), err);
	if (r <= 0)
		return r;

	/* A jitdump stands at one time, so only one sample can wait to be walked by its rules. */
	const struct perf_process *known = tasks_find(&replay->tasks, record->pid);
	bool needs_jitdump =
		record->sample.user_stack.size && known && known->jit && known->jit->jitdump;
	r = needs_jitdump && known->has_samples_waiting ? flush(replay, err) : 0;
	if (r < 0)
		return r;
	if (!array_reserve(&replay->waiting, 1))
		return out_of_memory(err);

	struct waiting_sample *waiting = &replay->waiting.items[replay->waiting.count++];
	*waiting = (struct waiting_sample){.record = record, .thread_name = name};
	r = tasks_get(&replay->tasks, record->pid, &waiting->process, err);
	if (r < 0 ||
	    (record->sample.user_stack.size && (r = take_registers(replay, waiting, err)) < 0))
		return r;
	if (needs_jitdump) {
		waiting->jit = tasks_jit_at(&replay->tasks, waiting->process, record);
		jit_code_lend_rules(waiting->jit, &replay->tasks.jit_files,
				    waiting->process->space);
	}
	waiting->process->has_samples_waiting = true;
	replay->sample_count++;
	return replay->waiting.count < BATCH_SIZE ? 0 : flush(replay, err);
}

/* "[kernel.kallsyms]_text" gives that symbol's address for an offset. Modules are in kallsyms. */
static int take_kernel_mapping(struct replay *replay, const struct perf_mapping *mapping,
			       struct symd_error *err)
{
	struct buffer *facts = &replay->kernel_facts;
	if (!starts_with(mapping->path, PERF_KERNEL_NAME) || facts->size)
		return 0;
	const char *anchor = mapping->path + strlen(PERF_KERNEL_NAME);
	buffer_append(facts, mapping->build_id.data, mapping->build_id.size);
	buffer_append_string(facts, anchor, strlen(anchor));
	if (facts->failed)
		return out_of_memory(err);

	replay->sites.kernel_range =
		(struct symd_range){mapping->start, add_saturating(mapping->start, mapping->size)};
	struct symd_kernel_options *options = &replay->sites.kernel_options;
	options->build_id = facts->data;
	options->build_id_size = mapping->build_id.size;
	options->anchor_addr = mapping->file_offset;
	options->anchor =
		options->anchor_addr ? (const char *)facts->data + mapping->build_id.size : NULL;
	return 0;
}

static int take_kernel_symbol(struct replay *replay, const struct perf_record *record,
			      struct symd_error *err)
{
	struct symd_jit_symbol symbol = {.start = record->kernel_symbol.start,
					 .size = record->kernel_symbol.size,
					 .name = record->kernel_symbol.name,
					 .origin = record->kernel_symbol.is_bpf ? "[bpf]"
										: PERF_KERNEL_NAME};
	int r = flush(replay, err);
	if (r < 0)
		return r;
	return symbol.name ? symd_jit_add(replay->kernel_symbols, &symbol, err)
			   : symd_jit_remove(replay->kernel_symbols, symbol.start,
					     add_saturating(symbol.start, symbol.size), err);
}

static int take_record(struct replay *replay, const struct perf_record *record,
		       struct symd_error *err)
{
	if (record->kind == PERF_IS_SAMPLE)
		return take_sample(replay, record, err);
	if (record->kind == PERF_IS_KERNEL_SYMBOL)
		return take_kernel_symbol(replay, record, err);
	if (record->kind == PERF_IS_MAPPING && record->pid == PERF_KERNEL_PID)
		return take_kernel_mapping(replay, &record->mapping, err);
	if (record->kind == PERF_IS_LOSS) {
		replay->lost_count += record->lost_count;
		return 0;
	}

	/* Samples are of the process as it was before this. */
	const struct perf_process *process = tasks_find(&replay->tasks, record->pid);
	int r = process && process->has_samples_waiting ? flush(replay, err) : 0;
	return r < 0 ? r : tasks_apply(&replay->tasks, record, err);
}

static void show_progress(struct replay *replay, uint64_t *due_ms)
{
	const struct perf_facts *facts = replay->tasks.facts;
	uint64_t now_ms = monotonic_ms();
	if (now_ms < *due_ms)
		return;
	*due_ms = now_ms + PROGRESS_INTERVAL_MS;
	if (facts->size)
		console_progress(replay->options->console, "%3u%% %" PRIu64 " samples",
				 (unsigned)(100 * facts->position / facts->size),
				 replay->sample_count);
	else
		console_progress(replay->options->console, "%" PRIu64 " samples",
				 replay->sample_count);
}

int replay_run(struct replay *replay, struct symd_error *err)
{
	if (!(replay->kernel_symbols = symd_jit_new()))
		return out_of_memory(err);

	replay->tasks.jit_files.options = replay->options;
	if (replay->options->off_cpu)
		perf_data_time_sleeps(replay->data);
	struct utsname running;
	uname(&running);
	const struct perf_facts *facts = replay->tasks.facts;
	uint64_t progress_ms = monotonic_ms() + PROGRESS_INTERVAL_MS;
	const struct perf_record *record;
	int r;
	while ((r = perf_data_next(replay->data, &record, err)) > 0) {
		if (record->kind == PERF_IS_MAPPING && facts->release && !replay->sample_count &&
		    strcmp(facts->release, running.release) == 0)
			replay->tasks.locate_flags = SYMD_LOCATE_SAME_KERNEL;
		if ((r = take_record(replay, record, err)) < 0)
			break;
		if (perf_data_has_next(replay->data))
			continue;
		/* The records are about to go, and a pipe may keep us waiting. */
		if ((r = flush(replay, err)) < 0 ||
		    (!facts->size && (r = console_flush(replay->options->console, err)) < 0))
			break;
		show_progress(replay, &progress_ms);
	}
	return r < 0 ? r : selection_conclude(&replay->selection, err);
}
