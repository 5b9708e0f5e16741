/* A frame of 32-bit ARM, as a table describes it and as instructions change it. */
#pragma once

#include "convert/arm/decode.h"

/* It has no padding, and what is unused is 0, so its bytes can be compared. */
struct arm_frame {
	uint32_t base; /* the CFA is this register plus `offset` */
	uint32_t saved;
	int32_t offset;
	int32_t slots[ARM_REGISTERS]; /* where each of `saved` lies, from the CFA */
};

/* What holds at one instruction, on one path. */
struct arm_state {
	uint32_t known;   /* the registers that lie at a known depth below the CFA */
	uint32_t changed; /* those that no longer have the caller's values */
	uint32_t saved;
	int32_t depths[ARM_REGISTERS];
	int32_t slots[ARM_REGISTERS];
};

enum arm_outcome {
	ARM_GOES_ON,
	ARM_RETURNS,
	ARM_JUMPS_AWAY, /* to an address that is not known */
	ARM_IMPOSSIBLE, /* a function in that state would not do this */
	ARM_UNBALANCED, /* it took back its return address, but not the stack that it came with */
};

/* At a function's first instruction. */
static inline struct arm_state arm_state_at_entry(void)
{
	return (struct arm_state){.known = ARM_BIT(ARM_SP)};
}

struct arm_state arm_state_in(const struct arm_frame *frame);

/* Carries out the instruction, as if its condition held. */
enum arm_outcome arm_state_apply(struct arm_state *state,
				 const struct arm_instruction *instruction);

/* By the register `base` if that is known, or else by the stack pointer. False if neither is, or
 * the return address is lost. */
bool arm_state_frame(const struct arm_state *state, unsigned base, struct arm_frame *ret);

/* Whether the frame gives the state's CFA and return address. */
bool arm_state_fits(const struct arm_state *state, const struct arm_frame *frame);

/* Whether the stack and the return address are as on entry. */
bool arm_state_is_empty(const struct arm_state *state);
