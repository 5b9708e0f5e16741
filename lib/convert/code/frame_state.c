#include "convert/code/frame_state.h"

#define WORD 8
#define STACK_ALIGNMENT 16
#define MAX_FACT_NUMBER (1 << 30)

static const struct fact no_fact;

static struct fact fact_of(enum fact_kind kind, int64_t number)
{
	if (number <= -MAX_FACT_NUMBER || number >= MAX_FACT_NUMBER)
		return no_fact;
	return (struct fact){.kind = kind, .number = (int32_t)number};
}

static struct fact plus(struct fact fact, int64_t term)
{
	if (term == 0)
		return fact;
	if (fact.kind == FACT_NONE || fact.kind == FACT_CALLERS || !fact_of(fact.kind, term).kind)
		return no_fact;
	return fact_of(fact.kind, fact.number + term);
}

static bool is_on_stack(struct fact fact)
{
	return fact.kind == FACT_CFA || fact.kind == FACT_ALIGNED;
}

/* The CFA's distance above the stack pointer at a function's entry. */
static int32_t entry_offset(const struct arch *arch)
{
	return arch->link == ARCH_NO_REGISTER ? WORD : 0;
}

struct frame_state frame_state_at_entry(const struct code_listing *listing)
{
	const struct arch *arch = listing->arch;
	struct frame_state state = {0};
	for (uint64_t left = listing->set->preserved | register_mask(arch->link); left;
	     left &= left - 1)
		state.values[trailing_zeros(left)] = fact_of(FACT_CALLERS, trailing_zeros(left));
	state.values[arch->sp] = fact_of(FACT_CFA, -entry_offset(arch));
	if (arch->link == ARCH_NO_REGISTER)
		state.slots[arch->pc_column] = state.values[arch->sp];
	return state;
}

/* ---- Executing ---- */

struct execution {
	const struct arch *arch;
	uint64_t preserved;
	struct frame_state *state;
	unsigned events;
};

static bool is_unsaved(const struct frame_state *state, unsigned number)
{
	return frame_state_is_intact(state, number) && !state->slots[number].kind;
}

/* Forgets the slots that overlap [start, end) of one kind of address. */
static void forget_slots(struct execution *x, enum fact_kind kind, int64_t start, int64_t end)
{
	for (size_t i = 0; i <= TRACKED_REGISTERS; i++) {
		struct fact *slot =
			i < TRACKED_REGISTERS ? &x->state->slots[i] : &x->state->cfa_slot;
		if (slot->kind == kind && slot->number + WORD > start && slot->number < end) {
			*slot = no_fact;
			x->events |= EVENT_CHANGED;
		}
	}
}

/* What lies below a stack pointer that has risen is no longer safe. */
static void release_stack(struct execution *x, struct fact old, struct fact sp)
{
	if (is_on_stack(sp) && (old.kind != sp.kind || old.number < sp.number))
		forget_slots(x, sp.kind, INT64_MIN, sp.number);
	if (sp.kind == FACT_CFA && old.kind != FACT_CFA)
		forget_slots(x, FACT_ALIGNED, INT64_MIN, INT64_MAX);
}

static void set(struct execution *x, unsigned number, struct fact value)
{
	if (number == NO_REGISTER || facts_equal(x->state->values[number], value))
		return;
	if (is_unsaved(x->state, number))
		x->events |= EVENT_BROKE_ABI;

	struct fact *values = x->state->values;
	struct fact old = values[number];
	values[number] = value;
	if (number == x->arch->sp)
		release_stack(x, old, value);
	if (number == x->arch->sp || number == x->arch->fp || old.kind == FACT_CALLERS ||
	    value.kind == FACT_CALLERS || values[x->arch->sp].kind != FACT_CFA)
		x->events |= EVENT_CHANGED;
}

static void clobber(struct execution *x, uint64_t registers)
{
	for (; registers; registers &= registers - 1)
		if (x->state->values[trailing_zeros(registers)].kind)
			set(x, trailing_zeros(registers), no_fact);
}

static void store(struct execution *x, unsigned number, struct fact address)
{
	struct frame_state *state = x->state;
	if (number == NO_REGISTER)
		return;

	struct fact value = state->values[number];
	struct fact *slot = NULL;
	if (value.kind == FACT_CALLERS)
		slot = &state->slots[value.number];
	else if (facts_equal(value, fact_of(FACT_CFA, 0)) && address.kind == FACT_ALIGNED)
		slot = &state->cfa_slot;
	else if (number == x->arch->link)
		x->events |= EVENT_ODD;
	if (slot && !slot->kind) {
		*slot = address;
		x->events |= EVENT_CHANGED;
	}
}

