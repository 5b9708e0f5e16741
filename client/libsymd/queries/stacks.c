#include "libsymd/queries/stacks.h"

#include "libsymd/jit/jit.h"

#include "unwind/lockstep.h"

/* A mapping that has been given its part for the length of a call. */
struct attachment {
	struct attachment *next;
	struct code_mapping *mapping;
};

static int attach(struct symd_space *space, uint32_t index, struct symd_error *err)
{
	struct stacks_call *call = space->call;
	const struct symd_mapping *mapping = &space->mappings.items[index];
	int r = module_prepare(client_module_of(mapping->module), PART_BIT(PART_UNWIND),
			       call->batch.deadline_ms, err);
	if (r < 0 || !client_maps(space->symd))
		return r;

	struct symd_result *result = call->batch.result;
	struct attachment *attachment = arena_alloc(&result->arena, sizeof(*attachment));
	if (!attachment || !module_lend(client_module_of(mapping->module), result))
		return fail_memory(err, "holding a module's index");
	*attachment = (struct attachment){call->attachments, &space->code.items[index]};
	call->attachments = attachment;

	const struct part *part = mapping->module->parts[PART_UNWIND];
	code_mapping_attach(attachment->mapping, space->arch, part ? &part->unwind : NULL,
			    mapping->file_offset);
	return 0;
}

/* Returns 1 if the module has rules. */
static int fetch_rule(struct symd_space *space, uint32_t index, uint64_t runtime_addr,
		      struct symd_rule *ret, struct symd_error *err)
{
	struct symd_address address =
		symd_mapping_address(&space->mappings.items[index], runtime_addr, 0);
	const struct symd_rule_answer *answer;
	batch_forget_modules(&space->call->batch);
	int r = batch_find_rules(&space->call->batch, &address, 1, &answer, err);
	if (r < 0)
		return r;

	*ret = answer->rule ? *answer->rule : (struct symd_rule){0};
	if (answer->rule)
		return ret->machine == space->arch->machine;
	return answer->status == SYMD_OK || answer->status == SYMD_OUTSIDE_MODULE;
}

/* A module's rules are built and mapped only once a stack leads into it. */
static void on_attach(void *context, uint32_t index)
{
	struct symd_space *space = context;
	if (!space->call->failure)
		space->call->failure = attach(space, index, space->call->err);
}

static bool on_find_rule(void *context, uint32_t index, uint64_t runtime_addr,
			 struct symd_rule *ret)
{
	struct symd_space *space = context;
	struct stacks_call *call = space->call;
	int r = call->failure ? call->failure
			      : fetch_rule(space, index, runtime_addr, ret, call->err);
	call->failure = MIN(r, 0);
	return r > 0;
}

static bool take_stack(void *context, size_t sample, const struct walked_stack *walked)
{
	struct stacks_call *call = context;
	struct symd_stack_frame *frames =
		arena_alloc(&call->batch.result->arena, walked->frame_count * sizeof(*frames));
	if (!frames || call->failure)
		return false;

	const struct symd_mapping *mappings = call->samples[sample].space->mappings.items;
	for (size_t i = 0; i < walked->frame_count; i++) {
		const struct stack_frame *frame = &walked->frames[i];
		frames[i] = (struct symd_stack_frame){
			.pc = frame->pc,
			.mapping = frame->mapping == NO_MAPPING ? NULL : &mappings[frame->mapping],
			.found_by = frame->found_by,
			.flags = frame->is_return_address * SYMD_RETURN_ADDRESS,
		};
	}
	call->stacks[sample] = (struct symd_stack){frames, NULL, walked->frame_count, walked->stop};
	return true;
}

static int walk_here(struct stacks_call *call, struct symd_error *err)
{
	struct arena *arena = &call->batch.result->arena;
	struct sample *samples = arena_array(arena, call->count, sizeof(*samples));
	if (!samples)
		return fail_memory(err, "unwinding");
	for (size_t i = 0; i < call->count; i++) {
		const struct symd_sample *given = &call->samples[i];
		samples[i] = (struct sample){&given->space->view, given->registers, given->memory};
	}

	struct stack_batch batch = {samples, call->count, call->frame_limit, take_stack, call};
	bool walked = lockstep_walk(&batch, arena);
	for (const struct attachment *at = call->attachments; at; at = at->next)
		at->mapping->kind = MAPPING_DEFERRED;
	if (call->failure)
		return call->failure;
	return walked ? 0 : fail_memory(err, "unwinding");
}

static int list_spaces(struct stacks_call *call, struct symd_error *err)
{
	struct symd *symd = call->batch.symd;
	for (size_t i = 0; i < call->count; i++) {
		struct symd_space *space = call->samples[i].space;
		if (!space || space->symd != symd || !call->samples[i].registers)
			return fail(err, EINVAL,
				    "sample %zu lacks registers, or a space of this client", i);
		if (space->call_serial == symd->batch_serial)
			continue;

		space->call = call;
		space->call_serial = symd->batch_serial;
		space->place = (uint32_t)call->space_count;
		space->view = (struct code_space){space->arch, space->code.items, space->code.count,
						  on_attach,   on_find_rule,      space};
		call->spaces[call->space_count++] = space;
	}
	return 0;
}

