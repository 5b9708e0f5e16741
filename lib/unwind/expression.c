#include "unwind/expression.h"

#include <dwarf.h>

static int64_t sign_extend(uint64_t value, size_t size)
{
	uint64_t sign = (uint64_t)1 << (8 * size - 1) % 64;
	return (int64_t)((value ^ sign) - sign);
}

struct instruction instruction_decode(struct cursor *c)
{
	uint8_t opcode = cursor_u8(c);
	if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31)
		return (struct instruction){DW_OP_consts, .operand = opcode - DW_OP_lit0};
	if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31)
		return (struct instruction){DW_OP_bregx, opcode - DW_OP_breg0,
					    (uint64_t)cursor_sleb(c)};
	if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
		size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
		uint64_t value = cursor_uint(c, size);
		return (struct instruction){
			DW_OP_consts,
			.operand = opcode % 2 ? (uint64_t)sign_extend(value, size) : value};
	}

	struct instruction instruction = {.opcode = opcode == DW_OP_constu ? DW_OP_consts : opcode};
	if (opcode == DW_OP_bregx)
		instruction.column = cursor_uleb(c);
	if (opcode == DW_OP_bregx || opcode == DW_OP_consts)
		instruction.operand = (uint64_t)cursor_sleb(c);
	else if (opcode == DW_OP_constu || opcode == DW_OP_plus_uconst)
		instruction.operand = cursor_uleb(c);
	else if (opcode == DW_OP_pick || opcode == DW_OP_deref_size)
		instruction.operand = cursor_u8(c);
	else if (opcode == DW_OP_bra || opcode == DW_OP_skip)
		instruction.operand = (uint64_t)sign_extend(cursor_u16(c), 2);
	return instruction;
}

const char *instruction_name(uint8_t opcode)
{
	static const char *const names[UINT8_MAX + 1] = {
		[DW_OP_deref] = "deref",
		[DW_OP_consts] = "const",
		[DW_OP_dup] = "dup",
		[DW_OP_drop] = "drop",
		[DW_OP_over] = "over",
		[DW_OP_pick] = "pick",
		[DW_OP_swap] = "swap",
		[DW_OP_rot] = "rot",
		[DW_OP_abs] = "abs",
		[DW_OP_and] = "and",
		[DW_OP_div] = "div",
		[DW_OP_minus] = "minus",
		[DW_OP_mod] = "mod",
		[DW_OP_mul] = "mul",
		[DW_OP_neg] = "neg",
		[DW_OP_not] = "not",
		[DW_OP_or] = "or",
		[DW_OP_plus] = "plus",
		[DW_OP_plus_uconst] = "plus_uconst",
		[DW_OP_shl] = "shl",
		[DW_OP_shr] = "shr",
		[DW_OP_shra] = "shra",
		[DW_OP_xor] = "xor",
		[DW_OP_bra] = "bra",
		[DW_OP_eq] = "eq",
		[DW_OP_ge] = "ge",
		[DW_OP_gt] = "gt",
		[DW_OP_le] = "le",
		[DW_OP_lt] = "lt",
		[DW_OP_ne] = "ne",
		[DW_OP_skip] = "skip",
		[DW_OP_bregx] = "breg",
		[DW_OP_deref_size] = "deref_size",
		[DW_OP_nop] = "nop",
	};
	return names[opcode];
}

/* Like a cursor, it keeps its first failure, and gives zeros from then on. */
struct evaluator {
	struct thread *thread;
	struct bytes code;
	struct cursor at;
	enum symd_stop stop;
	size_t depth;
	uint64_t stack[EXPRESSION_MAX_DEPTH];
};

static uint64_t give_up(struct evaluator *e, enum symd_stop stop)
{
	if (!e->stop)
		e->stop = stop;
	return 0;
}

static void push(struct evaluator *e, uint64_t value)
{
	if (e->depth == EXPRESSION_MAX_DEPTH)
		give_up(e, SYMD_NO_RULE);
	else
		e->stack[e->depth++] = arch_wrap(e->thread->arch, value);
}

static uint64_t pop(struct evaluator *e)
{
	return e->depth ? e->stack[--e->depth] : give_up(e, SYMD_NO_RULE);
}

static uint64_t peek(struct evaluator *e, uint64_t below_top)
{
	return below_top < e->depth ? e->stack[e->depth - 1 - below_top] : give_up(e, SYMD_NO_RULE);
}

