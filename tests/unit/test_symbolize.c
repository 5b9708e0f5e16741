/* Random inline trees go through builders, a part and batch lookups, and come back as they went in.
 */
#include "own_parts.h"

#include "convert/builders/line_builder.h"
#include "index/symbolize.h"

/* Beyond the test program's own symbols. */
#define BASE 0x700000000
#define SPACE 2000
#define MAX_SCOPES 12
#define BUILDERS 3

static const char *const names[] = {"alpha", "beta", "gamma", "delta"};
static const char *const paths[] = {NULL, "/src/a.c", "/src/b.h"};

struct model_scope {
	unsigned parent;            /* 0 for the physical function, which is number 1 */
	struct symd_frame function; /* its name and declaration */
	struct symd_frame call;
	uint32_t number;
};

struct model {
	struct model_byte {
		uint64_t rank;
		size_t frame_count;
		struct symd_frame frames[MAX_SCOPES];
	} bytes[SPACE];
};

static struct symd_frame random_place(uint64_t *random)
{
	return (struct symd_frame){
		.file = paths[random_below(random, COUNT_OF(paths))],
		.line = (uint32_t)(random_below(random, 20) ? random_below(random, 9)
							    : random_next(random)),
		.column = (uint32_t)random_below(random, 3),
		.discriminator = (uint32_t)(random_below(random, 20) ? 0 : random_next(random)),
	};
}

static struct source_position position_of(struct line_builder *builder,
					  const struct symd_frame *place)
{
	return (struct source_position){line_builder_path(builder, place->file), place->line,
					place->column, place->discriminator};
}

static void add_scopes(struct line_builder *builder, struct model_scope scopes[MAX_SCOPES],
		       uint64_t *random)
{
	for (unsigned i = 1; i < MAX_SCOPES; i++) {
		struct model_scope *scope = &scopes[i];
		scope->parent = i > 1 ? 1 + (unsigned)random_below(random, i - 1) : 0;
		scope->function = random_place(random);
		scope->function.function = names[random_below(random, COUNT_OF(names))];
		scope->call = random_place(random);

		struct source_function function = {
			.name = line_builder_string(builder, scope->function.function),
			.path = line_builder_path(builder, scope->function.file),
			.line = scope->function.line};
		struct source_position call = position_of(builder, &scope->call);
		scope->number =
			line_builder_scope(builder, line_builder_function(builder, &function),
					   scopes[scope->parent].number, &call);
	}
}

static struct model_byte chain_of(const struct model_scope *scopes, unsigned scope,
				  struct symd_frame place, uint64_t rank)
{
	struct model_byte byte = {.rank = rank};
	for (; scope; place = scopes[scope].call, scope = scopes[scope].parent) {
		place.function = scopes[scope].function.function;
		place.start_line = scopes[scope].function.line;
		byte.frames[byte.frame_count++] = place;
	}
	return byte;
}

static void add_function(struct line_builder *builder, struct model *model, uint64_t rank,
			 uint64_t *random)
{
	struct model_scope scopes[MAX_SCOPES] = {0};
	add_scopes(builder, scopes, random);

	uint64_t start = random_below(random, SPACE - 200);
	uint64_t end = start + 1 + random_below(random, 199);
	struct model_byte byte = {0};
	line_builder_piece(builder, BASE + start, BASE + end, rank);
	for (uint64_t at = start; at < end; at++) {
		if (at == start || random_below(random, 5) == 0) {
			unsigned scope = 1 + (unsigned)random_below(random, MAX_SCOPES - 1);
			struct symd_frame place = random_place(random);
			struct source_position position = position_of(builder, &place);
			line_builder_row(builder, BASE + at, scopes[scope].number, &position);
			byte = chain_of(scopes, scope, place, rank);
		}
		if (rank > model->bytes[at].rank)
			model->bytes[at] = byte;
	}
}

static struct part *random_part(struct model *model, uint64_t *random)
{
	struct line_builder builders[BUILDERS];
	for (size_t i = 0; i < BUILDERS; i++)
		line_builder_init(&builders[i]);
	for (uint64_t i = 1; i <= 25; i++)
		add_function(&builders[random_below(random, BUILDERS)], model, i * 7 % 29, random);

