/* What is known of a function's registers and stack before an instruction, and how instructions
 * change that. */
#pragma once

#include "convert/code/code_listing.h"

enum fact_kind {
	FACT_NONE,
	FACT_CFA,      /* the CFA plus `number` */
	FACT_ALIGNED,  /* the stack pointer as it was realigned, plus `number` */
	FACT_CONSTANT, /* `number` */
	FACT_CALLERS,  /* what the caller had in register `number` */
};

struct fact {
	int32_t number;
	uint32_t kind;
};

/* Zero knows nothing. There is no padding, so states can be compared and hashed as bytes. */
struct frame_state {
	struct fact values[TRACKED_REGISTERS];
	struct fact slots[TRACKED_REGISTERS]; /* where the caller's value of each is saved */
	struct fact cfa_slot;                 /* where a realigned frame keeps its CFA */
	uint16_t is_signed;                   /* the return address is */
	uint8_t follows_syscall;              /* so this may be a new thread */
	uint8_t is_outermost;
};

/* What executing an instruction showed, as bits. */
enum frame_event {
	EVENT_CHANGED = 1 << 0,   /* frame_state_reduce() may now give another result */
	EVENT_BROKE_ABI = 1 << 1, /* it used, destroyed or mixed up its caller's registers */
	EVENT_ODD = 1 << 2,       /* compilers seldom do that in this state */
};

struct frame_state frame_state_at_entry(const struct code_listing *listing);
unsigned frame_state_execute(const struct code_listing *listing, struct frame_state *state,
			     const struct insn *instruction);

/* Forgets the values that no rule would use. */
void frame_state_reduce(const struct code_listing *listing, struct frame_state *state);
/* Likewise, and all that holds only at one place in the body of a function. */
void frame_state_generalize(const struct code_listing *listing, struct frame_state *state);
/* Keeps only what `other` says too. */
void frame_state_meet(struct frame_state *state, const struct frame_state *other);

bool frame_state_has_cfa(const struct frame_state *state);
/* Whether one register gives the same CFA in both, and none is saved in two places. */
bool frame_states_agree(const struct frame_state *a, const struct frame_state *b);
/* How far the stack has grown since the function's entry. False if that is unknown. */
bool frame_state_depth(const struct code_listing *listing, const struct frame_state *state,
		       int32_t *ret);

struct rule_storage {
	struct symd_register_rule registers[TRACKED_REGISTERS];
	uint8_t expressions[8 * (TRACKED_REGISTERS + 1)];
	size_t expressions_size;
};

/* False if the CFA or the return address is lost. The rule points into `storage`. */
bool frame_state_rule(const struct code_listing *listing, const struct frame_state *state,
		      struct rule_storage *storage, struct symd_rule *ret);

static inline bool facts_equal(struct fact a, struct fact b)
{
	return a.kind == b.kind && a.number == b.number;
}

static inline unsigned return_register(const struct arch *arch)
{
	return arch->link == ARCH_NO_REGISTER ? arch->pc_column : arch->link;
}

/* Whether the register still has the caller's value. */
static inline bool frame_state_is_intact(const struct frame_state *state, unsigned number)
{
	return state->values[number].kind == FACT_CALLERS &&
	       state->values[number].number == (int32_t)number;
}

/* Whether the frame pointer points to where its caller's value is saved. */
static inline bool frame_state_has_record(const struct arch *arch, const struct frame_state *state)
{
	return state->slots[arch->fp].kind &&
	       facts_equal(state->values[arch->fp], state->slots[arch->fp]);
}
