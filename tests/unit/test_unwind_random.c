/* Random rules, registers and stack bytes: every walk ends with a reason, within its limit, and
 * the lockstep walk gives what the general one does. */
#include <dwarf.h>

#include "unwind/lockstep.h"
#include "unwind_parts.h"

enum {
	CODE_START = 0x400000,
	CODE_SIZE = 0x1000,
	ROW_SIZE = 16,
	STACK_ADDR = 0x7f000000,
	STACK_SIZE = 2048,
	SAMPLE_COUNT = 500,
	FRAME_LIMIT = 12,
};

struct world {
	uint64_t seed;
	const struct arch *arch;
	struct code_mapping mappings[4];
	struct code_space space;
	struct symd_registers registers[SAMPLE_COUNT];
	uint8_t stacks[SAMPLE_COUNT][STACK_SIZE];
	struct code_sample samples[SAMPLE_COUNT];
	size_t first; /* of the batch that is being walked */
	struct shortcut_memo *memo;
	uint64_t space_count;

	size_t stops[STOP_COUNT];
	size_t found_by[FOUND_BY_COUNT];
};

static bool one_in(struct world *world, unsigned odds)
{
	return random_below(&world->seed, odds) == 0;
}

static int64_t random_words(struct world *world, unsigned limit)
{
	return (int64_t)random_below(&world->seed, limit) * world->arch->word_size;
}

static uint16_t random_column(struct world *world)
{
	return (uint16_t)random_below(&world->seed, world->arch->register_count);
}

static struct symd_register_rule random_register_rule(struct world *world, unsigned column)
{
	struct symd_register_rule rule = {(uint16_t)column, SYMD_AT_OFFSET, 0,
					  -world->arch->word_size - random_words(world, 3)};
	if (one_in(world, 8))
		rule.recovery = (uint16_t)random_below(&world->seed, RECOVERY_COUNT);
	if (rule.recovery == SYMD_REGISTER)
		rule.operand = random_column(world);
	if (register_rule_has_expression(&rule))
		rule = (struct symd_register_rule){rule.column, rule.recovery, 2, 0};
	return rule;
}

static void add_random_row(struct world *world, struct unwind_builder *builder, uint64_t start)
{
	const struct arch *arch = world->arch;
	const uint8_t expressions[] = {DW_OP_lit8, DW_OP_minus, DW_OP_breg0 + arch->fp, 0,
				       DW_OP_deref};
	struct symd_register_rule registers[UNWIND_MAX_COLUMNS];
	struct symd_rule rule = {
		.cfa = {arch->sp, SYMD_OFFSET, 0, random_words(world, 12)},
		.registers = registers,
		.expressions = expressions,
		.return_column = arch->link == ARCH_NO_REGISTER ? arch->pc_column : arch->link,
		.flags = (one_in(world, 20) ? SYMD_SIGNAL_FRAME : 0) |
			 (arch->signs_returns && one_in(world, 2) ? SYMD_SIGNED_RETURN : 0),
		.source = SYMD_FROM_EH_FRAME,
	};
	if (one_in(world, 5))
		rule.cfa.column = one_in(world, 3) ? random_column(world) : arch->fp;
	else if (one_in(world, 20))
		rule.cfa = (struct symd_register_rule){0, SYMD_EXPRESSION, 3, 2};

	for (unsigned column = 0; column <= arch->register_count; column++) {
		bool is_return = column == rule.return_column;
		if (is_return ? !one_in(world, 20) : one_in(world, column == arch->fp ? 2 : 16))
			registers[rule.register_count++] = random_register_rule(world, column);
	}
	unwind_builder_add(builder, start, one_in(world, 12) ? NULL : &rule);
}

static struct test_part random_part(struct world *world)
{
	SCOPED(unwind_builder) builder;
	unwind_builder_init(&builder, world->arch);
	for (uint64_t start = 0; start < CODE_SIZE; start += ROW_SIZE)
		add_random_row(world, &builder, start);
	return test_part_build(&builder);
}

/* Mostly values that lead somewhere, or the walks would all end at once. */
static uint64_t random_word(struct world *world)
{
	uint64_t signature = world->arch->signs_returns && one_in(world, 20) ? 0x2aULL << 48 : 0;
	if (one_in(world, 30))
		return one_in(world, 2) ? 0 : arch_wrap(world->arch, random_next(&world->seed));
	if (one_in(world, 5))
		return STACK_ADDR + (uint64_t)random_words(world, STACK_SIZE / 8);
	uint64_t span = one_in(world, 10) ? 5 * CODE_SIZE : CODE_SIZE;
	return (CODE_START + random_below(&world->seed, span)) | signature;
}

static int read_beyond(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	struct symd_memory whole = {STACK_ADDR, context, STACK_SIZE, NULL, NULL};
	return memory_read(&whole, runtime_addr, to, size) ? 0 : -EFAULT;
}