	int fd = scratch_file();
	SCOPED(part_writer) writer = part_writer_start(fd, PART_LINES, bytes_of("id", 2));
	struct symd_error err;
	line_builders_write(builders, BUILDERS, &writer);
	assert_ok(part_writer_finish(&writer, &err), &err);
	for (size_t i = 0; i < BUILDERS; i++)
		line_builder_clear(&builders[i]);
	return part_from_file(fd);
}

static void assert_answer(const struct symd_answer *answer, const struct model_byte *byte)
{
	assert_int_equal(answer->status, byte->frame_count ? SYMD_OK : SYMD_OUTSIDE_MODULE);
	assert_int_equal(answer->frame_count, byte->frame_count);
	for (size_t i = 0; i < byte->frame_count; i++) {
		const struct symd_frame *got = &answer->frames[i];
		const struct symd_frame *want = &byte->frames[i];
		assert_string_equal(got->function, want->function);
		assert_string_equal(got->file ? got->file : "none",
				    want->file ? want->file : "none");
		assert_memory_equal(&got->line, &want->line,
				    sizeof(*got) - offsetof(struct symd_frame, line));
	}
}

static void a_batch_over_several_modules_gives_each_its_chains(UNUSED void **state)
{
	enum {
		MODULES = 3,
		BATCH = 3000
	};
	OWNED(part) symbols = part_from_file(own_part_file(PART_SYMBOLS, 1));
	AUTO_FREE struct symd_address *queries = calloc(BATCH, sizeof(*queries));
	for (uint64_t seed = 0; seed < 10; seed++) {
		uint64_t random = seed;
		AUTO_FREE struct model *models = calloc(MODULES, sizeof(*models));
		struct symd_module indexes[MODULES];
		for (size_t i = 0; i < MODULES; i++)
			indexes[i] = (struct symd_module){
				.parts = {symbols, random_part(&models[i], &random)}};
		for (size_t i = 0; i < BATCH; i++) {
			bool is_return = seed % 3 == 0 && random_below(&random, 2);
			queries[i] = (struct symd_address){
				&indexes[random_below(&random, 1 + seed % MODULES)],
				BASE + random_below(&random, SPACE) + is_return,
				is_return ? SYMD_RETURN_ADDRESS : 0};
		}

		SCOPED(answers) out = {0};
		assert_int_equal(index_symbolize(queries, BATCH, 0, &out, NULL), 0);
		for (size_t i = 0; i < BATCH; i++) {
			uint64_t offset = queries[i].address - BASE - (queries[i].flags != 0);
			assert_answer(&out.answers.items[i],
				      &models[queries[i].module - indexes].bytes[offset]);
		}
		for (size_t i = 0; i < MODULES; i++)
			part_unref(indexes[i].parts[PART_LINES]);
	}
}

extern const char __executable_start[];
int main(void);

static void while_lines_are_pending_an_answer_has_its_symbol(UNUSED void **state)
{
	OWNED(part) symbols = part_from_file(own_part_file(PART_SYMBOLS, 1));
	struct symd_module index = {.parts = {symbols}, .status = SYMD_PENDING, .reason = "busy"};
	struct symd_module unknown = {.status = SYMD_UNKNOWN_MODULE};
	uint64_t address = (uintptr_t)main - (uintptr_t)__executable_start +
			   symbols->symbols.segments[0].elf_addr;
	struct symd_address queries[] = {{&index, address, 0},
					 {&index, address, SYMD_DATA},
					 {&index, BASE, 0},
					 {&unknown, address, 0}};
	SCOPED(answers) out = {0};
	assert_int_equal(index_symbolize(queries, COUNT_OF(queries), 0, &out, NULL), 0);

	const struct symd_answer *answers = out.answers.items;
	assert_int_equal(answers[0].status, SYMD_PENDING);
	assert_string_equal(answers[0].reason, "busy");
	assert_int_equal(answers[0].frame_count, 1);
	assert_string_equal(answers[0].frames[0].function, "main");
	assert_int_equal(answers[1].status, SYMD_OK);
	assert_int_equal(answers[1].symbol_start, address);
	assert_int_equal(answers[1].frame_count, 0);
	assert_int_equal(answers[2].status, SYMD_OUTSIDE_MODULE);
	assert_int_equal(answers[3].status, SYMD_UNKNOWN_MODULE);
	assert_null(answers[3].symbol_name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_batch_over_several_modules_gives_each_its_chains),
		cmocka_unit_test(while_lines_are_pending_an_answer_has_its_symbol),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
