#include "libsymd/queries/stacks.h"

#include "unwind/lockstep.h"

static const struct query_type stacks_type = {
	.body = SYMD__REQUEST__BODY_UNWIND_STACKS,
	.doing = "decoding stacks",
	.answer = stacks_walk,
	.encode = stacks_encode,
	.decode = stacks_decode,
};

static int list_spaces(struct stacks_query *q, struct symd_error *err)
{
	struct symd *symd = q->query.batch->symd;
	for (size_t i = 0; i < q->query.item_count; i++) {
		struct symd_space *space = q->samples[i].space;
		if (!space || space->symd != symd || !q->samples[i].registers)
			return fail(err, EINVAL,
				    "sample %zu lacks registers, or a space of this client", i);
		if (space->batch_serial == symd->batch_serial)
			continue;

		space->batch_serial = symd->batch_serial;
		q->spaces[q->space_count++] = space;
	}
	return 0;
}

/* ---- Symbolizing ---- */

static bool is_in_module(const struct symd_stack_frame *frame)
{
	return frame->mapping && frame->mapping->module;
}

/* The result holds an answer, and maybe an ELF address, for each frame that is in a module. This
 * replaces them with one for every frame. False when memory ran out. */
static bool spread_answers(struct stacks_query *q, size_t frame_count)
{
	struct symd_result *result = q->query.batch->result;
	const struct symd_answer *found = result->first_answer;
	const uint64_t *found_addr = result->elf_addrs;
	struct symd_answer *answer = arena_array(&result->arena, frame_count, sizeof(*answer));
	uint64_t *elf_addr =
		found_addr ? arena_array(&result->arena, frame_count, sizeof(*elf_addr)) : NULL;
	if (!answer || (found_addr && !elf_addr))
		return false;
	result->first_answer = answer;
	result->elf_addrs = elf_addr;

	const struct symd_answer unknown = {.status = SYMD_UNKNOWN_MODULE};
	for (size_t i = 0; i < q->query.item_count; i++) {
		const struct symd_space *space = q->samples[i].space;
		struct symd_stack *stack = &q->stacks[i];
		stack->answers = answer;
		for (size_t f = 0; f < stack->frame_count; f++, answer++) {
			const struct symd_stack_frame *frame = &stack->frames[f];
			bool was_asked = is_in_module(frame);
			*answer = was_asked ? *found++ : unknown;
			if (elf_addr)
				*elf_addr++ = was_asked ? *found_addr++ : SYMD_NO_ADDRESS;
			if (!was_asked && space->jit &&
			    !space->jit_calls->answer(space->jit, frame->pc, frame->flags, result,
						      answer))
				return false;
		}
	}
	return true;
}

static int symbolize(struct stacks_query *q, uint32_t flags, struct symd_error *err)
{
	size_t frame_count = 0;
	for (size_t i = 0; i < q->query.item_count; i++)
		frame_count += q->stacks[i].frame_count;
	struct symd_address *addresses =
		arena_array(query_arena(&q->query), frame_count, sizeof(*addresses));
	if (!addresses)
		return fail_memory(err, "symbolizing stacks");

	size_t count = 0;
	for (size_t i = 0; i < q->query.item_count; i++) {
		const struct symd_stack *stack = &q->stacks[i];
		for (size_t f = 0; f < stack->frame_count; f++) {
			const struct symd_stack_frame *frame = &stack->frames[f];
			if (is_in_module(frame))
				addresses[count++] = symd_mapping_address(frame->mapping, frame->pc,
									  frame->flags);
		}
	}

	const struct symd_answer *found;
	batch_forget_modules(q->query.batch);
	int r = batch_symbolize(q->query.batch, addresses, count, flags, &found, err);
	if (r == 0 && !spread_answers(q, frame_count))
		return fail_memory(err, "symbolizing stacks");
	return r;
}

