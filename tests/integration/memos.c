/* usage: memos changes SEED | many | recheck | threads, and then THIN FULL ONE OTHER
 * What a mapped client remembers from call to call never shows: it answers as a client does that
 * asks the daemon, and that walks a new space a frame at a time. THIN is a copy of FULL with
 * neither symbols nor rules, and ONE and OTHER are other programs. */
#include <elf.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "checks.h"

enum {
	MODULES = 3,
	SPACES = 3,
	PAGES = 12,
	PAGE = 4096,
	BASE = 0x400000,
	CODE_OFFSET = 0x1000, /* in each of the files */
	CODE_SIZE = 0x300,
	STACK_ADDR = 0x7f000000,
	STACK_WORDS = 128,
	MOST_SAMPLES = 8,
	MOST_ADDRESSES = 40000,
	THREADS = 3,
	RBP = 6,
	RSP = 7,
};

enum file {
	THIN,
	FULL,
	ONE,
	OTHER,
};

struct side {
	struct symd *symd;
	struct symd_result *result;
	struct symd_module *modules[MODULES]; /* the first is THIN's */
};

struct world {
	uint64_t seed;
	char **files;
	struct side mapped;
	struct side asking;
	struct symd_space *spaces[SPACES];
	unsigned pages[SPACES][PAGES]; /* the number of the module that is there, plus 1 */
	size_t by_cfi;
	size_t with_lines;
};

static _Thread_local struct symd_error err;

static unsigned draw(struct world *world, unsigned limit)
{
	world->seed = world->seed * 6364136223846793005U + 1442695040888963407U;
	return (unsigned)(world->seed >> 33) % limit;
}

static int same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static void expect_same_answer(const struct symd_answer *a, const struct symd_answer *b)
{
	EXPECT(a->status == b->status && same_text(a->reason, b->reason));
	EXPECT(same_text(a->symbol_name, b->symbol_name) && a->symbol_start == b->symbol_start &&
	       a->symbol_size == b->symbol_size);
	EXPECT(a->frame_count == b->frame_count);
	for (size_t i = 0; i < a->frame_count; i++) {
		const struct symd_frame *x = &a->frames[i], *y = &b->frames[i];
		EXPECT(same_text(x->function, y->function) && same_text(x->file, y->file));
		EXPECT(x->line == y->line && x->column == y->column &&
		       x->start_line == y->start_line && x->discriminator == y->discriminator);
	}
}

/* ---- Asking both sides ---- */

struct both_answers {
	size_t count;
	const struct symd_answer *mapped;
	const struct symd_answer *asked;
};

/* Of addresses among `span` bytes. */
static struct both_answers symbolize(struct world *world, size_t count, unsigned span)
{
	struct symd_address *ours = calloc(2 * count, sizeof(*ours));
	EXPECT(ours);
	struct symd_address *theirs = ours + count;
	for (size_t i = 0; i < count; i++) {
		unsigned module = draw(world, MODULES);
		uint32_t flags =
			draw(world, 4) ? SYMD_FILE_OFFSET | SYMD_RETURN_ADDRESS : draw(world, 8);
		uint64_t address = CODE_OFFSET + 8 * draw(world, span / 8);
		ours[i] = (struct symd_address){world->mapped.modules[module], address, flags};
		theirs[i] = (struct symd_address){world->asking.modules[module], address, flags};
	}
	uint32_t flags = draw(world, 4) ? SYMD_DEMANGLE : draw(world, 4);
	struct both_answers both = {.count = count};
	MUST(symd_symbolize(world->mapped.symd, ours, count, flags, world->mapped.result,
			    &both.mapped, &err));
	MUST(symd_symbolize(world->asking.symd, theirs, count, flags, world->asking.result,
			    &both.asked, &err));
	free(ours);
	return both;
}

static void expect_same_answers(struct world *world, struct both_answers both)
{
	for (size_t i = 0; i < both.count; i++) {
		expect_same_answer(&both.mapped[i], &both.asked[i]);
		world->with_lines += both.mapped[i].frame_count && both.mapped[i].frames[0].line;
	}
}

static void map_page(struct symd_space *space, unsigned page, struct symd_module *module)
{
	struct symd_mapping mapping = {.start = BASE + page * PAGE,
				       .end = BASE + (page + 1) * PAGE,
				       .file_offset = CODE_OFFSET,
				       .module = module};
	MUST(symd_space_map(space, &mapping, &err));
}

static uint64_t draw_word(struct world *world)
{
	if (draw(world, 8) == 0)
		return STACK_ADDR + 8 * draw(world, STACK_WORDS);
	unsigned page = draw(world, PAGES);
	return BASE + page * PAGE + 32 * draw(world, CODE_SIZE / 32) + 9;
}

