#include "convert/arm/frame.h"

#define MAX_DEPTH (1 << 30)
#define R4_TO_R11 0x0ff0U
#define PRESERVED (R4_TO_R11 | ARM_BIT(ARM_LR))
#define CALL_WRITES (0x100fU | ARM_BIT(ARM_LR))

static bool knows(const struct arm_state *state, unsigned number)
{
	return state->known & ARM_BIT(number);
}

static void overwrite(struct arm_state *state, unsigned registers)
{
	state->known &= ~registers;
	state->changed |= registers;
}

struct arm_state arm_state_in(const struct arm_frame *frame)
{
	struct arm_state state = {
		.known = ARM_BIT(frame->base), .changed = frame->saved, .saved = frame->saved};
	state.saved &= PRESERVED;
	state.depths[frame->base] = frame->offset;
	memcpy(state.slots, frame->slots, sizeof(state.slots));
	return state;
}

static void add(struct arm_state *state, unsigned target, unsigned base, int32_t amount)
{
	int64_t depth = (int64_t)state->depths[base] - amount;
	bool is_known = knows(state, base) && depth > -MAX_DEPTH && depth < MAX_DEPTH;
	overwrite(state, ARM_BIT(target));
	if (!is_known)
		return;
	state->known |= ARM_BIT(target);
	state->depths[target] = (int32_t)depth;

	/* What lies below the stack pointer is gone. */
	for (unsigned left = target == ARM_SP ? state->saved : 0; left; left &= left - 1)
		if (state->slots[trailing_zeros(left)] < -depth)
			state->saved &= ~ARM_BIT(trailing_zeros(left));
}

static enum arm_outcome store(struct arm_state *state, const struct arm_instruction *instruction)
{
	bool is_on_stack = instruction->base == ARM_SP && knows(state, ARM_SP);
	/* Such a push is the prologue of the next function. */
	unsigned lost = state->changed & ~state->saved & R4_TO_R11;
	if (instruction->base == ARM_SP && instruction->step &&
	    (instruction->list & (lost | (state->saved & ARM_BIT(ARM_LR)))))
		return ARM_IMPOSSIBLE;

	int32_t slot = instruction->operand - state->depths[ARM_SP];
	unsigned unsaved = PRESERVED & ~(state->changed | state->saved);
	for (unsigned left = is_on_stack ? instruction->list : 0; left; left &= left - 1) {
		unsigned number = trailing_zeros(left);
		if (unsaved & ARM_BIT(number) && slot < 0) {
			state->saved |= ARM_BIT(number);
			state->slots[number] = slot;
		}
		slot += 4;
	}
	if (instruction->step)
		add(state, instruction->base, instruction->base, instruction->step);
	return ARM_GOES_ON;
}

/* Which of the loaded registers get their saved values back. The pc takes that of lr. */
static unsigned restored_by(const struct arm_state *state,
			    const struct arm_instruction *instruction)
{
	unsigned restored = 0;
	int32_t slot = instruction->operand - state->depths[instruction->base];
	for (unsigned left = knows(state, instruction->base) ? instruction->list : 0; left;
	     left &= left - 1, slot += 4) {
		unsigned number = trailing_zeros(left), origin = MIN(number, ARM_LR);
		if (state->saved & ARM_BIT(origin) && state->slots[origin] == slot)
			restored |= ARM_BIT(number);
	}
	return restored;
}

static enum arm_outcome leave(const struct arm_state *state)
{
	if (!knows(state, ARM_SP))
		return ARM_JUMPS_AWAY;
	if (state->depths[ARM_SP] != 0)
		return ARM_UNBALANCED;
	return state->changed & R4_TO_R11 ? ARM_IMPOSSIBLE : ARM_RETURNS;
}

static enum arm_outcome load(struct arm_state *state, const struct arm_instruction *instruction)
{
	unsigned restored = restored_by(state, instruction);
	if (instruction->step)
		add(state, instruction->base, instruction->base, instruction->step);
	overwrite(state, instruction->list);
	state->changed &= ~restored;

	if (restored & ARM_BIT(ARM_PC))
		return leave(state);
	if (instruction->list & ARM_BIT(ARM_PC))
		return instruction->base == ARM_SP ? ARM_IMPOSSIBLE : ARM_JUMPS_AWAY;
	return ARM_GOES_ON;
}

static enum arm_outcome jump_to_register(const struct arm_state *state, unsigned number)
{
	if (number != ARM_LR)
		return ARM_JUMPS_AWAY;
	return state->changed & ARM_BIT(ARM_LR) ? ARM_IMPOSSIBLE : leave(state);
}

static enum arm_outcome operate(struct arm_state *state, const struct arm_instruction *instruction)
{
	switch (instruction->operation) {
	case ARM_ADD:
		if (instruction->target == ARM_PC)
			return jump_to_register(state, instruction->base);
		add(state, instruction->target, instruction->base, instruction->operand);
		return ARM_GOES_ON;
	case ARM_STORE:
		return store(state, instruction);
	case ARM_LOAD:
		return load(state, instruction);
	case ARM_CALL:
		overwrite(state, CALL_WRITES);
		return state->saved & ARM_BIT(ARM_LR) ? ARM_GOES_ON : ARM_IMPOSSIBLE;
	case ARM_INVALID:
		return ARM_IMPOSSIBLE;
	default:
		return ARM_GOES_ON;
	}
}

enum arm_outcome arm_state_apply(struct arm_state *state, const struct arm_instruction *instruction)
{
	enum arm_outcome outcome = operate(state, instruction);
	if (outcome != ARM_GOES_ON)
		return outcome;
	overwrite(state, instruction->writes);
	if (knows(state, ARM_SP) && (state->depths[ARM_SP] < 0 || state->depths[ARM_SP] % 4))
		return state->changed & ARM_BIT(ARM_LR) ? ARM_IMPOSSIBLE : ARM_UNBALANCED;
	return instruction->writes & ARM_BIT(ARM_PC) ? ARM_JUMPS_AWAY : ARM_GOES_ON;
}

bool arm_state_frame(const struct arm_state *state, unsigned base, struct arm_frame *ret)
{
	base = knows(state, base) ? base : ARM_SP;
	*ret = (struct arm_frame){
		.base = base, .saved = state->saved, .offset = state->depths[base]};
	for (unsigned left = state->saved; left; left &= left - 1)
		ret->slots[trailing_zeros(left)] = state->slots[trailing_zeros(left)];
	return knows(state, base) && !(state->changed & ~state->saved & ARM_BIT(ARM_LR));
}

bool arm_state_fits(const struct arm_state *state, const struct arm_frame *frame)
{
	if (!knows(state, frame->base) || state->depths[frame->base] != frame->offset)
		return false;
	if (frame->saved & ARM_BIT(ARM_LR))
		return state->saved & ARM_BIT(ARM_LR) &&
		       state->slots[ARM_LR] == frame->slots[ARM_LR];
	return !(state->changed & ARM_BIT(ARM_LR));
}

bool arm_state_is_empty(const struct arm_state *state)
{
	return arm_state_fits(state, &(struct arm_frame){.base = ARM_SP});
}
