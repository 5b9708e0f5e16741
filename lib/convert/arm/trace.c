#include "convert/arm/trace.h"

#define STEPS_PER_HALFWORD 16
#define LOOK_AHEAD_WORDS 4
#define LOAD_PC_FROM_NEXT_WORD 0xe51ff004 /* a whole veneer */

/* A mark is 0, or these flags under the number of a frame plus 1. With no number there is no rule.
 */
enum mark {
	MARK_START = 1 << 0, /* of an instruction */
	MARK_REST = 1 << 1,
	MARK_DATA = 1 << 2,
	MARK_ARM = 1 << 3,
	MARK_TENTATIVE = 1 << 4,
	MARK_FRAME_SHIFT = 5,
};

/* Of two verdicts on one guess, the later in this list counts. */
enum verdict {
	UNDECIDED,
	CONFIRMED,
	CONTRADICTED,
	FUNCTION_CONTRADICTED, /* not only this path, but the guess that led to it */
	NEEDS_OTHER_BASE,
};

struct arm_path {
	uint64_t offset;
	struct arm_state state;
};

/* A path while it is followed. */
struct run {
	uint64_t offset;
	struct arm_state state;
	struct arm_state if_taken; /* should the conditions of the latest instructions have held */
	bool is_split;             /* the two differ in their frames */
	unsigned conditional_left;
	uint64_t case_count; /* by the latest comparison */
	enum verdict verdict;
};

void arm_tracer_clear(struct arm_tracer *tracer)
{
	free(tracer->marks.items);
	free(tracer->trail.items);
	free(tracer->paths.items);
	free(tracer->maybe_paths.items);
	interner_clear(&tracer->frames);
}

/* ---- Marks ---- */

static const struct arm_frame *frame_of(const struct arm_tracer *t, uint32_t mark)
{
	uint32_t number = mark >> MARK_FRAME_SHIFT;
	return number ? (const struct arm_frame *)t->frames.data.data + number - 1 : NULL;
}

static void set_mark(struct arm_tracer *t, uint64_t offset, uint32_t mark)
{
	if (offset / 2 >= t->marks.count || t->marks.items[offset / 2])
		return;
	if (array_push(&t->trail, (uint32_t)(offset / 2)))
		t->marks.items[offset / 2] = mark | MARK_TENTATIVE;
	else
		t->failed = true;
}

static void mark_data(struct arm_tracer *t, uint64_t offset, size_t size)
{
	for (size_t i = 0; i < size; i++)
		set_mark(t, offset + i, MARK_DATA);
}

static uint32_t frame_mark(struct arm_tracer *t, const struct arm_frame *frame)
{
	uint32_t latest = t->trail.count ? t->marks.items[*array_last(&t->trail)] : 0;
	if (frame_of(t, latest) && memcmp(frame_of(t, latest), frame, sizeof(*frame)) == 0)
		return latest >> MARK_FRAME_SHIFT << MARK_FRAME_SHIFT;
	uint32_t index = intern_record(&t->frames, frame, sizeof(*frame));
	t->failed |= t->frames.data.failed;
	return t->failed ? 0 : (index + 1) << MARK_FRAME_SHIFT;
}

static void take_back(struct arm_tracer *t, size_t trail_count)
{
	while (t->trail.count > trail_count)
		t->marks.items[t->trail.items[--t->trail.count]] = 0;
}

/* ---- One path ---- */

static uint32_t word_at(const struct arm_tracer *t, uint64_t offset)
{
	struct bytes code = t->stretch.code;
	uint32_t word = 0;
	if (bytes_hold(code, offset, 4))
		return load_u32(code.data + offset);
	if (offset < code.size)
		memcpy(&word, code.data + offset, code.size - offset);
	return word;
}

/* These give whether the run goes on. */

static bool judge(struct run *run, enum verdict verdict)
{
	run->verdict = MAX(run->verdict, verdict);
	return verdict < CONTRADICTED;
}

static bool finish(struct run *run, enum verdict verdict)
{
	judge(run, verdict);
	return false;
}

static bool join(const struct arm_tracer *t, struct run *run, uint32_t mark)
{
	const struct arm_frame *frame = frame_of(t, mark);
	if (!(mark & MARK_START) || !(mark & MARK_ARM) == t->is_arm ||
	    (frame && !arm_state_fits(&run->state, frame)))
		return finish(run, CONTRADICTED);
	return finish(run, frame && !(mark & MARK_TENTATIVE) ? CONFIRMED : UNDECIDED);
}

