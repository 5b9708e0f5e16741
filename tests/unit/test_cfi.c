/* CFI that compilers seldom or never write, assembled here byte by byte. */
#include <dwarf.h>

#include "convert/unwind/cfi.h"
#include "unwind_parts.h"

#define CODE(...) bytes_of((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
#define ADVANCE(delta) (DW_CFA_advance_loc | (delta))

enum {
	RBX = 3,
	RBP = 6,
	RSP = 7,
	RIP = 16,
	START = 0x1000,
	SIZE = 0x20000
};

static void append_record(struct buffer *out, uint32_t id, struct bytes head, struct bytes code)
{
	uint32_t words[] = {(uint32_t)(sizeof(id) + head.size + code.size), id};
	buffer_append(out, words, sizeof(words));
	buffer_append(out, head.data, head.size);
	buffer_append(out, code.data, code.size);
}

/* A .debug_frame of one FDE, under the CIE that x86-64 compilers write. */
static struct buffer debug_frame_of(struct bytes code)
{
	struct buffer out = {0};
	append_record(&out, UINT32_MAX, CODE(1, 0, 1, 0x78, RIP),
		      CODE(DW_CFA_def_cfa, RSP, 8, DW_CFA_offset | RIP, 1));
	append_record(&out, 0, bytes_of((uint64_t[]){START, SIZE}, 16), code);
	return out;
}

/* `err` gets the last problem. */
static struct test_part interpret_section(uint32_t machine, struct bytes bytes,
					  struct symd_error *err)
{
	struct cfi_section section = {bytes, 0, SYMD_FROM_DEBUG_FRAME, {machine, 8, false}};
	SCOPED(unwind_builder) builder;
	unwind_builder_init(&builder, arch_find(machine));
	*err = (struct symd_error){0};

	struct cfi_fde fde;
	for (uint64_t offset = 0; offset < bytes.size;) {
		if (cfi_read_record(&section, &offset, &fde, err) > 0 && fde.start < fde.end) {
			cfi_add_rows(&section, &fde, fde.start, fde.end, &builder, err);
			unwind_builder_add(&builder, fde.end, NULL);
			break;
		}
	}
	return test_part_build(&builder);
}

static struct test_part interpret(uint32_t machine, struct bytes code, struct symd_error *err)
{
	SCOPED(buffer) section = debug_frame_of(code);
	return interpret_section(machine, buffer_bytes(&section), err);
}

static void assert_cfa(const struct test_part *part, uint64_t offset, unsigned column, int operand)
{
	struct symd_rule rule = test_part_rule(part, START + offset);
	assert_int_equal(rule.cfa.recovery, SYMD_OFFSET);
	assert_int_equal(rule.cfa.column, column);
	assert_int_equal(rule.cfa.operand, operand);
}

static void assert_register(const struct test_part *part, uint64_t offset, unsigned column,
			    enum symd_recovery recovery, int operand)
{
	struct symd_rule rule = test_part_rule(part, START + offset);
	const struct symd_register_rule *found = unwind_rule_column(&rule, column);
	assert_true(found && found->recovery == recovery && found->operand == operand);
}

static void every_form_of_register_rule_is_kept(UNUSED void **state)
{
	struct symd_error err;
	SCOPED(test_part) part = interpret(
		EM_X86_64,
		CODE(DW_CFA_offset_extended, 0xac, 0x02, 3, DW_CFA_offset_extended_sf, 1, 0x7e,
		     DW_CFA_GNU_negative_offset_extended, 2, 4, DW_CFA_val_offset, 3, 5,
		     DW_CFA_val_offset_sf, 4, 0x7f, DW_CFA_register, 5, 9, DW_CFA_same_value, 6,
		     DW_CFA_undefined, 8, DW_CFA_GNU_args_size, 0x10),
		&err);
	assert_int_equal(err.code, 0);
	assert_register(&part, 0, 300, SYMD_AT_OFFSET, -24);
	assert_register(&part, 0, 1, SYMD_AT_OFFSET, 16);
	assert_register(&part, 0, 2, SYMD_AT_OFFSET, 32);
	assert_register(&part, 0, 3, SYMD_OFFSET, -40);
	assert_register(&part, 0, 4, SYMD_OFFSET, 8);
	assert_register(&part, 0, 5, SYMD_REGISTER, 9);
	assert_register(&part, 0, 6, SYMD_SAME_VALUE, 0);
	assert_register(&part, 0, 8, SYMD_UNDEFINED, 0);
}

