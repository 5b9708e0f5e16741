/* Parts of this very program: what they are built from, and what damage to them is caught. */
#include "index/index.h"
#include "unwind_parts.h"

static struct image *open_self(void)
{
	return open_image_at("/proc/self/exe");
}

static void assert_same_bytes(const struct test_part *a, const struct test_part *b)
{
	assert_int_equal(a->file.size, b->file.size);
	assert_memory_equal(a->file.data, b->file.data, a->file.size);
}

static void eh_frame_is_found_without_section_headers(UNUSED void **state)
{
	OWNED(image) image = open_self();
	SCOPED(test_part) whole = test_part_convert(image, NULL, NULL);
	image->sections.count = 0;
	assert_int_equal(unwind_inputs(image, NULL), INPUT_BINARY | INPUT_EH_FRAME);
	SCOPED(test_part) bare = test_part_convert(image, NULL, NULL);

	size_t compared = 0;
	for (struct unwind_row row = {0}; row.end != UINT64_MAX;) {
		row = unwind_part_row_at(&whole.part, row.end);
		if (whole.part.rules[row.rule].source != SYMD_FROM_EH_FRAME)
			continue;
		assert_int_equal(unwind_part_row_at(&bare.part, row.start).end, row.end);
		assert_int_equal(test_part_rule(&bare, row.start).cfa.operand,
				 whole.part.rules[row.rule].cfa.operand);
		compared++;
	}
	assert_true(compared > 100);
	assert_int_equal(container_chunk(&bare.container, CHUNK_NOTES).size, 0);
}

static void rows_are_carried_over_from_files_that_are_gone(UNUSED void **state)
{
	OWNED(image) image = open_self();
	SCOPED(test_part) first = test_part_convert(image, image, NULL);
	SCOPED(test_part) from_nothing = test_part_convert(NULL, NULL, &first);
	SCOPED(test_part) from_both = test_part_convert(image, NULL, &first);
	assert_true(first.part.map.row_count > 100);
	assert_same_bytes(&from_nothing, &first);
	assert_same_bytes(&from_both, &first);
}

static void another_machine_keeps_its_rules_and_gets_a_note(UNUSED void **state)
{
	OWNED(image) image = open_self();
	image->header.e_machine = EM_PPC64;
	SCOPED(test_part) part = test_part_convert(image, NULL, NULL);
	assert_true(part.part.map.row_count > 100);
	assert_null(arch_of_target(&part.part.target));
	assert_contains((const char *)container_chunk(&part.container, CHUNK_NOTES).data,
			"machine 21");
}

static void a_mapping_belongs_to_the_code_segment_that_it_holds(UNUSED void **state)
{
	/* As lld lays out a small program: all of it in the file's first page. */
	const struct symd_segment segments[] = {
		{0x0000, 0x5c4, 0x000, 0x5c4, PF_R},
		{0x15d0, 0x170, 0x5d0, 0x170, PF_R | PF_X},
		{0x2740, 0x8c0, 0x740, 0x1e0, PF_R | PF_W},
	};
	const struct symd_module module = {.segments = segments, .segment_count = 3};
	assert_int_equal(index_place_code(&module, 0, 0x1000), 0x1000);
	assert_int_equal(index_place_code(&module, 0x1000, 0x1000), SYMD_NO_ADDRESS);
	uint64_t value = 0;
	assert_true(segments_offset_to_addr(segments, 3, 0x741, &value));
	assert_int_equal(value, 0x2741);
	assert_false(segments_offset_to_addr(segments, 3, 0x5c4, &value));
}

static void damage_is_caught_and_named(UNUSED void **state)
{
	static const struct {
		const char *chunk;
		size_t offset;
		uint32_t value;
		const char *message;
	} cases[] = {
		{CHUNK_UNWIND_RULES, offsetof(struct stored_rule, first_register), 1 << 30,
		 "registers do not exist"},
		{CHUNK_UNWIND_RULES, offsetof(struct stored_rule, register_count), 200,
		 "registers do not exist"},
		{CHUNK_UNWIND_RULES, offsetof(struct stored_rule, flags), 9 << 16,
		 "source is unknown"},
		{CHUNK_UNWIND_RULES, 0, RECOVERY_COUNT << 16, "CFA is malformed"},
		/* The first is a return address at a negative offset, which no expression has. */
		{CHUNK_UNWIND_REGISTERS, 0, SYMD_EXPRESSION << 16, "\"regs\": a rule is malformed"},
		{CHUNK_UNWIND_ROWS, 0, 1, "count differs"},
		{CHUNK_UNWIND_BUCKETS, 0, 1, "count differs"},
	};
	OWNED(image) image = open_self();
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		SCOPED(test_part) made = test_part_convert(image, NULL, NULL);
		uint8_t *chunk = (uint8_t *)container_chunk(&made.container, cases[i].chunk).data;
		memcpy(chunk + cases[i].offset, &cases[i].value, sizeof(cases[i].value));

		struct symd_error err;
		struct part_reader reader = {.container = &made.container, .err = &err};
		unwind_part_open(&made.part, &reader);
		assert_true(reader.failure < 0 || unwind_part_validate(&made.part, &err) < 0);
		assert_contains(err.message, cases[i].message);
	}

	struct symd_error err;
	SCOPED(test_part) made = test_part_convert(image, NULL, NULL);
	made.part.rule_count--;
	assert_int_equal(unwind_part_validate(&made.part, &err), -EBADMSG);
	assert_contains(err.message, "a row's rule does not exist");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(eh_frame_is_found_without_section_headers),
		cmocka_unit_test(rows_are_carried_over_from_files_that_are_gone),
		cmocka_unit_test(another_machine_keeps_its_rules_and_gets_a_note),
		cmocka_unit_test(a_mapping_belongs_to_the_code_segment_that_it_holds),
		cmocka_unit_test(damage_is_caught_and_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
