#include <dwarf.h>
#include <elf.h>

#include "testing.h"
#include "unwind/expression.h"
#include "unwind/step.h"

#define CODE(...) bytes_of((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	RBP,
	RSP,
	R12 = 12,
	R13,
	R14,
	R15,
	RIP
};
enum {
	X29 = 29,
	X30,
	SP
};
enum {
	STACK = 0x7000
};

static const uint64_t stack[] = {0x1111, 0x2222, 0x3333, 0x002a00ffff004444, 0};

/* Register n holds 100 + n, but for the stack pointer. */
static struct thread thread_of(uint32_t machine)
{
	struct thread thread = {
		.arch = arch_find(machine),
		.memory = {STACK, stack, sizeof(stack), NULL, NULL},
		.registers.pc = 0x40b,
	};
	for (unsigned column = 0; column < thread.arch->register_count; column++)
		thread_set(&thread, column, column == thread.arch->sp ? STACK : 100 + column);
	return thread;
}

static struct symd_rule rule_of(unsigned cfa_column, int cfa_offset, unsigned return_column,
				const struct symd_register_rule *registers, size_t count)
{
	return (struct symd_rule){
		.cfa = {(uint16_t)cfa_column, SYMD_OFFSET, .operand = cfa_offset},
		.registers = registers,
		.register_count = (uint16_t)count,
		.return_column = (uint16_t)return_column,
	};
}

static void expressions_compute_what_dwarf_says(UNUSED void **state)
{
	const struct {
		struct bytes code;
		int64_t value;
	} cases[] = {
		{CODE(DW_OP_const1s, 0xfe), -2},
		{CODE(DW_OP_const2u, 0xfe, 0xff), 0xfffe},
		{CODE(DW_OP_const4s, 0, 0, 0, 0x80), INT32_MIN},
		{CODE(DW_OP_constu, 0xc0, 0x00, DW_OP_consts, 0x40, DW_OP_minus), 128},
		{CODE(DW_OP_breg7, 8, DW_OP_deref), 0x2222},
		{CODE(DW_OP_bregx, RSP, 16, DW_OP_deref_size, 1, DW_OP_plus_uconst, 2), 0x35},
		{CODE(DW_OP_lit7, DW_OP_neg, DW_OP_lit2, DW_OP_div), -3},
		{CODE(DW_OP_lit7, DW_OP_lit4, DW_OP_mod, DW_OP_lit5, DW_OP_mul), 15},
		{CODE(DW_OP_lit7, DW_OP_not, DW_OP_lit1, DW_OP_shra, DW_OP_abs), 4},
		{CODE(DW_OP_lit0, DW_OP_not, DW_OP_const1u, 60, DW_OP_shr), 15},
		{CODE(DW_OP_lit6, DW_OP_lit3, DW_OP_xor, DW_OP_lit9, DW_OP_or), 13},
		{CODE(DW_OP_lit1, DW_OP_neg, DW_OP_lit1, DW_OP_lt), 1},
		{CODE(DW_OP_lit1, DW_OP_lit5, DW_OP_swap, DW_OP_minus), 4},
		{CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot), 2},
		{CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_pick, 2), 3},
		{CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_drop, DW_OP_nop, DW_OP_over), 1},
		{CODE(DW_OP_lit9, DW_OP_skip, 1, 0, DW_OP_lit1), 9},
		/* Counts down from 3. */
		{CODE(DW_OP_lit3, DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra, 0xfa, 0xff), 0},
		/* The CFA that GNU ld gives a PLT entry, here after its push. */
		{CODE(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
		      DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
		 STACK + 16},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct thread thread = thread_of(EM_X86_64);
		uint64_t value = 0;
		enum symd_stop stop = expression_evaluate(&thread, cases[i].code, NULL, &value);
		if (stop || (int64_t)value != cases[i].value)
			fail_test("case %zu: stop %d, value %lld", i, stop, (long long)value);
	}
}

static void i386_expressions_are_32_bits_wide(UNUSED void **state)
{
	struct thread thread = thread_of(EM_386);
	uint64_t value;
	assert_int_equal(expression_evaluate(&thread, CODE(DW_OP_lit8, DW_OP_neg), NULL, &value),
			 0);
	assert_int_equal(value, 0xfffffff8);
	assert_int_equal(expression_evaluate(&thread, CODE(DW_OP_lit1, DW_OP_shra), &value, &value),
			 0);
	assert_int_equal(value, 0xfffffffc);
}

static void a_bad_expression_ends_with_its_reason(UNUSED void **state)
{
	const struct {
		struct bytes code;
		enum symd_stop stop;
	} cases[] = {
		{CODE(DW_OP_skip, 0xfd, 0xff), SYMD_NO_RULE},
		{CODE(DW_OP_lit0, DW_OP_skip, 0xfc, 0xff), SYMD_NO_RULE},
		{CODE(DW_OP_lit0, DW_OP_skip, 0xf0, 0xff), SYMD_NO_RULE},
		{CODE(DW_OP_lit1, DW_OP_lit0, DW_OP_div), SYMD_NO_RULE},
		{CODE(DW_OP_lit1, DW_OP_plus), SYMD_NO_RULE},
		{CODE(DW_OP_const4u, 1), SYMD_NO_RULE},
		{CODE(DW_OP_lit1, DW_OP_lit1, DW_OP_call_frame_cfa), SYMD_NO_RULE},
		{CODE(DW_OP_nop), SYMD_NO_RULE},
		{CODE(DW_OP_breg7, 36, DW_OP_deref), SYMD_STACK_TRUNCATED},
		{CODE(DW_OP_bregx, 46, 0), SYMD_MISSING_REGISTER},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct thread thread = thread_of(EM_X86_64);
		uint64_t value;
		if (expression_evaluate(&thread, cases[i].code, NULL, &value) != cases[i].stop)
			fail_test("case %zu", i);
	}
}