/* Its presence keeps the walk in this process, where without parts it is the general one. */
static int read_nothing(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	(void)context, (void)runtime_addr, (void)to, (void)size;
	return -1;
}

static void expect_general_walk(struct world *world, unsigned space, struct symd_sample sample,
				const struct symd_stack *stack)
{
	struct side *side = &world->asking;
	MUST(symd_space_new(side->symd, EM_X86_64, &sample.space, &err));
	for (unsigned page = 0; page < PAGES; page++)
		if (world->pages[space][page])
			map_page(sample.space, page, side->modules[world->pages[space][page] - 1]);
	sample.memory.read = read_nothing;

	const struct symd_stack *expected;
	MUST(symd_unwind_stacks(side->symd, &sample, 1, NULL, side->result, &expected, &err));
	EXPECT(stack->stop == expected->stop && stack->frame_count == expected->frame_count);
	for (size_t i = 0; i < stack->frame_count; i++) {
		const struct symd_stack_frame *a = &stack->frames[i], *b = &expected->frames[i];
		EXPECT(a->pc == b->pc && a->found_by == b->found_by && a->flags == b->flags);
		EXPECT(a->mapping ==
		       (b->mapping ? symd_space_find(world->spaces[space], b->mapping->start)
				   : NULL));
		world->by_cfi += a->found_by == SYMD_BY_CFI;
	}
	symd_space_free(sample.space);
}

static void check_stacks(struct world *world)
{
	uint64_t words[MOST_SAMPLES][STACK_WORDS];
	struct symd_registers registers[MOST_SAMPLES];
	struct symd_sample samples[MOST_SAMPLES];
	unsigned spaces[MOST_SAMPLES];
	size_t count = draw(world, 2) ? 1 : MOST_SAMPLES;
	for (size_t i = 0; i < count; i++) {
		for (size_t w = 0; w < STACK_WORDS; w++)
			words[i][w] = draw_word(world);
		registers[i] = (struct symd_registers){
			.pc = draw_word(world),
			.known = 1 << RBP | 1 << RSP,
			.values = {[RBP] = STACK_ADDR + 64, [RSP] = STACK_ADDR}};
		spaces[i] = draw(world, SPACES);
		samples[i] = (struct symd_sample){.space = world->spaces[spaces[i]],
						  .registers = &registers[i],
						  .memory = {.stack_addr = STACK_ADDR,
							     .stack = words[i],
							     .stack_size = sizeof(words[i])}};
	}

	const struct symd_stack *stacks;
	MUST(symd_unwind_stacks(world->mapped.symd, samples, count, NULL, world->mapped.result,
				&stacks, &err));
	for (size_t i = 0; i < count; i++)
		expect_general_walk(world, spaces[i], samples[i], &stacks[i]);
}

static void check_all(struct world *world)
{
	for (int i = 0; i < 6; i++) {
		check_stacks(world);
		expect_same_answers(world, symbolize(world, i % 2 ? 1 : 300, CODE_SIZE));
	}
}

/* ---- Changes ---- */

/* `module` is as in `pages`. */
static void set_page(struct world *world, unsigned space, unsigned page, unsigned module)
{
	world->pages[space][page] = module;
	if (module)
		map_page(world->spaces[space], page, world->mapped.modules[module - 1]);
	else
		MUST(symd_space_unmap(world->spaces[space], BASE + page * PAGE,
				      BASE + (page + 1) * PAGE, &err));
}

static void remap(struct world *world)
{
	unsigned space = draw(world, SPACES), page = draw(world, PAGES);
	set_page(world, space, page, draw(world, MODULES + 1));
}

static void list_mappings(struct world *world)
{
	symd_space_mappings(world->spaces[draw(world, SPACES)], &(size_t){0});
}

static void fork_space(struct world *world)
{
	unsigned from = draw(world, SPACES), to = (from + 1) % SPACES;
	symd_space_free(world->spaces[to]);
	MUST(symd_space_copy(world->spaces[from], &world->spaces[to], &err));
	memcpy(world->pages[to], world->pages[from], sizeof(world->pages[to]));
}

static void open_module(struct world *world, unsigned module, enum file file)
{
	struct side *sides[] = {&world->mapped, &world->asking};
	for (size_t i = 0; i < 2; i++) {
		symd_module_close(sides[i]->modules[module]);
		MUST(symd_module_open(sides[i]->symd, world->files[file], 0,
				      &sides[i]->modules[module], &err));
	}
}

/* The new module tends to get the old one's address. Answers of the old one outlast it. */
static void replace_module(struct world *world)
{
	unsigned module = 1 + draw(world, MODULES - 1);
	struct both_answers before = symbolize(world, 300, CODE_SIZE);
	open_module(world, module, draw(world, 2) ? ONE : OTHER);
	expect_same_answers(world, before);
	for (unsigned space = 0; space < SPACES; space++)
		for (unsigned page = 0; page < PAGES; page++)
			if (world->pages[space][page] == module + 1)
				set_page(world, space, page, module + 1);
}

