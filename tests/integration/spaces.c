/* usage: spaces model | large-model | forks | wrong-calls | outlasts PID ADDRESS
 * Address spaces, through libsymd's API. */
#include <elf.h>
#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "checks.h"

#define PAGES 16384
#define PAGE 4096

/* The naive model: what each page holds. */
struct model {
	unsigned page_count; /* that are in use */
	struct page {
		unsigned file; /* 0 if it is not mapped */
		uint64_t file_offset;
	} pages[PAGES];
};

static unsigned draw(uint64_t *state, unsigned limit)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return (unsigned)(*state >> 33) % limit;
}

static void expect_like_model(const struct symd_space *space, const struct model *model)
{
	static const struct symd_mapping *found[PAGES];
	for (uint64_t i = 0; i < model->page_count; i++) {
		const struct symd_mapping *mapping = symd_space_find(space, i * PAGE + 5);
		found[i] = mapping;
		EXPECT((mapping ? strtoul(mapping->path, NULL, 10) : 0) == model->pages[i].file);
		EXPECT(!mapping || symd_mapping_address(mapping, i * PAGE + 5, 0).address ==
					   model->pages[i].file_offset + 5);
	}
	size_t count;
	const struct symd_mapping *all = symd_space_mappings(space, &count);
	uint64_t page = 0;
	for (size_t i = 0; i < count; i++) {
		EXPECT(all[i].start < all[i].end && (i == 0 || all[i - 1].end <= all[i].start));
		EXPECT(symd_space_find(space, all[i].start) == &all[i]);
		EXPECT(found[all[i].start / PAGE] == &all[i]);
		for (; page < all[i].end / PAGE; page++)
			EXPECT(model->pages[page].file ==
			       (page < all[i].start / PAGE ? 0 : strtoul(all[i].path, NULL, 10)));
	}
	for (; page < model->page_count; page++)
		EXPECT(!model->pages[page].file);
}

static void change(struct symd_space *space, struct model *model, unsigned file, uint64_t *seed)
{
	struct symd_error err;
	char path[16];
	snprintf(path, sizeof(path), "%u", file);
	unsigned first = draw(seed, model->page_count);
	unsigned longest = model->page_count - first;
	/* In a large space most changes are small, so that it fills up. */
	if (model->page_count == PAGES && longest > 2 && draw(seed, 8192))
		longest = 2;
	uint64_t end = first + 1 + draw(seed, longest) / (1 + draw(seed, 8));
	struct symd_mapping mapping = {.start = (uint64_t)first * PAGE,
				       .end = end * PAGE,
				       .file_offset = (uint64_t)draw(seed, 99) * PAGE,
				       .path = path,
				       .flags = draw(seed, 4) ? 0 : SYMD_NOT_EXECUTABLE};
	MUST(file ? symd_space_map(space, &mapping, &err)
		  : symd_space_unmap(space, mapping.start, mapping.end, &err));
	for (uint64_t i = first; i < end; i++)
		model->pages[i] = (struct page){file, mapping.file_offset + (i - first) * PAGE};
}

static void agrees_with_a_model(struct symd *symd, unsigned page_count, unsigned rounds,
				unsigned changes)
{
	struct symd_error err;
	struct symd_space *spaces[2] = {0};
	static struct model models[2];
	models[0].page_count = page_count;
	uint64_t seed = 4;
	MUST(symd_space_new(symd, 0, &spaces[0], &err));
	for (unsigned round = 0; round < rounds; round++) {
		unsigned which = round ? draw(&seed, 2) : 1;
		if (round % (rounds / 8) == 0) {
			symd_space_free(spaces[which]);
			MUST(symd_space_copy(spaces[!which], &spaces[which], &err));
			models[which] = models[!which];
		}
		for (unsigned i = 1; i <= changes; i++)
			change(spaces[which], &models[which],
			       draw(&seed, 4) ? round * changes + i : 0, &seed);
		expect_like_model(spaces[0], &models[0]);
		expect_like_model(spaces[1], &models[1]);
	}
	symd_space_free(spaces[0]);
	symd_space_free(spaces[1]);
}

/* 0 under a sanitizer, whose allocator touches what it reserves. */
static size_t resident_pages(void)
{
	char text[128] = "";
	FILE *file = fopen("/proc/self/statm", "r");
	EXPECT(file && fgets(text, sizeof(text), file) && fclose(file) == 0);
	return mallinfo2().uordblks ? strtoul(text + strcspn(text, " "), NULL, 10) : 0;
}