/* The stack pointer has moved by an unknown amount, or the return address has been overwritten. */
static bool lose_track(struct arm_tracer *t, struct run *run)
{
	unsigned pointers = run->state.known & (ARM_BIT(ARM_R7) | ARM_BIT(ARM_FP));
	if (t->base == ARM_SP && !(run->state.known & ARM_BIT(ARM_SP)) && pointers) {
		t->base = trailing_zeros(pointers);
		return finish(run, NEEDS_OTHER_BASE);
	}
	bool has_pushed = t->is_at_entry && run->state.saved & ARM_BIT(ARM_LR);
	return finish(run, has_pushed && t->stretch.at_calls ? CONFIRMED : UNDECIDED);
}

static bool jump(struct arm_tracer *t, struct run *run, const struct arm_instruction *instruction,
		 const struct arm_state *state)
{
	uint64_t target = run->offset + (uint64_t)instruction->operand;
	if (target < t->stretch.code.size) {
		t->failed |= !array_push(&t->paths, (struct arm_path){target, *state});
		return true;
	}

	struct symd_range all = t->stretch.all_code;
	if (t->stretch.start + target - all.start >= all.end - all.start ||
	    !arm_state_is_empty(state))
		return judge(run, CONTRADICTED);
	/* Much that is no code reads as a short or conditional jump. */
	bool is_tail_call = (instruction->size == 4 && !instruction->is_conditional) ||
			    state->changed & ARM_BIT(ARM_SP);
	return judge(run, is_tail_call ? CONFIRMED : UNDECIDED);
}

/* The table ends where the first of its cases starts, if not before. */
static void jump_by_table(struct arm_tracer *t, const struct run *run, unsigned entry_size)
{
	uint64_t table = run->offset + 4;
	uint64_t end = MIN(t->stretch.code.size, table + run->case_count * entry_size);
	t->at_switch = run->state;
	for (uint64_t at = table; at < end && t->steps_left; at += entry_size, t->steps_left--) {
		uint64_t target = table + 2 * (uint64_t)bits_at(word_at(t, at), 0, 8 * entry_size);
		end = MIN(end, target);
		mark_data(t, at, entry_size);
		t->failed |= !array_push(&t->maybe_paths, (struct arm_path){target, run->state});
	}
}

static bool call(struct arm_tracer *t, struct run *run, const struct arm_instruction *instruction,
		 const struct arm_state *state)
{
	const struct arm_frame *expected = t->stretch.at_calls;
	if (expected && !arm_state_fits(state, expected))
		return judge(run, CONTRADICTED);
	t->failed |= !array_push(&t->maybe_paths,
				 (struct arm_path){run->offset + instruction->size, *state});
	return judge(run, expected || t->is_at_entry ? CONFIRMED : UNDECIDED);
}

/* A linker's veneers jump through ip or a constant, and no switch does. */
static bool ends_veneer(const struct arm_instruction *instruction)
{
	return instruction->base == ARM_PC ||
	       (instruction->operation == ARM_ADD && instruction->base == ARM_IP);
}

/* Carries out the instruction on `state`, and gives whether the next one then follows. */
static bool carry_out(struct arm_tracer *t, struct run *run,
		      const struct arm_instruction *instruction, struct arm_state *state)
{
	static const enum verdict verdicts[] = {[ARM_RETURNS] = CONFIRMED,
						[ARM_IMPOSSIBLE] = CONTRADICTED,
						[ARM_UNBALANCED] = FUNCTION_CONTRADICTED};
	bool had_frame = state->changed & ARM_BIT(ARM_SP);
	enum arm_outcome outcome = arm_state_apply(state, instruction);
	if (outcome == ARM_JUMPS_AWAY && !arm_state_is_empty(state))
		t->at_switch = *state;
	else if (outcome == ARM_JUMPS_AWAY && (had_frame || ends_veneer(instruction)))
		judge(run, CONFIRMED);
	if (outcome != ARM_GOES_ON)
		return finish(run, verdicts[outcome]);

	if (instruction->operation == ARM_COMPARE)
		run->case_count = (uint64_t)(uint32_t)instruction->operand + 1;
	else if (instruction->operation == ARM_CALL)
		call(t, run, instruction, state);
	else if (instruction->operation == ARM_JUMP)
		jump(t, run, instruction, state);
	else if (instruction->operation == ARM_JUMP_TABLE)
		jump_by_table(t, run, (unsigned)instruction->operand);
	return instruction->operation < ARM_CALL;
}