static struct fact load(const struct frame_state *state, struct fact address)
{
	if (!is_on_stack(address))
		return no_fact;
	for (unsigned i = 0; i < TRACKED_REGISTERS; i++)
		if (facts_equal(state->slots[i], address))
			return fact_of(FACT_CALLERS, i);
	return facts_equal(state->cfa_slot, address) ? fact_of(FACT_CFA, 0) : no_fact;
}

static void restore(struct execution *x, unsigned number, struct fact value)
{
	/* Code does read the frame record, to find its caller. */
	bool is_anothers =
		value.kind == FACT_CALLERS && value.number != (int32_t)number &&
		!facts_equal(x->state->slots[value.number], x->state->values[x->arch->fp]);
	if (is_anothers && x->preserved & register_mask(number) &&
	    x->preserved & REGISTER_BIT(value.number))
		x->events |= EVENT_BROKE_ABI;
	set(x, number, value);
}

static void transfer(struct execution *x, const struct insn *instruction, struct fact base)
{
	struct fact address = plus(base, instruction->operand);
	struct fact first = no_fact;
	struct fact second = no_fact;
	bool loads = instruction->operation == OP_LOAD;
	if (loads) {
		first = load(x->state, address);
		second = instruction->second == NO_REGISTER ? no_fact
							    : load(x->state, plus(address, WORD));
	} else if (is_on_stack(address)) {
		forget_slots(x, address.kind, address.number, address.number + instruction->width);
		store(x, instruction->first, address);
		store(x, instruction->second, plus(address, WORD));
	}
	set(x, instruction->stepped, plus(base, instruction->step));
	if (loads) {
		restore(x, instruction->first, first);
		restore(x, instruction->second, second);
	}
}

static void align(struct execution *x, unsigned number)
{
	forget_slots(x, FACT_ALIGNED, INT64_MIN, INT64_MAX);
	for (unsigned i = 0; i < TRACKED_REGISTERS; i++)
		if (x->state->values[i].kind == FACT_ALIGNED)
			set(x, i, no_fact);
	bool has_record = frame_state_has_record(x->arch, x->state);
	set(x, number, has_record ? no_fact : fact_of(FACT_ALIGNED, 0));
}

static void call(struct execution *x)
{
	struct fact sp = x->state->values[x->arch->sp];
	if (sp.kind == FACT_CFA && sp.number % STACK_ALIGNMENT)
		x->events |= EVENT_ODD;
	if (is_on_stack(sp))
		forget_slots(x, sp.kind, INT64_MIN, sp.number);
	clobber(x,
		(REGISTER_BIT(TRACKED_REGISTERS) - 1) & ~x->preserved & ~REGISTER_BIT(x->arch->sp));
}

static void add(struct execution *x, const struct insn *instruction, struct fact base)
{
	/* The ABIs have the outermost frame clear the frame pointer, as a new thread does. */
	bool clears_fp = instruction->first == x->arch->fp && instruction->base == NO_REGISTER &&
			 instruction->operand == 0;
	if (clears_fp && is_unsaved(x->state, x->arch->fp) && x->state->follows_syscall)
		x->state->is_outermost = true;
	bool begins_frame = instruction->first == x->arch->fp && instruction->base == x->arch->sp;
	if (begins_frame && frame_state_has_record(x->arch, x->state) &&
	    !facts_equal(x->state->values[x->arch->fp], plus(base, instruction->operand)))
		x->events |= EVENT_BROKE_ABI;
	set(x, instruction->first, plus(base, instruction->operand));
}