/* 200 children that each map a page and are unwound take less memory than their parent. */
static void forks_share_their_mappings(struct symd *symd)
{
	struct symd_error err;
	struct symd_space *parent, *children[200];
	struct symd_result *result = symd_result_new();
	EXPECT(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	size_t at_start = resident_pages();
	MUST(symd_space_new(symd, 0, &parent, &err));
	for (uint64_t page = 100000; page; page -= 2)
		MUST(symd_space_map(
			parent,
			&(struct symd_mapping){.start = page * PAGE, .end = (page + 1) * PAGE},
			&err));

	const struct symd_mapping *last_mapping = NULL;
	size_t with_parent = resident_pages();
	for (uint64_t i = 0; i < 200; i++) {
		struct symd_mapping own = {.start = (500 * i + 1) * PAGE,
					   .end = (500 * i + 2) * PAGE};
		MUST(symd_space_copy(parent, &children[i], &err));
		MUST(symd_space_map(children[i], &own, &err));
		EXPECT(!symd_space_find(parent, own.start));

		const struct symd_stack *stack;
		struct symd_sample sample = {.space = children[i],
					     .registers =
						     &(struct symd_registers){.pc = own.start}};
		MUST(symd_unwind_stacks(symd, &sample, 1, NULL, result, &stack, &err));
		EXPECT(stack->frames->mapping->start == own.start);
		last_mapping = stack->frames->mapping;
	}
	EXPECT(resident_pages() + at_start <= 2 * with_parent);
	/* A frame points into the array, even one that is asked for later. */
	EXPECT(last_mapping == symd_space_mappings(children[199], &(size_t){0}) + 49750);
	for (size_t i = 0; i < 200; i++)
		symd_space_free(children[i]);
	symd_space_free(parent);
	symd_result_free(result);
}

static void refuses_wrong_calls(struct symd *symd)
{
	struct symd_error err;
	struct symd_space *space;
	struct symd_snapshot *snapshot;
	struct symd_registers registers;
	const struct symd_stack *stacks;
	struct symd_result *result = symd_result_new();
	EXPECT(symd_space_new(symd, EM_PPC64, &space, &err) == -ENOTSUP);
	EXPECT(symd_space_of_process(symd, INT32_MAX, &space, &err) == -ESRCH);
	EXPECT(symd_snapshot_of_process(symd, (uint32_t)getpid(), &snapshot, &err) == -EINVAL);
	EXPECT(symd_registers_from_gregset(EM_X86_64, (uint64_t[4]){0}, 32, &registers) == -EINVAL);

	MUST(symd_space_new(symd, 0, &space, &err));
	EXPECT(symd_space_map(space, &(struct symd_mapping){.start = 9, .end = 9}, &err) ==
	       -EINVAL);
	EXPECT(symd_unwind_stacks(symd, &(struct symd_sample){.space = space}, 1, NULL, result,
				  &stacks, &err) == -EINVAL);
	struct symd_unwind_options options = {sizeof(options), .frame_limit = 1 << 21};
	EXPECT(symd_unwind_stacks(symd, NULL, 0, &options, result, &stacks, &err) == -E2BIG);
	MUST(symd_unwind_stacks(symd, NULL, 0, NULL, result, &stacks, &err));
	symd_space_free(space);
	symd_result_free(result);

	/* bp, sp and ip are bits 6, 7 and 8 of <asm/perf_regs.h>, and r12 is bit 20. */
	const uint64_t values[] = {60, 70, 80, 200};
	EXPECT(symd_registers_from_perf(EM_X86_64, 7 << 6 | 1 << 20, values, 32, &registers) == 0);
	EXPECT(registers.pc == 80 && registers.known == (3 << 6 | 1 << 12));
	EXPECT(registers.values[6] == 60 && registers.values[7] == 70 &&
	       registers.values[12] == 200);
}

/* Prints the function and ELF address of `runtime_addr` once its process is gone, from a copy of a
 * space that has been freed. A line on standard input says when. */
static void outlasts_its_process(struct symd *symd, uint32_t pid, uint64_t runtime_addr)
{
	struct symd_error err;
	struct symd_space *space, *copy;
	MUST(symd_space_of_process(symd, pid, &space, &err));
	MUST(symd_space_copy(space, &copy, &err));
	symd_space_free(space);
	EXPECT(puts("loaded") >= 0 && fflush(stdout) == 0 && getchar() == '\n');

	struct symd_result *result = symd_result_new();
	struct symd_address address =
		symd_mapping_address(symd_space_find(copy, runtime_addr), runtime_addr, 0);
	const struct symd_answer *answer;
	MUST(symd_symbolize(symd, &address, 1, 0, result, &answer, &err));
	EXPECT(answer->frame_count && answer->frames->line);
	printf("%s ", answer->symbol_name);
	const struct symd_rule_answer *rule;
	MUST(symd_unwind_rules(symd, &address, 1, result, &rule, &err));
	printf("%llu\n", (unsigned long long)rule->elf_addr);
	symd_result_free(result);
	symd_space_free(copy);
}

int main(int argc, char **argv)
{
	EXPECT(argc >= 2);
	struct symd *symd = open_client(0);
	if (strcmp(argv[1], "model") == 0)
		agrees_with_a_model(symd, 64, 3000, 1);
	else if (strcmp(argv[1], "large-model") == 0)
		agrees_with_a_model(symd, PAGES, 80, 1000);
	else if (strcmp(argv[1], "forks") == 0)
		forks_share_their_mappings(symd);
	else if (strcmp(argv[1], "wrong-calls") == 0)
		refuses_wrong_calls(symd);
	else if (argc == 4)
		outlasts_its_process(symd, (uint32_t)strtoul(argv[2], NULL, 0),
				     strtoull(argv[3], NULL, 0));
	else
		EXPECT(!"a known check");
	symd_close(symd);
	return 0;
}