static void every_form_of_advance_starts_a_row(UNUSED void **state)
{
	struct symd_error err;
	SCOPED(test_part) part = interpret(EM_X86_64,
					   CODE(DW_CFA_advance_loc1, 0x80, DW_CFA_def_cfa_offset_sf,
						0x7e, DW_CFA_advance_loc2, 0, 1, DW_CFA_def_cfa_sf,
						RBP, 0x7d, DW_CFA_advance_loc4, 0, 0, 1, 0,
						DW_CFA_def_cfa_register, RBX, DW_CFA_set_loc, 0,
						0x20, 1, 0, 0, 0, 0, 0, DW_CFA_def_cfa_offset, 40),
					   &err);
	assert_cfa(&part, 0x7f, RSP, 8);
	assert_cfa(&part, 0x80, RSP, 16);
	assert_cfa(&part, 0x180, RBP, 24);
	assert_cfa(&part, 0x10180, RBX, 24);
	assert_cfa(&part, 0x11000, RBX, 40);
	assert_int_equal(test_part_rule(&part, START - 1).source, RULE_SOURCE_NONE);
	assert_int_equal(test_part_rule(&part, START + SIZE).source, RULE_SOURCE_NONE);

	struct unwind_row row = unwind_part_row_at(&part.part, START + 0x5000);
	assert_int_equal(row.start, START + 0x180);
	assert_int_equal(row.end, START + 0x10180);
}

static void restoring_goes_back_to_the_cie_or_the_remembered_row(UNUSED void **state)
{
	struct symd_error err;
	SCOPED(test_part) part =
		interpret(EM_X86_64,
			  CODE(DW_CFA_def_cfa_offset, 32, DW_CFA_offset | RBX, 2, DW_CFA_register,
			       RIP, 1, DW_CFA_remember_state, ADVANCE(1), DW_CFA_def_cfa_offset, 8,
			       DW_CFA_restore | RBX, DW_CFA_restore_extended, RIP, ADVANCE(1),
			       DW_CFA_restore_state),
			  &err);
	assert_cfa(&part, 1, RSP, 8);
	assert_register(&part, 1, RIP, SYMD_AT_OFFSET, -8);
	assert_int_equal(test_part_rule(&part, START + 1).register_count, 1);
	assert_cfa(&part, 2, RSP, 32);
	assert_register(&part, 2, RBX, SYMD_AT_OFFSET, -16);
	assert_int_equal(unwind_part_find(&part.part, START),
			 unwind_part_find(&part.part, START + 2));
}

static void signing_is_toggled_and_remembered_on_aarch64_alone(UNUSED void **state)
{
	struct bytes code = CODE(ADVANCE(4), DW_CFA_AARCH64_negate_ra_state, DW_CFA_remember_state,
				 ADVANCE(4), 0x2c, ADVANCE(4), DW_CFA_restore_state);
	struct symd_error err;
	SCOPED(test_part) part = interpret(EM_AARCH64, code, &err);
	for (unsigned i = 0; i < 4; i++)
		assert_int_equal(test_part_rule(&part, START + 4 * i).flags,
				 i % 2 ? SYMD_SIGNED_RETURN : 0);

	SCOPED(test_part) other = interpret(EM_X86_64, code, &err);
	assert_contains(err.message, "unknown instruction");
}