/* Each still holds parts for the client that it last served. */
static void swap_results(struct world *world)
{
	struct symd_result *result = world->mapped.result;
	world->mapped.result = world->asking.result;
	world->asking.result = result;
}

static void offer_full_file(struct world *world)
{
	struct symd_module *full;
	MUST(symd_module_open(world->asking.symd, world->files[FULL],
			      SYMD_PART_LINES | SYMD_PART_UNWIND, &full, &err));
	symd_module_close(full);
	symd_module_refresh(world->asking.modules[0]);
}

static void improve(struct world *world)
{
	offer_full_file(world);
	symd_module_refresh(world->mapped.modules[0]);
}

static void evict(struct world *world)
{
	MUST(symd_module_evict(world->mapped.modules[0], 0, &err));
	symd_module_refresh(world->asking.modules[0]);
}

/* The last two change what the daemon has, and so every other client's world too. */
static void (*const changes[])(struct world *) = {remap,         remap,      remap,
						  list_mappings, fork_space, replace_module,
						  swap_results,  improve,    evict};
#define ALL_CHANGES (sizeof(changes) / sizeof(*changes))
#define OWN_CHANGES (ALL_CHANGES - 2)

static void run_changes(struct world *world, unsigned kinds, int count)
{
	for (int i = 0; i < count; i++) {
		check_all(world);
		changes[draw(world, kinds)](world);
	}
}

/* Addresses that recur, then too many to remember, and so on in turn. */
static void run_many(struct world *world)
{
	check_all(world);
	for (unsigned span = CODE_SIZE; span < 1U << 20; span *= 3) {
		expect_same_answers(world, symbolize(world, MOST_ADDRESSES, span));
		expect_same_answers(world, symbolize(world, MOST_ADDRESSES, CODE_SIZE));
	}
}

/* A module that lacks something finds it by itself a second later, in a walk as in a lookup. */
static void run_recheck(struct world *world)
{
	check_all(world);
	check_all(world);
	offer_full_file(world);
	usleep(3100 * 1000);
	for (int i = 0; i < 30; i++)
		check_stacks(world);
	check_all(world);
}

static struct world open_world(uint64_t seed, char **files)
{
	struct world world = {
		.seed = seed,
		.files = files,
		.mapped = {.symd = open_client(0), .result = symd_result_new()},
		.asking = {.symd = open_client(SYMD_NO_MAP), .result = symd_result_new()}};
	open_module(&world, 0, THIN);
	open_module(&world, 1, ONE);
	open_module(&world, 2, OTHER);
	for (unsigned space = 0; space < SPACES; space++) {
		MUST(symd_space_new(world.mapped.symd, EM_X86_64, &world.spaces[space], &err));
		for (unsigned page = 0; page < PAGES; page++)
			set_page(&world, space, page, 1 + draw(&world, MODULES));
	}
	return world;
}

static void close_world(struct world *world)
{
	EXPECT(world->by_cfi && world->with_lines);
	for (unsigned space = 0; space < SPACES; space++)
		symd_space_free(world->spaces[space]);
	symd_close(world->mapped.symd);
	symd_close(world->asking.symd);
	symd_result_free(world->mapped.result);
	symd_result_free(world->asking.result);
}

static void *take_turn(void *world)
{
	run_changes(world, OWN_CHANGES, 5);
	return NULL;
}

/* Clients with unlike spaces work side by side, and each passes from one thread to the next. */
static void run_threads(char **files)
{
	struct world worlds[THREADS];
	pthread_t threads[THREADS];
	for (unsigned i = 0; i < THREADS; i++)
		worlds[i] = open_world(i, files);
	for (int turn = 0; turn < 4; turn++) {
		for (unsigned i = 0; i < THREADS; i++)
			EXPECT(pthread_create(&threads[i], NULL, take_turn, &worlds[i]) == 0);
		for (unsigned i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	for (unsigned i = 0; i < THREADS; i++)
		close_world(&worlds[i]);
}

int main(int argc, char **argv)
{
	EXPECT(argc >= 6);
	char **files = argv + argc - 4;
	if (strcmp(argv[1], "threads") == 0) {
		run_threads(files);
		return 0;
	}

	struct world world = open_world(argc == 7 ? strtoull(argv[2], NULL, 10) : 0, files);
	if (strcmp(argv[1], "changes") == 0)
		run_changes(&world, ALL_CHANGES, 80);
	else if (strcmp(argv[1], "many") == 0)
		run_many(&world);
	else
		run_recheck(&world);
	close_world(&world);
	return 0;
}
