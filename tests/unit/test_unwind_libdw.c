/* Compares every row of real files' .eh_frame with libdw's. With arguments, of those files. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <stdio.h>

#include "unwind/expression.h"
#include "unwind_parts.h"

/* Past the vector registers of every architecture. */
#define COLUMNS_COMPARED 96

struct ops {
	Dwarf_Op *items;
	size_t count;
};

static bool take(struct ops *ops, uint8_t atom)
{
	if (ops->count == 0 || ops->items[0].atom != atom)
		return false;
	ops->items++;
	ops->count--;
	return true;
}

static bool take_last(struct ops *ops, uint8_t atom)
{
	bool found = ops->count && ops->items[ops->count - 1].atom == atom;
	ops->count -= found;
	return found;
}

static bool same_expression(const struct symd_rule *rule, const struct symd_register_rule *ours,
			    struct ops theirs)
{
	struct cursor c = cursor_over(
		bytes_of(rule->expressions + ours->operand, ours->expression_size), false);
	for (const Dwarf_Op *op = theirs.items; op < theirs.items + theirs.count; op++) {
		if (cursor_left(&c) == 0 || *c.at != op->atom)
			return false;
		uint64_t operand = instruction_decode(&c).operand;
		bool is_literal = op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31;
		if (!is_literal && operand != (op->atom == DW_OP_bregx ? op->number2 : op->number))
			return false;
	}
	return cursor_left(&c) == 0 && !c.overrun;
}

static bool same_cfa(const struct symd_rule *rule, Dwarf_Frame *frame)
{
	struct ops ops;
	assert_int_equal(dwarf_frame_cfa(frame, &ops.items, &ops.count), 0);
	if (rule->cfa.recovery == SYMD_EXPRESSION)
		return same_expression(rule, &rule->cfa, ops);
	return ops.count == 1 && ops.items[0].atom == DW_OP_bregx &&
	       ops.items[0].number == rule->cfa.column &&
	       (int64_t)ops.items[0].number2 == rule->cfa.operand;
}

static bool same_location(const struct symd_rule *rule, const struct symd_register_rule *ours,
			  struct ops ops)
{
	bool is_value = ours->recovery == SYMD_OFFSET || ours->recovery == SYMD_EXPRESSION;
	if (!take(&ops, DW_OP_call_frame_cfa) || take_last(&ops, DW_OP_stack_value) != is_value)
		return false;
	if (register_rule_has_expression(ours))
		return same_expression(rule, ours, ops);
	if (ours->operand == 0)
		return ops.count == 0;
	return ops.count == 1 && ops.items[0].atom == DW_OP_plus_uconst &&
	       (int64_t)ops.items[0].number == ours->operand;
}

static bool same_register(const struct arch *arch, const struct symd_rule *rule, Dwarf_Frame *frame,
			  unsigned column)
{
	Dwarf_Op storage[3];
	struct ops ops;
	assert_int_equal(dwarf_frame_register(frame, (int)column, storage, &ops.items, &ops.count),
			 0);

	/* Where the CFI is silent libdw gives the ABI's default, which it has wrong for rax and
	 * rbx. */
	const struct symd_register_rule *ours = unwind_rule_column(rule, column);
	const struct symd_register_rule default_sp = {.recovery = SYMD_OFFSET};
	if (!ours)
		return ops.count == 0 ||
		       (column == arch->sp && same_location(rule, &default_sp, ops));

	switch (ours->recovery) {
	case SYMD_UNDEFINED:
		return ops.count == 0 && ops.items == storage;
	case SYMD_SAME_VALUE:
		return ops.count == 0 && ops.items == NULL;
	case SYMD_REGISTER:
		return ops.count == 1 && ops.items[0].atom == DW_OP_regx &&
		       (int64_t)ops.items[0].number == ours->operand;
	default:
		return same_location(rule, ours, ops);
	}
}

