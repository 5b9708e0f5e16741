/* usage: starve_client mapped|rpc PROGRAM PERF_MAP
 *
 * Uses libsymd once for each allocation that this takes, with that allocation failing. Each run
 * must report the lack of memory, or give the same answers as a run with enough. */
#include <stdio.h>
#include <symd.h>

#include "base/compiler.h"
#include "base/hash.h"
#include "starving.h"

struct run {
	struct symd *symd;
	struct symd_result *result;
	struct symd_jit *jit;
	struct symd_space *space;
	struct symd_module *module;
	uint64_t digest;
	struct symd_error err;
};

static void run_clear(struct run *run)
{
	symd_space_free(run->space);
	symd_jit_free(run->jit);
	symd_result_free(run->result);
	symd_close(run->symd);
}

static void digest(struct run *run, const char *text, uint64_t number)
{
	run->digest = run->digest * 31 + (text ? hash_bytes(text, strlen(text)) : 0) + number;
}

static void digest_answer(struct run *run, const struct symd_answer *answer)
{
	digest(run, answer->symbol_name, answer->status);
	for (size_t i = 0; i < answer->frame_count; i++)
		digest(run, answer->frames[i].file, answer->frames[i].line);
}

static int look_up(struct run *run)
{
	const struct symd_match *match;
	const struct symd_answer *answer;
	const struct symd_rule_answer *rule;
	size_t count;
	int r = symd_find(run->module, &(const char *){"main"}, 1, run->result, &match, &count,
			  &run->err);
	if (r < 0)
		return r;

	struct symd_address address = {run->module, match->elf_addr, 0};
	if ((r = symd_symbolize(run->symd, &address, 1, SYMD_DEMANGLE, run->result, &answer,
				&run->err)) < 0)
		return r;
	digest_answer(run, answer);
	if ((r = symd_unwind_rules(run->symd, &address, 1, run->result, &rule, &run->err)) == 0)
		digest(run, NULL, rule->end);
	return r;
}

static int describe(struct run *run)
{
	const struct symd_module_info *module;
	const struct symd_daemon_info *daemon;
	const struct symd_cached_module *cached;
	size_t count;
	int r = symd_module_describe(run->module, SYMD_PART_LINES, run->result, &module, &run->err);
	if (r < 0)
		return r;
	digest(run, module->searched, 0);
	digest(run, module->wanted, 0);
	if ((r = symd_daemon_describe(run->symd, run->result, &daemon, &run->err)) < 0)
		return r;
	digest(run, daemon->cache_dir, daemon->counter_count);
	if ((r = symd_daemon_list_cache(run->symd, 0, run->result, &cached, &count, &run->err)) ==
	    0)
		digest(run, cached->parts[0], count);
	return r;
}

/* A stack of one frame, in JIT code. */
static int walk(struct run *run, const char *perf_map)
{
	struct symd_mapping code = {.start = 0x1000, .end = 0x9000, .path = "code"};
	int r = symd_jit_follow(run->jit, perf_map, &run->err);
	if (r < 0 || (r = symd_jit_update(run->jit, UINT64_MAX, &run->err)) < 0 ||
	    (r = symd_jit_move(run->jit, 0x1000, 0x8000, &run->err)) < 0 ||
	    (r = symd_space_new(run->symd, 0, &run->space, &run->err)) < 0 ||
	    (r = symd_space_map(run->space, &code, &run->err)) < 0)
		return r;

	symd_space_set_jit(run->space, run->jit);
	const struct symd_stack *stack;
	struct symd_sample sample = {run->space,
				     .registers = &(struct symd_registers){.pc = 0x8001}};
	r = symd_unwind_stacks(
		run->symd, &sample, 1,
		&(struct symd_unwind_options){sizeof(struct symd_unwind_options), .symbolize = 1},
		run->result, &stack, &run->err);
	if (r == 0)
		digest_answer(run, stack->answers);
	return r;
}

static int use_library(char **args, uint64_t *ret_digest)
{
	SCOPED(run) run = {.result = symd_result_new(), .jit = symd_jit_new()};
	struct symd_options options = {sizeof(options), .debug_dirs = (const char *[]){"/", NULL}};
	options.flags = SYMD_NO_START | (strcmp(args[0], "rpc") == 0 ? SYMD_NO_MAP : 0);
	int r = run.result && run.jit ? symd_open(&options, &run.symd, &run.err) : -ENOMEM;
	if (r == 0 && (r = symd_module_open(run.symd, args[1], 0, &run.module, &run.err)) == 0 &&
	    (r = look_up(&run)) == 0 && (r = describe(&run)) == 0)
		r = walk(&run, args[2]);
	if (r < 0 && r != -ENOMEM)
		fprintf(stderr, "%s\n", run.err.message);
	*ret_digest = run.digest;
	return r;
}

int main(int argc, char **argv)
{
	uint64_t expected, got;
	if (argc != 4 || use_library(argv + 1, &expected) < 0 ||
	    use_library(argv + 1, &expected) < 0)
		return EXIT_FAILURE;

	long failing = 0;
	do {
		allocations_left = ++failing;
		int r = use_library(argv + 1, &got);
		if (r < 0 ? r != -ENOMEM : got != expected) {
			fprintf(stderr, "allocation %ld failed, and that was not reported\n",
				failing);
			return EXIT_FAILURE;
		}
	} while (allocations_left <= 0);
	printf("%ld allocations\n", failing - 1);
	return EXIT_SUCCESS;
}
