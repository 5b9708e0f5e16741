/* The unwind rule that a frame's state amounts to. */
#include <dwarf.h>

#include "convert/code/frame_state.h"

/* In a realigned frame, slots are found from the frame pointer. False if this one cannot be. */
static bool express_slot(const struct arch *arch, const struct frame_state *state, struct fact slot,
			 struct rule_storage *storage, struct symd_register_rule *ret)
{
	struct fact fp = state->values[arch->fp];
	if (slot.kind != FACT_ALIGNED || fp.kind != FACT_ALIGNED)
		return false;

	/* The offset is in SLEB128. */
	uint32_t offset = (uint32_t)(slot.number - fp.number);
	uint8_t *at = storage->expressions + storage->expressions_size;
	size_t size = 0;
	at[size++] = (uint8_t)(DW_OP_breg0 + arch->fp);
	for (; offset + 0x40 >= 0x80; offset = (uint32_t)((int32_t)offset >> 7))
		at[size++] = (uint8_t)(offset | 0x80);
	at[size++] = offset & 0x7f;

	ret->recovery = SYMD_AT_EXPRESSION;
	ret->operand = (int64_t)storage->expressions_size;
	ret->expression_size = (uint32_t)size;
	storage->expressions_size += size;
	return true;
}

static bool find_cfa(const struct arch *arch, const struct frame_state *state,
		     struct rule_storage *storage, struct symd_register_rule *ret)
{
	unsigned base = frame_state_has_record(arch, state) ? arch->fp : arch->sp;
	if (state->values[base].kind != FACT_CFA &&
	    express_slot(arch, state, state->cfa_slot, storage, ret)) {
		storage->expressions[storage->expressions_size++] = DW_OP_deref;
		ret->expression_size++;
		ret->recovery = SYMD_EXPRESSION;
		return true;
	}
	for (unsigned i = 0; state->values[base].kind != FACT_CFA; i++) {
		if (i == arch->register_count)
			return false;
		base = i;
	}
	*ret = (struct symd_register_rule){.column = (uint16_t)base,
					   .recovery = SYMD_OFFSET,
					   .operand = -state->values[base].number};
	return true;
}

static struct symd_register_rule find_register(const struct arch *arch,
					       const struct frame_state *state, unsigned number,
					       struct rule_storage *storage)
{
	struct fact slot = state->slots[number];
	struct symd_register_rule rule = {.recovery = SYMD_UNDEFINED};
	if (slot.kind == FACT_CFA)
		return (struct symd_register_rule){.recovery = SYMD_AT_OFFSET,
						   .operand = slot.number};
	if (express_slot(arch, state, slot, storage, &rule))
		return rule;
	if (frame_state_is_intact(state, number))
		return (struct symd_register_rule){.recovery = SYMD_SAME_VALUE};
	for (unsigned i = 0; i < arch->register_count; i++)
		if (state->values[i].kind == FACT_CALLERS &&
		    state->values[i].number == (int32_t)number)
			return (struct symd_register_rule){.recovery = SYMD_REGISTER, .operand = i};
	return rule;
}

bool frame_state_rule(const struct code_listing *listing, const struct frame_state *state,
		      struct rule_storage *storage, struct symd_rule *ret)
{
	const struct arch *arch = listing->arch;
	storage->expressions_size = 0;
	*ret = (struct symd_rule){
		.registers = storage->registers,
		.expressions = storage->expressions,
		.return_column = (uint16_t)return_register(arch),
		.flags = state->is_signed ? SYMD_SIGNED_RETURN : 0,
		.source = SYMD_FROM_CODE,
	};
	if (!find_cfa(arch, state, storage, &ret->cfa))
		return false;

	uint64_t wanted = listing->set->preserved | REGISTER_BIT(ret->return_column);
	for (; wanted; wanted &= wanted - 1) {
		unsigned number = trailing_zeros(wanted);
		struct symd_register_rule rule = find_register(arch, state, number, storage);
		/* An undefined return address would say that the stack is complete. */
		if (number == ret->return_column && rule.recovery == SYMD_UNDEFINED)
			return false;
		if (number >= FIRST_VECTOR)
			number += listing->set->first_vector_column - (unsigned)FIRST_VECTOR;
		rule.column = (uint16_t)number;
		if (rule.recovery != SYMD_SAME_VALUE)
			storage->registers[ret->register_count++] = rule;
	}
	return true;
}