static void operate(struct execution *x, const struct insn *instruction)
{
	struct fact *values = x->state->values;
	struct fact base = instruction->base == NO_REGISTER ? fact_of(FACT_CONSTANT, 0)
							    : values[instruction->base];
	switch (instruction->operation) {
	case OP_ADD:
		add(x, instruction, base);
		break;
	case OP_ADD_REGISTER: {
		struct fact term = values[instruction->second];
		set(x, instruction->first,
		    term.kind == FACT_CONSTANT ? plus(base, term.number * instruction->operand)
					       : no_fact);
		break;
	}
	case OP_SET_HIGH: {
		bool is_low = base.kind == FACT_CONSTANT && base.number == (uint16_t)base.number;
		set(x, instruction->first,
		    is_low ? plus(base, instruction->operand * 0x10000) : no_fact);
		break;
	}
	case OP_ALIGN:
		align(x, instruction->first);
		break;
	case OP_ADDRESS:
	case OP_PAGE:
		set(x, instruction->first, no_fact);
		break;
	case OP_STORE:
	case OP_LOAD:
		transfer(x, instruction, base);
		break;
	case OP_SIGN:
	case OP_AUTHENTICATE:
		x->state->is_signed = instruction->operation == OP_SIGN;
		x->events |= EVENT_CHANGED;
		break;
	case OP_SYSCALL:
		x->state->follows_syscall = true;
		x->events |= EVENT_CHANGED;
		break;
	case OP_CALL:
		call(x);
		break;
	default:
		break;
	}
}

unsigned frame_state_execute(const struct code_listing *listing, struct frame_state *state,
			     const struct insn *instruction)
{
	struct execution x = {
		.arch = listing->arch, .preserved = listing->set->preserved, .state = state};
	for (uint64_t read = instruction->reads & x.preserved; read; read &= read - 1)
		if (is_unsaved(state, trailing_zeros(read)))
			x.events |= EVENT_BROKE_ABI;
	operate(&x, instruction);
	clobber(&x, instruction->writes);
	return x.events;
}

/* ---- Comparing ---- */

void frame_state_reduce(const struct code_listing *listing, struct frame_state *state)
{
	const struct arch *arch = listing->arch;
	if (state->is_outermost) {
		*state = (struct frame_state){.is_outermost = true};
		return;
	}

	unsigned ra = return_register(arch);
	bool has_record = frame_state_has_record(arch, state);
	bool lacks_cfa = state->values[arch->sp].kind != FACT_CFA &&
			 !(has_record && state->values[arch->fp].kind == FACT_CFA);
	for (unsigned i = 0; i < TRACKED_REGISTERS; i++) {
		struct fact value = state->values[i];
		bool is_needed =
			frame_state_is_intact(state, i) || (i == arch->sp && is_on_stack(value)) ||
			(i == arch->fp && has_record) || (lacks_cfa && value.kind == FACT_CFA) ||
			(!state->slots[ra].kind && facts_equal(value, fact_of(FACT_CALLERS, ra)));
		if (!is_needed)
			state->values[i] = no_fact;
	}
}

void frame_state_generalize(const struct code_listing *listing, struct frame_state *state)
{
	const struct arch *arch = listing->arch;
	bool has_record = frame_state_has_record(arch, state);
	for (unsigned i = 0; i < TRACKED_REGISTERS; i++)
		if (i != arch->sp && !(i == arch->fp && has_record) && !is_unsaved(state, i))
			state->values[i] = no_fact;
}

static void meet_facts(struct fact *fact, struct fact other)
{
	if (!facts_equal(*fact, other))
		*fact = no_fact;
}

void frame_state_meet(struct frame_state *state, const struct frame_state *other)
{
	for (size_t i = 0; i < TRACKED_REGISTERS; i++) {
		meet_facts(&state->values[i], other->values[i]);
		meet_facts(&state->slots[i], other->slots[i]);
	}
	meet_facts(&state->cfa_slot, other->cfa_slot);
	state->is_signed |= other->is_signed;
	state->is_outermost &= other->is_outermost;
	state->follows_syscall &= other->follows_syscall;
}

bool frame_states_agree(const struct frame_state *a, const struct frame_state *b)
{
	for (size_t i = 0; i < TRACKED_REGISTERS; i++)
		if (a->slots[i].kind && b->slots[i].kind && !facts_equal(a->slots[i], b->slots[i]))
			return false;
	for (size_t i = 0; i < FIRST_VECTOR; i++)
		if (a->values[i].kind == FACT_CFA && facts_equal(a->values[i], b->values[i]))
			return true;
	return a->cfa_slot.kind && facts_equal(a->cfa_slot, b->cfa_slot);
}

bool frame_state_has_cfa(const struct frame_state *state)
{
	return frame_states_agree(state, state);
}

bool frame_state_depth(const struct code_listing *listing, const struct frame_state *state,
		       int32_t *ret)
{
	struct fact sp = state->values[listing->arch->sp];
	*ret = -sp.number - entry_offset(listing->arch);
	return sp.kind == FACT_CFA;
}
