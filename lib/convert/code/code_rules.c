#include "convert/code/code_rules.h"

#include "convert/code/discover.h"
#include "convert/unwind/gaps.h"
#include "convert/unwind/stubs.h"

static const struct instruction_set *const instruction_sets[] = {&x86_64_instructions,
								 &aarch64_instructions};

/* The value of each of its spans is the index of the span's first instruction. */
struct derivation {
	struct code_listing listing;
	struct flow flow;
};

static const struct instruction_set *find_instruction_set(const struct rule_job *job)
{
	for (size_t i = 0; job->binary && job->arch && i < COUNT_OF(instruction_sets); i++)
		if (instruction_sets[i]->machine == job->arch->machine)
			return instruction_sets[i];
	return NULL;
}

/* Nearly all gaps are only padding. */
static void drop_padding(const struct image *binary, const struct instruction_set *set,
			 span_array *gaps)
{
	size_t kept = 0;
	ARRAY_FOREACH(gap, gaps) {
		struct bytes code = code_between(binary, gap->start, gap->end);
		if (set->padding_size(code) != code.size)
			gaps->items[kept++] = *gap;
	}
	gaps->count = kept;
}

static bool claim_reached(const struct derivation *derivation, span_array *spans)
{
	const struct insn *all = derivation->listing.instructions.items;
	const struct trace_point *points = derivation->flow.points;
	for (size_t first = 0, last = 0; first < derivation->listing.instructions.count;
	     first = ++last) {
		if (points[first].state == STATE_UNREACHED)
			continue;
		while (!(all[last].marks & MARK_LAST) && points[last + 1].state != STATE_UNREACHED)
			last++;
		if (!claim_range(spans, all[first].elf_addr, all[last].elf_addr + all[last].size,
				 RANK_STUB, first))
			return false;
	}
	return true;
}

/* A jump into the middle of a function that has CFI is no tail call. It comes from a piece of that
 * function, and so proves nothing about the depth of the stack. */
static void end_jumps_into_cfi(struct code_listing *listing, const span_array *covered)
{
	ARRAY_FOREACH(instruction, &listing->instructions) {
		if (instruction->operation != OP_JUMP || instruction->target != NO_INSTRUCTION)
			continue;
		uint64_t target = (uint64_t)instruction->operand;
		const struct span *span = spans_find(covered, target);
		if (span && span->rank > RANK_STUB && span->start != target)
			instruction->operation = OP_TRAP;
	}
}

static struct entry_point find_entry_point(const struct rule_job *job,
					   const struct code_listing *listing)
{
	uint64_t elf_addr = stubs_entry_point(job);
	return (struct entry_point){
		.index = elf_addr ? code_listing_find(listing, elf_addr) : NO_INSTRUCTION,
		.may_be_function = job->binary->header.e_type == ET_DYN &&
				   !image_find_segment(job->binary, PT_INTERP),
	};
}

static bool derive(const struct rule_job *job, struct derivation *derivation)
{
	struct code_listing *listing = &derivation->listing;
	struct flow *flow = &derivation->flow;
	if (!flow_init(flow, listing) || !discover_states(flow, find_entry_point(job, listing)))
		return false;
	if (listing->instructions.count == CODE_LISTING_MAX_INSTRUCTIONS || flow_is_exhausted(flow))
		part_writer_note(job->writer, "some code without CFI has no unwind rules: there is "
					      "too much of it to follow");
	return true;
}

static bool list_derived(const struct rule_job *job, void *state, span_array *spans)
{
	struct derivation *derivation = state;
	struct code_listing *listing = &derivation->listing;
	*listing = (struct code_listing){.arch = job->arch, .set = find_instruction_set(job)};
	if (!listing->set)
		return true;

	AUTO_FREE span_array covered = {0};
	AUTO_FREE span_array gaps = {0};
	if (!spans_flatten(spans, &covered) || !list_code_gaps(job->binary, &covered, &gaps))
		return false;
	drop_padding(job->binary, listing->set, &gaps);
	if (gaps.count == 0)
		return true;

	if (!code_listing_read(listing, job->binary, &gaps))
		return false;
	end_jumps_into_cfi(listing, &covered);
	return derive(job, derivation) && claim_reached(derivation, spans);
}

static void add_row(const struct code_listing *listing, const struct frame_state *state,
		    uint64_t elf_addr, struct unwind_builder *builder)
{
	struct rule_storage storage;
	struct symd_rule rule;
	if (state->is_outermost)
		stubs_add_outermost_row(listing->arch, elf_addr, builder);
	else if (frame_state_rule(listing, state, &storage, &rule))
		unwind_builder_add(builder, elf_addr, &rule);
	else
		unwind_builder_add(builder, elf_addr, NULL);
}

static void add_derived_rows(UNUSED const struct rule_job *job, void *state,
			     const struct span *span, struct unwind_builder *builder)
{
	const struct derivation *derivation = state;
	const struct code_listing *listing = &derivation->listing;
	uint32_t last_number = STATE_UNREACHED;
	for (size_t i = span->value; i < listing->instructions.count; i++) {
		const struct insn *instruction = &listing->instructions.items[i];
		uint32_t number = derivation->flow.points[i].state;
		const struct frame_state *before = flow_state(&derivation->flow, number);
		if (instruction->elf_addr >= span->end)
			break;
		if (number != last_number)
			add_row(listing, before, instruction->elf_addr, builder);
		last_number = number;

		/* A return address is looked up inside its call, which destroys an unsaved one. */
		if (instruction->operation == OP_CALL &&
		    !before->slots[return_register(listing->arch)].kind) {
			struct frame_state during = *before;
			frame_state_execute(listing, &during, instruction);
			add_row(listing, &during, instruction->elf_addr + 1, builder);
			last_number = STATE_UNREACHED;
		}
	}
}

static void clear_derivation(void *state)
{
	struct derivation *derivation = state;
	flow_clear(&derivation->flow);
	code_listing_clear(&derivation->listing);
}

const struct rule_source code_rules = {
	.state_size = sizeof(struct derivation),
	.list = list_derived,
	.add_rows = add_derived_rows,
	.clear = clear_derivation,
};