static void a_step_recovers_every_register_from_the_callees(UNUSED void **state)
{
	const struct symd_register_rule registers[] = {
		{RDX, SYMD_SAME_VALUE, 0, 0},    {RBX, SYMD_REGISTER, 0, RBP},
		{RSI, SYMD_OFFSET, 0, 8},        {RBP, SYMD_REGISTER, 0, RBX},
		{R12, SYMD_AT_EXPRESSION, 2, 0}, {R13, SYMD_EXPRESSION, 2, 0},
		{R14, SYMD_UNDEFINED, 0, 0},     {RIP, SYMD_AT_OFFSET, 0, -8},
	};
	struct symd_rule rule = rule_of(RSP, 24, RIP, registers, COUNT_OF(registers));
	rule.expressions = (const uint8_t[]){DW_OP_lit16, DW_OP_minus};
	struct thread thread = thread_of(EM_X86_64);
	assert_int_equal(unwind_single_step(&thread, &rule), SYMD_GOES_ON);

	const uint64_t want[SYMD_MAX_REGISTERS] = {
		[RDX] = 100 + RDX,  [RBX] = 100 + RBP, [RSI] = STACK + 32, [RBP] = 100 + RBX,
		[RSP] = STACK + 24, [R12] = 0x2222,    [R13] = STACK + 8,  [R15] = 100 + R15,
	};
	assert_int_equal(thread.registers.pc, 0x3333);
	for (unsigned column = 0; column < RIP; column++)
		assert_int_equal(thread_knows(&thread, column) ? thread.registers.values[column]
							       : 0,
				 want[column]);
}

static void a_register_that_the_epilogue_has_popped_keeps_its_value(UNUSED void **state)
{
	const struct symd_register_rule registers[] = {{RBP, SYMD_AT_OFFSET, 0, -16},
						       {RIP, SYMD_AT_OFFSET, 0, -8}};
	struct symd_rule rule = rule_of(RSP, 8, RIP, registers, 2);
	struct thread thread = thread_of(EM_X86_64);
	assert_int_equal(unwind_single_step(&thread, &rule), SYMD_GOES_ON);
	assert_true(thread_knows(&thread, RBP));
	assert_int_equal(thread.registers.values[RBP], 100 + RBP);
}

static void a_step_says_why_there_is_no_caller(UNUSED void **state)
{
	const struct symd_register_rule saved = {RIP, SYMD_AT_OFFSET, 0, -8};
	const struct symd_register_rule undefined = {RIP, SYMD_UNDEFINED, 0, 0};
	const struct symd_register_rule same = {RIP, SYMD_SAME_VALUE, 0, 0};
	const struct {
		struct symd_rule rule;
		enum symd_stop stop;
	} cases[] = {
		{rule_of(RSP, 8, RIP, &undefined, 1), SYMD_END_OF_STACK},
		{rule_of(RSP, 40, RIP, &saved, 1), SYMD_END_OF_STACK},
		{rule_of(RSP, 48, RIP, &saved, 1), SYMD_STACK_TRUNCATED},
		{rule_of(17, 8, RIP, &saved, 1), SYMD_MISSING_REGISTER},
		{rule_of(RSP, 0, RIP, &same, 1), SYMD_NO_PROGRESS},
		{rule_of(RSP, 8, RIP, NULL, 0), SYMD_NO_RULE},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct thread thread = thread_of(EM_X86_64);
		assert_int_equal(unwind_single_step(&thread, &cases[i].rule), cases[i].stop);
		assert_int_equal(thread.registers.known, 0);
	}
}

static void a_link_register_serves_one_frame_only(UNUSED void **state)
{
	struct symd_rule leaf = rule_of(SP, 0, X30, NULL, 0);
	struct thread thread = thread_of(EM_AARCH64);
	assert_int_equal(unwind_step(&thread, &leaf), SYMD_GOES_ON);
	assert_int_equal(thread.registers.pc, 100 + X30);
	assert_int_equal(unwind_step(&thread, &leaf), SYMD_MISSING_REGISTER);
}

static void a_signed_return_address_is_stripped(UNUSED void **state)
{
	const struct symd_register_rule saved = {X30, SYMD_AT_OFFSET, 0, -8};
	struct symd_rule rule = rule_of(SP, 32, X30, &saved, 1);
	rule.flags = SYMD_SIGNED_RETURN;
	struct thread thread = thread_of(EM_AARCH64);
	thread.signature_mask = signature_mask_for(thread.arch, 0);
	assert_int_equal(unwind_step(&thread, &rule), SYMD_GOES_ON);
	assert_int_equal(thread.registers.pc, 0xffff004444);
	assert_int_equal(strip_signature(0x12aa800008001234, thread.signature_mask),
			 0xffff800008001234);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(expressions_compute_what_dwarf_says),
		cmocka_unit_test(i386_expressions_are_32_bits_wide),
		cmocka_unit_test(a_bad_expression_ends_with_its_reason),
		cmocka_unit_test(a_step_recovers_every_register_from_the_callees),
		cmocka_unit_test(a_register_that_the_epilogue_has_popped_keeps_its_value),
		cmocka_unit_test(a_step_says_why_there_is_no_caller),
		cmocka_unit_test(a_link_register_serves_one_frame_only),
		cmocka_unit_test(a_signed_return_address_is_stripped),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
