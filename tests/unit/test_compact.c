/* A step by a compact row gives what a step by its rule does, on every machine. */
#include <elf.h>

#include "testing.h"
#include "unwind/compact.h"
#include "unwind/step.h"

#define RULE_COUNT 20000

/* Every address holds a word of its own. */
static int read_anywhere(UNUSED void *context, uint64_t runtime_addr, void *to, size_t size)
{
	uint64_t word = random_next(&runtime_addr);
	memcpy(to, &word, size);
	return 0;
}

static uint64_t word_or(const struct thread *thread, uint64_t cfa, int16_t offset, unsigned column)
{
	uint64_t word = 0;
	if (offset)
		assert_true(thread_read_word(thread, cfa + offset, &word));
	else if (thread_knows(thread, column))
		word = thread->registers.values[column];
	return word;
}

static void expect_register(const struct thread *caller, unsigned column, uint64_t value)
{
	assert_true(thread_knows(caller, column));
	assert_int_equal(caller->registers.values[column], arch_wrap(caller->arch, value));
}

/* Gives the row's kind. */
static enum symd_compact_kind compare(const struct arch *arch, const struct symd_rule *rule)
{
	struct thread callee = {.arch = arch, .memory = {.stack = "", .read = read_anywhere}};
	for (unsigned column = 0; column < arch->register_count; column++)
		thread_set(&callee, column, (column + 1) << 20);
	struct thread caller = callee;
	enum symd_stop stop = unwind_step(&caller, rule);
	struct symd_compact_row row = compact_rule(arch, rule);
	if (row.kind == SYMD_COMPACT_UNFIT)
		return row.kind;
	assert_int_equal(stop,
			 row.kind == SYMD_COMPACT_OUTERMOST ? SYMD_END_OF_STACK : SYMD_GOES_ON);
	if (stop)
		return row.kind;

	unsigned base = row.kind == SYMD_COMPACT_FROM_FP ? arch->fp : arch->sp;
	uint64_t cfa = callee.registers.values[base] + row.cfa_offset, sp = cfa;
	uint64_t pc = word_or(&callee, cfa, row.return_offset, arch->link);
	assert_int_equal(caller.registers.pc, pc & ~(uint64_t)arch->mode_bits);
	if (!(row.flags & SYMD_COMPACT_FP_LOST))
		expect_register(&caller, arch->fp, word_or(&callee, cfa, row.fp_offset, arch->fp));
	if (row.kind == SYMD_COMPACT_SIGNAL) {
		assert_true(thread_read_word(&callee, cfa, &sp));
		if (arch->link != ARCH_NO_REGISTER)
			expect_register(&caller, arch->link,
					word_or(&callee, cfa, row.operand, arch->link));
	}
	expect_register(&caller, arch->sp, sp);
	assert_int_equal(!!(row.flags & SYMD_COMPACT_INTERRUPTED),
			 !!(rule->flags & SYMD_SIGNAL_FRAME));
	return row.kind;
}

/* Some lie at the limits of a row's fields. */
static int64_t random_offset(uint64_t *seed)
{
	static const int64_t middles[] = {0, 0, 0, INT16_MIN, INT16_MAX, INT32_MAX};
	return middles[random_below(seed, COUNT_OF(middles))] + (int64_t)random_below(seed, 33) -
	       16;
}

static struct symd_rule random_rule(const struct arch *arch, uint64_t *seed,
				    struct symd_register_rule *storage)
{
	const uint8_t bases[] = {arch->sp, arch->sp, arch->fp, 3};
	const uint8_t returns[] = {arch->pc_column, arch->fp,
				   arch->link == ARCH_NO_REGISTER ? arch->pc_column : arch->link};
	struct symd_rule rule = {
		.cfa = {bases[random_below(seed, COUNT_OF(bases))], SYMD_OFFSET,
			.operand = random_offset(seed)},
		.registers = storage,
		.return_column = returns[random_below(seed, COUNT_OF(returns))],
		.flags = (uint16_t)random_below(seed, 2 * SYMD_STACK_SWITCH),
	};
	for (uint16_t column = 0; column <= arch->pc_column; column++) {
		bool matters = column == arch->sp || column == arch->fp || column == arch->link ||
			       column == arch->pc_column;
		uint64_t recovery = random_below(seed, 2) ? SYMD_AT_OFFSET
							  : random_below(seed, SYMD_REGISTER + 1);
		if (matters && random_below(seed, 3))
			storage[rule.register_count++] = (struct symd_register_rule){
				column, (uint16_t)recovery, .operand = random_offset(seed)};
	}
	return rule;
}

static void rows_agree_with_their_rules(void **state)
{
	const struct arch *arch = arch_find(*(uint32_t *)*state);
	struct symd_register_rule storage[SYMD_MAX_REGISTERS];
	struct symd_rule rule = arch_sigreturn_rule(arch, storage);
	assert_int_equal(compare(arch, &rule), SYMD_COMPACT_SIGNAL);

	uint64_t seed = arch->machine;
	size_t counts[SYMD_COMPACT_SIGNAL + 1] = {0};
	for (size_t i = 0; i < RULE_COUNT; i++) {
		rule = random_rule(arch, &seed, storage);
		counts[compare(arch, &rule)]++;
	}
	for (int kind = SYMD_COMPACT_UNFIT; kind <= SYMD_COMPACT_FROM_FP; kind++)
		assert_true(counts[kind] > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		{"x86-64", rows_agree_with_their_rules, NULL, NULL, &(uint32_t){EM_X86_64}},
		{"AArch64", rows_agree_with_their_rules, NULL, NULL, &(uint32_t){EM_AARCH64}},
		{"i386", rows_agree_with_their_rules, NULL, NULL, &(uint32_t){EM_386}},
		{"ARM", rows_agree_with_their_rules, NULL, NULL, &(uint32_t){EM_ARM}},
		{"RISC-V 64", rows_agree_with_their_rules, NULL, NULL, &(uint32_t){EM_RISCV}},
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