static void make_sample(struct world *world, size_t i)
{
	const struct arch *arch = world->arch;
	for (size_t at = 0; at < STACK_SIZE; at += arch->word_size)
		memcpy(&world->stacks[i][at], &(uint64_t){random_word(world)}, arch->word_size);

	struct symd_registers *registers = &world->registers[i];
	registers->pc = random_word(world);
	registers->known = one_in(world, 10) ? random_next(&world->seed) : UINT64_MAX;
	for (size_t column = 0; column < SYMD_MAX_REGISTERS; column++)
		registers->values[column] =
			one_in(world, 2) ? random_word(world)
					 : STACK_ADDR + (uint64_t)random_words(world, 64);
	if (!one_in(world, 20))
		registers->values[arch->sp] = STACK_ADDR + (uint64_t)random_words(world, 4);

	size_t size = one_in(world, 3) ? random_below(&world->seed, 256) : STACK_SIZE;
	world->samples[i] = (struct code_sample){
		&world->space,
		registers,
		{STACK_ADDR, world->stacks[i], size, one_in(world, 4) ? read_beyond : NULL,
		 world->stacks[i]},
	};
}

static bool check_stack(void *context, size_t sample, const struct walked_stack *stack)
{
	struct world *world = context;
	struct indexed_frame frames[FRAME_LIMIT];
	struct walk walk;
	walk_start(&walk, &world->samples[world->first + sample], frames, FRAME_LIMIT);

	assert_int_equal(stack->stop, walk_to_end(&walk));
	assert_in_range(stack->stop, SYMD_GOES_ON + 1, STOP_COUNT - 1);
	assert_in_range(stack->frame_count, 1, FRAME_LIMIT);
	assert_int_equal(stack->frame_count, walk.frame_count);
	assert_memory_equal(stack->frames, frames, walk.frame_count * sizeof(*frames));

	world->stops[stack->stop]++;
	for (size_t i = 0; i < stack->frame_count; i++)
		world->found_by[frames[i].found_by]++;
	return true;
}

static void run_round(struct world *world)
{
	static const enum mapping_kind kinds[] = {MAPPING_READY, MAPPING_ANONYMOUS,
						  MAPPING_UNAVAILABLE};
	SCOPED(test_part) part = random_part(world);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		uint64_t start = CODE_START + i * CODE_SIZE;
		world->mappings[i] = (struct code_mapping){
			.start = start, .end = start + CODE_SIZE, .kind = kinds[i]};
	}
	world->mappings[0].part = &part.part;
	world->mappings[0].bias = CODE_START;
	world->space =
		(struct code_space){world->arch, world->mappings, .mapping_count = COUNT_OF(kinds)};
	for (size_t i = 0; i < SAMPLE_COUNT; i++)
		make_sample(world, i);

	SCOPED(arena) scratch = {0};
	struct stack_batch batch = {.samples = world->samples,
				    .sample_count = SAMPLE_COUNT,
				    .frame_limit = FRAME_LIMIT,
				    .sink = check_stack,
				    .context = world};
	assert_true(lockstep_walk(&batch, &scratch));

	/* Again in small batches, with a memo that has seen other rules at these addresses. */
	world->space.serial = ++world->space_count;
	batch.memo = world->memo;
	for (world->first = 0; world->first < SAMPLE_COUNT; world->first += batch.sample_count) {
		size_t count = one_in(world, 4) ? 1 + random_below(&world->seed, 8) : 1;
		batch.samples = world->samples + world->first;
		batch.sample_count = MIN(count, SAMPLE_COUNT - world->first);
		assert_true(lockstep_walk(&batch, &scratch));
		assert_true(lockstep_walk(&batch, &scratch));
		arena_reset(&scratch);
	}
	world->first = 0;
}

static void the_two_walks_agree(void **state)
{
	AUTO_FREE struct world *world = calloc(1, sizeof(*world));
	assert_non_null(world);
	world->arch = arch_find(*(const uint32_t *)*state);
	world->seed = world->arch->machine;
	AUTO_FREE struct shortcut_memo *memo = world->memo = shortcut_memo_new();
	assert_non_null(memo);
	for (int round = 0; round < 20; round++)
		run_round(world);

	for (enum symd_stop stop = SYMD_GOES_ON + 1; stop < STOP_COUNT; stop++)
		if (world->stops[stop] == 0)
			fail_test("no stack ended with reason %d", stop);
	for (enum symd_found_by found_by = 0; found_by < FOUND_BY_COUNT; found_by++)
		if (world->found_by[found_by] == 0 &&
		    !(found_by == SYMD_BY_FRAME_POINTER && world->arch->lacks_records))
			fail_test("no frame was found in way %d", found_by);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		{"x86-64", the_two_walks_agree, NULL, NULL, &(uint32_t){EM_X86_64}},
		{"AArch64", the_two_walks_agree, NULL, NULL, &(uint32_t){EM_AARCH64}},
		{"i386", the_two_walks_agree, NULL, NULL, &(uint32_t){EM_386}},
		{"ARM", the_two_walks_agree, NULL, NULL, &(uint32_t){EM_ARM}},
		{"RISC-V 64", the_two_walks_agree, NULL, NULL, &(uint32_t){EM_RISCV}},
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