static void a_malformed_instruction_costs_only_the_rows_from_there_on(UNUSED void **state)
{
	const struct {
		struct bytes code;
		const char *message;
	} cases[] = {
		{CODE(ADVANCE(4), 0x3f), "unknown instruction"},
		{CODE(ADVANCE(4), DW_CFA_restore_state), "did not remember"},
		{CODE(ADVANCE(4), DW_CFA_def_cfa, RSP), "ends inside"},
		{CODE(ADVANCE(4), DW_CFA_def_cfa_expression, 9, DW_OP_lit0), "ends inside"},
		{CODE(ADVANCE(4), DW_CFA_undefined, 0xff, 0xff, 0x7f), "out of range"},
		{CODE(ADVANCE(4), DW_CFA_set_loc, 0, 0, 0, 0, 0, 0, 0, 0), "backwards"},
		{CODE(ADVANCE(4), 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10, 10,
		      10),
		 "too many states"},
	};
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct symd_error err;
		SCOPED(test_part) part = interpret(EM_X86_64, cases[i].code, &err);
		assert_contains(err.message, cases[i].message);
		assert_cfa(&part, 3, RSP, 8);
		assert_int_equal(test_part_rule(&part, START + 4).source, RULE_SOURCE_NONE);
	}
}

static void the_64_bit_format_and_version_4_are_read(UNUSED void **state)
{
	const uint8_t cie[] = {4, 0, 8, 0, 2, 0x7c, RIP, DW_CFA_def_cfa, RSP, 8};
	const uint8_t code[] = {ADVANCE(3), DW_CFA_offset | RBX, 5};
	const uint32_t escape = UINT32_MAX;
	SCOPED(buffer) section = {0};
	buffer_append(&section, &escape, sizeof(escape));
	buffer_append(&section, (uint64_t[]){8 + sizeof(cie), UINT64_MAX}, 16);
	buffer_append(&section, cie, sizeof(cie));
	buffer_append(&section, &escape, sizeof(escape));
	buffer_append(&section, (uint64_t[]){24 + sizeof(code), 0, START, SIZE}, 32);
	buffer_append(&section, code, sizeof(code));

	struct symd_error err;
	SCOPED(test_part) part = interpret_section(EM_X86_64, buffer_bytes(&section), &err);
	assert_int_equal(test_part_rule(&part, START + 5).register_count, 0);
	assert_register(&part, 6, RBX, SYMD_AT_OFFSET, -20);
}

/* test_part_build() validates what comes out. */
static void random_instructions_give_a_sound_part(UNUSED void **state)
{
	uint64_t seed = 1;
	size_t row_count = 0;
	for (int round = 0; round < 500; round++) {
		uint8_t code[40];
		for (size_t i = 0; i < sizeof(code); i++)
			code[i] = (uint8_t)(random_below(&seed, 3) ? random_below(&seed, 0x17)
								   : random_next(&seed) | 0x40);
		SCOPED(buffer) section = debug_frame_of(bytes_of(code, sizeof(code)));
		if (round % 4 == 0)
			section.data[random_below(&seed, section.size)] =
				(uint8_t)random_next(&seed);

		struct symd_error err;
		SCOPED(test_part) part = interpret_section(EM_X86_64, buffer_bytes(&section), &err);
		row_count += part.part.map.row_count;
	}
	assert_true(row_count > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_form_of_register_rule_is_kept),
		cmocka_unit_test(every_form_of_advance_starts_a_row),
		cmocka_unit_test(restoring_goes_back_to_the_cie_or_the_remembered_row),
		cmocka_unit_test(signing_is_toggled_and_remembered_on_aarch64_alone),
		cmocka_unit_test(a_malformed_instruction_costs_only_the_rows_from_there_on),
		cmocka_unit_test(the_64_bit_format_and_version_4_are_read),
		cmocka_unit_test(random_instructions_give_a_sound_part),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