/* Moves the top entry under the `count` - 1 below it. */
static void sink(struct evaluator *e, size_t count)
{
	if (e->depth < count) {
		give_up(e, SYMD_NO_RULE);
		return;
	}
	uint64_t *bottom = &e->stack[e->depth - count];
	uint64_t top = bottom[count - 1];
	memmove(bottom + 1, bottom, (count - 1) * sizeof(*bottom));
	*bottom = top;
}

static uint64_t load(struct evaluator *e, uint64_t runtime_addr, uint64_t size)
{
	uint64_t value = 0;
	if (e->stop || size == 0 || size > e->thread->arch->word_size)
		return give_up(e, SYMD_NO_RULE);
	if (!memory_read(&e->thread->memory, runtime_addr, &value, size))
		return give_up(e, SYMD_STACK_TRUNCATED);
	return value;
}

static uint64_t get(struct evaluator *e, uint64_t column)
{
	uint64_t value;
	return thread_get(e->thread, column, &value) ? value : give_up(e, SYMD_MISSING_REGISTER);
}

static void jump(struct evaluator *e, uint64_t distance)
{
	uint64_t target = e->code.size - cursor_left(&e->at) + distance;
	e->at = cursor_from(e->code, target, false);
}

static int64_t as_signed(const struct evaluator *e, uint64_t value)
{
	return sign_extend(value, e->thread->arch->word_size);
}

static uint64_t combine(struct evaluator *e, uint8_t opcode, uint64_t a, uint64_t b)
{
	int64_t signed_a = as_signed(e, a);
	int64_t signed_b = as_signed(e, b);
	switch (opcode) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		if (b == 0)
			return give_up(e, SYMD_NO_RULE);
		return signed_b == -1 ? 0 - a : (uint64_t)(signed_a / signed_b);
	case DW_OP_mod:
		return b ? a % b : give_up(e, SYMD_NO_RULE);
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (uint64_t)(signed_a >> MIN(b, 63));
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_ge:
		return signed_a >= signed_b;
	case DW_OP_gt:
		return signed_a > signed_b;
	case DW_OP_le:
		return signed_a <= signed_b;
	case DW_OP_lt:
		return signed_a < signed_b;
	default:
		return give_up(e, SYMD_NO_RULE);
	}
}

/* For the operations that end by pushing a value: that value. */
static uint64_t compute(struct evaluator *e, struct instruction instruction)
{
	uint64_t top;
	switch (instruction.opcode) {
	case DW_OP_consts:
		return instruction.operand;
	case DW_OP_bregx:
		return get(e, instruction.column) + instruction.operand;
	case DW_OP_dup:
	case DW_OP_pick:
		return peek(e, instruction.operand);
	case DW_OP_over:
		return peek(e, 1);
	case DW_OP_deref:
		return load(e, pop(e), e->thread->arch->word_size);
	case DW_OP_deref_size:
		return load(e, pop(e), instruction.operand);
	case DW_OP_plus_uconst:
		return pop(e) + instruction.operand;
	case DW_OP_neg:
		return 0 - pop(e);
	case DW_OP_not:
		return ~pop(e);
	case DW_OP_abs:
		top = pop(e);
		return as_signed(e, top) < 0 ? 0 - top : top;
	default:
		top = pop(e);
		return combine(e, instruction.opcode, pop(e), top);
	}
}

static void execute(struct evaluator *e, struct instruction instruction)
{
	switch (instruction.opcode) {
	case DW_OP_nop:
		break;
	case DW_OP_drop:
		pop(e);
		break;
	case DW_OP_swap:
		sink(e, 2);
		break;
	case DW_OP_rot:
		sink(e, 3);
		break;
	case DW_OP_skip:
		jump(e, instruction.operand);
		break;
	case DW_OP_bra:
		if (pop(e))
			jump(e, instruction.operand);
		break;
	default:
		push(e, compute(e, instruction));
	}
}

enum symd_stop expression_evaluate(struct thread *thread, struct bytes code,
				   const uint64_t *initial, uint64_t *ret)
{
	struct evaluator e = {.thread = thread, .code = code, .at = cursor_over(code, false)};
	if (initial)
		push(&e, *initial);

	for (unsigned steps = 0; cursor_left(&e.at) && !e.stop; steps++) {
		struct instruction instruction = instruction_decode(&e.at);
		if (e.at.overrun || steps == EXPRESSION_MAX_STEPS)
			return SYMD_NO_RULE;
		execute(&e, instruction);
	}
	*ret = e.at.overrun ? give_up(&e, SYMD_NO_RULE) : pop(&e);
	return e.stop;
}
