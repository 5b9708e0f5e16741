#include "cli/commands.h"
#include "crash/report.h"

/* A process need not have announced any code. */
static void read_jit_symbols(struct cli *cli, struct symd_jit *jit, uint32_t pid)
{
	struct symd_error problem;
	int r = symd_jit_follow_process(jit, pid, &problem);
	if (r == 0)
		r = symd_jit_update(jit, UINT64_MAX, &problem);
	if (r < 0 && r != -ENOENT && r != -ESRCH)
		cli_warn(cli, "%s", problem.message);
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct report_options report = {0};
	const struct cli_option options[] = {REPORT_OPTIONS(&report), {0}};
	cli_parse(cli, options);
	uint32_t pid = report_parse_number(cli, "PID", cli->args[0], INT32_MAX);

	OWNED(symd_snapshot) snapshot = NULL;
	int r = report_begin(cli, &report, err);
	if (r < 0 || (r = symd_snapshot_of_process(cli->symd, pid, &snapshot, err)) < 0)
		return r;

	OWNED(symd_jit) jit = symd_jit_new();
	if (!jit)
		return fail_memory(err, "reading JIT symbols");
	read_jit_symbols(cli, jit, pid);
	symd_space_set_jit(snapshot->space, jit);
	return report_print(cli, &report, snapshot, err);
}

const struct command stack_command = {
	.name = "stack",
	.operands = "PID",
	.summary = "every thread's stack, from a running process",
	.details =
		"Prints the stack of each thread. The process is stopped only while its registers\n"
		"and stacks are copied, and always goes on. This takes the right to trace it.\n",
	.examples = "  symctl stack 4711\n"
		    "  symctl stack --json --no-lines $(pidof app)\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
