#include "unwind/expression.h"

#include "unwind/instruction.h"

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
	case OP_AND:
		return a & b;
	case OP_OR:
		return a | b;
	case OP_XOR:
		return a ^ b;
	case OP_PLUS:
		return a + b;
	case OP_MINUS:
		return a - b;
	case OP_MUL:
		return a * b;
	case OP_DIV:
		if (b == 0)
			return give_up(e, SYMD_NO_RULE);
		return signed_b == -1 ? 0 - a : (uint64_t)(signed_a / signed_b);
	case OP_MOD:
		return b ? a % b : give_up(e, SYMD_NO_RULE);
	case OP_SHL:
		return b < 64 ? a << b : 0;
	case OP_SHR:
		return b < 64 ? a >> b : 0;
	case OP_SHRA:
		return (uint64_t)(signed_a >> MIN(b, 63));
	case OP_EQ:
		return a == b;
	case OP_NE:
		return a != b;
	case OP_GE:
		return signed_a >= signed_b;
	case OP_GT:
		return signed_a > signed_b;
	case OP_LE:
		return signed_a <= signed_b;
	case OP_LT:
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
	case OP_CONSTS:
		return instruction.operand;
	case OP_BREGX:
		return get(e, instruction.column) + instruction.operand;
	case OP_DUP:
	case OP_PICK:
		return peek(e, instruction.operand);
	case OP_OVER:
		return peek(e, 1);
	case OP_DEREF:
		return load(e, pop(e), e->thread->arch->word_size);
	case OP_DEREF_SIZE:
		return load(e, pop(e), instruction.operand);
	case OP_PLUS_UCONST:
		return pop(e) + instruction.operand;
	case OP_NEG:
		return 0 - pop(e);
	case OP_NOT:
		return ~pop(e);
	case OP_ABS:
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
	case OP_NOP:
		break;
	case OP_DROP:
		pop(e);
		break;
	case OP_SWAP:
		sink(e, 2);
		break;
	case OP_ROT:
		sink(e, 3);
		break;
	case OP_SKIP:
		jump(e, instruction.operand);
		break;
	case OP_BRA:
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