/* Returns the end of libdw's row. Its start is stale after DW_CFA_restore_state. */
static uint64_t compare_row(const struct unwind_part *part, uint64_t addr, Dwarf_Frame *frame)
{
	struct unwind_row row = unwind_part_row_at(part, addr);
	struct symd_rule rule = unwind_part_rule(part, row.rule);
	Dwarf_Addr end;
	bool is_signal_frame;
	int return_column = dwarf_frame_info(frame, NULL, &end, &is_signal_frame);

	if (rule.source != SYMD_FROM_EH_FRAME || row.start > addr || row.end < end)
		fail_test("0x%" PRIx64 ": no row reaches 0x%" PRIx64, addr, end);
	if (return_column != rule.return_column ||
	    is_signal_frame != ((rule.flags & SYMD_SIGNAL_FRAME) != 0) || !same_cfa(&rule, frame))
		fail_test("0x%" PRIx64 ": the frames differ", addr);
	for (unsigned column = 0; column < COLUMNS_COMPARED; column++)
		if (!same_register(arch_of_target(&part->target), &rule, frame, column))
			fail_test("0x%" PRIx64 ": register %u differs", addr, column);
	return end;
}

/* makecontext's trampoline has no caller, whatever its CFI says. */
static bool is_in_context_trampoline(const struct test_part *part, uint64_t addr)
{
	struct symd_rule rule = test_part_rule(part, addr);
	const struct symd_register_rule *ra = unwind_rule_column(&rule, rule.return_column);
	uint64_t start = unwind_part_row_at(&part->part, addr).start;
	return rule.source == SYMD_FROM_CODE && ra && ra->recovery == SYMD_UNDEFINED &&
	       test_part_rule(part, start - 1).flags & SYMD_SIGNAL_FRAME;
}

/* Returns how many rows libdw has there. */
static size_t compare_segment(const struct test_part *part, Dwarf_CFI *cfi, const GElf_Phdr *code)
{
	size_t row_count = 0;
	for (uint64_t addr = code->p_vaddr; addr < code->p_vaddr + code->p_memsz;) {
		AUTO_FREE Dwarf_Frame *frame = NULL;
		if (is_in_context_trampoline(part, addr)) {
			addr++;
		} else if (dwarf_cfi_addrframe(cfi, addr, &frame) == 0) {
			addr = compare_row(&part->part, addr, frame);
			row_count++;
		} else if (test_part_rule(part, addr++).source == SYMD_FROM_EH_FRAME) {
			fail_test("0x%" PRIx64 ": libdw has no row", addr - 1);
		}
	}
	return row_count;
}

static void every_row_equals_libdws(void **state)
{
	OWNED(image) image = open_image_at(*state);
	if (!image) {
		skip();
		return;
	}
	SCOPED(test_part) part = test_part_convert(image, NULL, NULL);
	assert_int_equal(container_chunk(&part.container, CHUNK_NOTES).size, 0);

	Dwarf_CFI *cfi = dwarf_getcfi_elf(image->elf);
	assert_non_null(cfi);
	size_t row_count = 0;
	ARRAY_FOREACH(segment, &image->segments)
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
			row_count += compare_segment(&part, cfi, segment);
	dwarf_cfi_end(cfi);

	assert_true(row_count > 100);
	printf("%s: %zu rows of libdw; %u of ours, with %zu rules, in %zu bytes\n",
	       (const char *)*state, row_count, part.part.map.row_count, part.part.rule_count,
	       part.file.size);
}

int main(int argc, char **argv)
{
	static const char *const usual[] = {
		"/lib/x86_64-linux-gnu/libc.so.6",      "/usr/bin/python3.11",
		"/usr/aarch64-linux-gnu/lib/libc.so.6", "/usr/i686-linux-gnu/lib/libc.so.6",
		"/usr/riscv64-linux-gnu/lib/libc.so.6",
	};
	const char *const *paths = argc > 1 ? (const char *const *)argv + 1 : usual;
	size_t count = argc > 1 ? (size_t)argc - 1 : COUNT_OF(usual);

	int failed = 0;
	for (size_t i = 0; i < count; i++) {
		const struct CMUnitTest tests[] = {{
			.name = paths[i],
			.test_func = every_row_equals_libdws,
			.initial_state = (void *)paths[i],
		}};
		failed += cmocka_run_group_tests(tests, NULL, NULL);
	}
	return failed;
}