static struct symd_stack_frame frame_at(const struct symd_space *space,
					const struct symd_address *address)
{
	uint64_t code_addr = address->address - !!(address->flags & SYMD_RETURN_ADDRESS);
	const struct shared_mapping *next = mapping_tree_from(&space->code, code_addr);
	return (struct symd_stack_frame){
		.pc = address->address,
		.mapping = next && next->api.start <= code_addr ? &next->api : NULL,
		.flags = address->flags,
	};
}

/* The addresses are taken as the frames of one stack. */
int symd_space_symbolize(struct symd_space *space, const struct symd_address *addresses,
			 size_t count, uint32_t flags, struct symd_result *result,
			 const struct symd_answer **ret, struct symd_error *err)
{
	struct batch batch = batch_begin(space->symd, result);
	if (count > UINT32_MAX)
		return fail(err, E2BIG, "a batch of %zu runtime addresses is too large", count);
	struct symd_stack_frame *frames = arena_array(&result->arena, count, sizeof(*frames));
	if (!frames)
		return fail_memory(err, "symbolizing");
	for (size_t i = 0; i < count; i++) {
		if (addresses[i].flags & ~(uint32_t)SYMD_RETURN_ADDRESS)
			return fail(err, EINVAL, "a runtime address cannot have the flags %#x",
				    addresses[i].flags);
		frames[i] = frame_at(space, &addresses[i]);
	}

	struct symd_stack stack = {.frames = frames, .frame_count = (uint32_t)count};
	struct stacks_query q = {
		.query = {.batch = &batch, .item_count = 1},
		.samples = &(struct symd_sample){.space = space},
		.stacks = &stack,
	};
	int r = symbolize(&q, flags, err);
	*ret = stack.answers;
	return r;
}

/* ---- Unwinding ---- */

/* A server that walks would use its rules unchecked. */
static bool may_be_other_code(const struct batch *batch)
{
	ARRAY_FOREACH(module, &batch->result->modules) {
		const struct served_file *served = &(*module)->served;
		if (served->server_has_other_code ||
		    (served->exists && !served->server_has_symbols &&
		     (*module)->index.status == SYMD_PENDING))
			return true;
	}
	return false;
}

static int unwind_stacks(struct stacks_query *q, const struct symd_unwind_options *options,
			 struct symd_error *err)
{
	struct query *query = &q->query;
	q->frame_limit = options->frame_limit ? options->frame_limit : DEFAULT_FRAME_LIMIT;
	if (q->frame_limit > MAX_FRAME_LIMIT)
		return fail(err, E2BIG, "a frame limit of %u is past the most, %u", q->frame_limit,
			    MAX_FRAME_LIMIT);
	q->stacks = arena_array(query_arena(query), query->item_count, sizeof(*q->stacks));
	q->spaces = arena_array(query_arena(query), query->item_count, sizeof(struct symd_space *));
	if (!q->stacks || !q->spaces)
		return fail_memory(err, "unwinding");

	int r = list_spaces(q, err);
	if (r < 0)
		return r;
	/* A walk in this process prepares each module only when a stack leads into it. */
	struct batch *batch = query->batch;
	if (client_maps(batch->symd) || client_falls_back(batch->symd) || !stacks_fit_requests(q))
		return stacks_walk(query, err);
	if ((r = stacks_add_modules(q, err)) < 0 ||
	    (r = batch_prepare(batch, query->parts, err)) < 0)
		return r;
	return may_be_other_code(batch) ? stacks_walk(query, err)
					: query_run(&stacks_type, query, err);
}

int symd_unwind_stacks(struct symd *symd, const struct symd_sample *samples, size_t count,
		       const struct symd_unwind_options *options, struct symd_result *result,
		       const struct symd_stack **ret, struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	struct stacks_query q = {
		.query = {.batch = &batch, .parts = PART_BIT(PART_UNWIND), .item_count = count},
		.samples = samples,
		.err = err,
	};
	struct symd_unwind_options complete;
	int r = options_copy(&complete, sizeof(complete), options, err);
	if (r == 0)
		r = unwind_stacks(&q, &complete, err);
	if (r == 0 && complete.symbolize)
		r = symbolize(&q, complete.symbolize_flags, err);
	*ret = q.stacks;
	return r;
}
