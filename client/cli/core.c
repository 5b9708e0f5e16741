#include "cli/commands.h"
#include "crash/core_input.h"
#include "crash/report.h"

static int read_core(struct cli *cli, const struct symd_core_options *options,
		     struct symd_snapshot **ret, struct symd_error *err)
{
	const char *path = cli->args[0];
	AUTO_CLOSE int input = cli_open_input(path, err);
	if (input < 0)
		return input;

	AUTO_CLOSE int fd = core_input_open(input, err);
	int r = fd < 0 ? fd : symd_snapshot_of_core(cli->symd, fd, options, ret, err);
	return r < 0 ? fail_within(err, r, "%s", strcmp(path, "-") == 0 ? "standard input" : path)
		     : 0;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct report_options report = {0};
	struct symd_core_options core = {.size = sizeof(core)};
	const struct cli_option options[] = {
		REPORT_OPTIONS(&report),
		{"executable", "FILE", "where the program's file is now", .text = &core.executable},
		{0},
	};
	cli_parse(cli, options);

	OWNED(symd_snapshot) snapshot = NULL;
	int r = report_begin(cli, &report, err);
	if (r < 0 || (r = read_core(cli, &core, &snapshot, err)) < 0)
		return r;
	return report_print(cli, &report, snapshot, err);
}

const struct command core_command = {
	.name = "core",
	.operands = "CORE",
	.summary = "every thread's stack, from a core file",
	.details =
		"Prints the stack of each thread, the crashed one first. CORE is a core file that\n"
		"Linux or gdb wrote, plain or compressed with zstd; or - for standard input.\n",
	.examples = "  symctl core core.4711\n"
		    "  symctl core --json /var/lib/systemd/coredump/core.app.*.zst\n"
		    "  coredumpctl dump | symctl core --sysroot /srv/image -\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