/* Several conditional instructions may make up an epilogue. Between them the frame depends on the
 * flags, which no rule can read. */
static bool carry_out_if(struct arm_tracer *t, struct run *run,
			 const struct arm_instruction *instruction)
{
	if (!run->is_split)
		run->if_taken = run->state;
	bool goes_on = carry_out(t, run, instruction, &run->if_taken);

	struct arm_frame taken, skipped;
	arm_state_frame(&run->if_taken, t->base, &taken);
	arm_state_frame(&run->state, t->base, &skipped);
	run->is_split = goes_on && memcmp(&taken, &skipped, sizeof(taken)) != 0;
	if (goes_on && !run->is_split) {
		run->state.known &= ~(run->if_taken.changed & ~run->if_taken.known);
		run->state.changed |= run->if_taken.changed;
	}
	return run->verdict < CONTRADICTED;
}

static void mark_instruction(struct arm_tracer *t, const struct run *run,
			     const struct arm_instruction *instruction,
			     const struct arm_frame *frame)
{
	if (instruction->literal_size) {
		uint64_t pc = t->stretch.start + run->offset + (t->is_arm ? 8 : 4);
		uint64_t literal = pc - pc % 4 + (uint64_t)instruction->literal_offset;
		mark_data(t, literal - t->stretch.start, instruction->literal_size);
	}
	uint32_t mark = (run->is_split ? 0 : frame_mark(t, frame)) | (t->is_arm ? MARK_ARM : 0);
	set_mark(t, run->offset, mark | MARK_START);
	if (instruction->size == 4)
		set_mark(t, run->offset + 2, mark | MARK_REST);
}

static bool step(struct arm_tracer *t, struct run *run)
{
	if (!t->steps_left || t->failed)
		return finish(run, FUNCTION_CONTRADICTED);
	t->steps_left--;
	if (run->offset / 2 >= t->marks.count)
		return finish(run, CONTRADICTED);
	if (t->marks.items[run->offset / 2])
		return join(t, run, t->marks.items[run->offset / 2]);

	struct arm_frame frame;
	if (!arm_state_frame(&run->state, t->base, &frame))
		return lose_track(t, run);
	uint32_t word = word_at(t, run->offset);
	struct arm_instruction instruction = t->is_arm ? arm_decode(word) : thumb_decode(word);
	instruction.is_conditional |= run->conditional_left > 0;
	if (run->is_split && !instruction.is_conditional)
		return finish(run, CONTRADICTED);
	run->conditional_left -= run->conditional_left > 0;
	if (instruction.operation == ARM_IF_THEN && instruction.operand)
		run->conditional_left = (unsigned)instruction.operand;

	mark_instruction(t, run, &instruction, &frame);
	bool goes_on = instruction.is_conditional ? carry_out_if(t, run, &instruction)
						  : carry_out(t, run, &instruction, &run->state);
	run->offset += instruction.size;
	return goes_on;
}

/* ---- One function ---- */

/* Follows all that surely comes after the path. What is not confirmed is taken back. */
static enum verdict follow(struct arm_tracer *t, struct arm_path first)
{
	size_t trail_count = t->trail.count, maybe_count = t->maybe_paths.count;
	enum verdict verdict = UNDECIDED;
	t->paths.count = 0;
	t->failed |= !array_push(&t->paths, first);
	while (t->paths.count && verdict < CONTRADICTED) {
		const struct arm_path *path = &t->paths.items[--t->paths.count];
		struct run run = {.offset = path->offset, .state = path->state};
		while (step(t, &run))
			continue;
		verdict = MAX(verdict, run.verdict);
	}
	if (verdict >= CONTRADICTED) {
		take_back(t, trail_count);
		t->maybe_paths.count = maybe_count;
	} else if (verdict == UNDECIDED && t->maybe_paths.count == maybe_count) {
		take_back(t, trail_count);
	}
	return verdict;
}

static void settle(struct arm_tracer *t, size_t trail_count)
{
	for (size_t i = trail_count; i < t->trail.count; i++)
		t->marks.items[t->trail.items[i]] &= ~(uint32_t)MARK_TENTATIVE;
}