/* ---- Symbolizing ---- */

static bool is_in_module(const struct symd_stack_frame *frame)
{
	return frame->mapping && frame->mapping->module;
}

static size_t list_addresses(const struct stacks_call *call, struct symd_address *addresses)
{
	size_t count = 0;
	for (size_t i = 0; i < call->count; i++) {
		const struct symd_stack *stack = &call->stacks[i];
		for (size_t f = 0; f < stack->frame_count; f++) {
			const struct symd_stack_frame *frame = &stack->frames[f];
			if (is_in_module(frame))
				addresses[count++] = symd_mapping_address(frame->mapping, frame->pc,
									  frame->flags);
		}
	}
	return count;
}

/* `found` has an answer for each frame that is in a module, and `answers` gets one for every frame.
 */
static bool share_out(struct stacks_call *call, const struct symd_answer *found,
		      struct symd_answer *answers)
{
	const struct symd_answer unknown = {.status = SYMD_UNKNOWN_MODULE};
	for (size_t i = 0; i < call->count; i++) {
		struct symd_stack *stack = &call->stacks[i];
		stack->answers = answers;
		const struct symd_jit *jit = call->samples[i].space->jit;
		for (size_t f = 0; f < stack->frame_count; f++, answers++) {
			const struct symd_stack_frame *frame = &stack->frames[f];
			*answers = is_in_module(frame) ? *found++ : unknown;
			if (jit && !is_in_module(frame) &&
			    !jit_answer(jit, frame->pc, frame->flags, call->batch.result, answers))
				return false;
		}
	}
	return true;
}

/* Likewise for the ELF addresses that run parallel to them. */
static bool share_out_elf_addrs(struct stacks_call *call, const struct symd_answer *answers,
				size_t frame_count)
{
	struct symd_result *result = call->batch.result;
	const uint64_t *found = result->elf_addrs;
	if (!found)
		return true;
	uint64_t *next = arena_array(&result->arena, frame_count, sizeof(*next));
	result->elf_addrs = next;
	result->first_answer = answers;
	for (size_t i = 0; next && i < call->count; i++)
		for (size_t f = 0; f < call->stacks[i].frame_count; f++)
			*next++ = is_in_module(&call->stacks[i].frames[f]) ? *found++
									   : SYMD_NO_ADDRESS;
	return next;
}

static int symbolize(struct stacks_call *call, uint32_t flags, struct symd_error *err)
{
	size_t frame_count = 0;
	for (size_t i = 0; i < call->count; i++)
		frame_count += call->stacks[i].frame_count;

	struct arena *arena = &call->batch.result->arena;
	struct symd_address *addresses = arena_array(arena, frame_count, sizeof(*addresses));
	struct symd_answer *answers = arena_array(arena, frame_count, sizeof(*answers));
	if (!addresses || !answers)
		return fail_memory(err, "symbolizing stacks");

	const struct symd_answer *found;
	batch_forget_modules(&call->batch);
	int r = batch_symbolize(&call->batch, addresses, list_addresses(call, addresses), flags,
				&found, err);
	if (r == 0 &&
	    !(share_out(call, found, answers) && share_out_elf_addrs(call, answers, frame_count)))
		return fail_memory(err, "symbolizing stacks");
	return r;
}

static int unwind_stacks(struct stacks_call *call, const struct symd_unwind_options *options,
			 struct symd_error *err)
{
	struct arena *arena = &call->batch.result->arena;
	call->frame_limit = options->frame_limit ? options->frame_limit : DEFAULT_FRAME_LIMIT;
	if (call->frame_limit > MAX_FRAME_LIMIT)
		return fail(err, E2BIG, "a frame limit of %u is past the most, %u",
			    call->frame_limit, MAX_FRAME_LIMIT);
	call->stacks = arena_array(arena, call->count, sizeof(*call->stacks));
	call->spaces = arena_array(arena, call->count, sizeof(struct symd_space *));
	if (!call->stacks || !call->spaces)
		return fail_memory(err, "unwinding");

	int r = list_spaces(call, err);
	if (r < 0)
		return r;
	bool remote = !client_maps(call->batch.symd) && stacks_fit_requests(call);
	r = remote ? stacks_ask_daemon(call, err) : walk_here(call, err);
	return r == 0 && options->symbolize ? symbolize(call, options->symbolize_flags, err) : r;
}

int symd_unwind_stacks(struct symd *symd, const struct symd_sample *samples, size_t count,
		       const struct symd_unwind_options *options, struct symd_result *result,
		       const struct symd_stack **ret, struct symd_error *err)
{
	struct stacks_call call = {batch_begin(symd, result), samples, count, .err = err};
	struct symd_unwind_options complete;
	int r = options_copy(&complete, sizeof(complete), options, call.err);
	if (r == 0)
		r = unwind_stacks(&call, &complete, call.err);
	*ret = call.stacks;
	return r;
}