/* A contradiction after a call shows only that the call does not return. */
static enum verdict follow_function(struct arm_tracer *t, struct arm_path entry)
{
	t->trail.count = t->maybe_paths.count = 0;
	enum verdict verdict = follow(t, entry);
	for (size_t i = 0, settled = 0; i < t->maybe_paths.count && verdict < CONTRADICTED; i++) {
		if (verdict == CONFIRMED) {
			settle(t, settled);
			settled = t->trail.count;
		}
		enum verdict rest = follow(t, t->maybe_paths.items[i]);
		verdict = rest == CONTRADICTED ? verdict : MAX(verdict, rest);
	}
	if (verdict == CONFIRMED)
		settle(t, 0);
	else
		take_back(t, 0);
	return verdict;
}

static bool try_state(struct arm_tracer *t, uint64_t offset, struct arm_state state)
{
	const struct arm_frame *expected = t->stretch.at_calls;
	struct arm_state at_switch = t->at_switch;
	t->is_at_entry = arm_state_is_empty(&state);
	t->base = expected ? expected->base : ARM_SP;
	enum verdict verdict = follow_function(t, (struct arm_path){offset, state});
	if (verdict == NEEDS_OTHER_BASE)
		verdict = follow_function(t, (struct arm_path){offset, state});
	if (verdict != CONFIRMED)
		t->at_switch = at_switch;
	return verdict == CONFIRMED;
}

/* The code is a function, a case of a switch, or a handler of exceptions. */
static bool try_states(struct arm_tracer *t, uint64_t offset, bool is_arm)
{
	bool was_arm = t->is_arm;
	t->is_arm = is_arm;
	if (try_state(t, offset, arm_state_at_entry()) ||
	    (is_arm == was_arm && t->at_switch.known && try_state(t, offset, t->at_switch)) ||
	    (is_arm == was_arm && t->stretch.at_calls && t->stretch.at_calls->offset &&
	     try_state(t, offset, arm_state_in(t->stretch.at_calls))))
		return true;
	t->is_arm = was_arm;
	return false;
}

/* Most ARM instructions have the condition "always" in their top bits, and few Thumb ones do. */
static void try_instruction_sets(struct arm_tracer *t, uint64_t offset)
{
	uint64_t misalignment = (t->stretch.start + offset) % 4;
	unsigned signs = 0;
	for (uint64_t i = 0; i < LOOK_AHEAD_WORDS; i++)
		signs += word_at(t, offset - misalignment + 4 * i) >> 28 == 0xe;

	bool may_be_arm = !misalignment && signs >= (t->is_arm ? 1 : 2);
	bool may_be_thumb = !t->is_arm || signs <= 1;
	if ((may_be_arm && try_states(t, offset, true)) ||
	    (may_be_thumb && try_states(t, offset, false)))
		return;
	if (!may_be_arm && !misalignment && word_at(t, offset) == LOAD_PC_FROM_NEXT_WORD)
		try_states(t, offset, true);
}

bool arm_trace(struct arm_tracer *t, struct arm_stretch stretch)
{
	size_t count = stretch.code.size / 2;
	stretch.code.size = 2 * count;
	t->stretch = stretch;
	t->marks.count = 0;
	t->at_switch.known = 0;
	t->steps_left = STEPS_PER_HALFWORD * (count + 16);
	if (!array_reserve(&t->marks, count + 1))
		return false;
	memset(t->marks.items, 0, count * sizeof(*t->marks.items));
	t->marks.count = count;

	for (size_t i = 0; i < count && t->steps_left && !t->failed; i++)
		if (!t->marks.items[i])
			try_instruction_sets(t, 2 * i);
	return !t->failed;
}

/* Whether a call, in either instruction set, could return to that offset. */
static bool may_follow_call(const struct arm_tracer *t, uint64_t offset)
{
	for (unsigned size = 2; size <= MIN(offset, 4); size += 2) {
		uint32_t word = word_at(t, offset - size);
		struct arm_instruction thumb = thumb_decode(word);
		if ((thumb.operation == ARM_CALL && thumb.size == size) ||
		    (size == 4 && arm_decode(word).operation == ARM_CALL))
			return true;
	}
	return false;
}

const struct arm_frame *arm_traced_frame(const struct arm_tracer *t, size_t offset)
{
	uint32_t mark = offset / 2 < t->marks.count ? t->marks.items[offset / 2] : 0;
	if (mark & (MARK_START | MARK_REST))
		return frame_of(t, mark);

	const struct arm_frame *frame = t->stretch.at_calls;
	if (!frame || (frame->base == ARM_SP && frame->offset == 0))
		return frame;
	return offset % 2 && may_follow_call(t, offset + 1) ? frame : NULL;
}
