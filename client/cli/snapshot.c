/* `symctl core` and `symctl stack`, which print the same report. */
#include "cli/commands.h"
#include "cli/overwrite.h"
#include "crash/core_input.h"
#include "crash/triage.h"

#define MAX_FRAME_LIMIT (1U << 20)

DEFINE_OWNED(symd_snapshot, symd_snapshot_free);

struct report_request {
	struct triage_options report;
	const char *output;
};

static void take_source_map(struct cli *cli, const char *value)
{
	if (!strchr(value, '='))
		cli_usage_error(cli, "--source-map takes FROM=TO, not '%s'", value);
	if (!array_push(&cli->source_maps, value))
		cli_usage_error(cli, "too many source maps");
}

/* `own` is the one option that only this command has, or zero. */
static struct report_request parse_options(struct cli *cli, struct cli_option own)
{
	struct report_request request = {.report.symbolize_flags = SYMD_DEMANGLE};
	const char *max_frames = NULL;
	bool json = false;
	int format = REPORT_TEXT;
	const struct cli_option options[] = {
		{"json", NULL, "print one JSON object", .flag = &json},
		{"format", "text|json|stackwalk-json", "stackwalk-json is rust-minidump's schema",
		 .choice = &format},
		{"tail-calls", NULL, "add the functions that left the stack by a jump",
		 .flag = &request.report.tail_calls},
		{"scan", NULL, "where a stack is cut short, add the words that follow calls",
		 .flag = &request.report.scan},
		{"source", NULL, "show the lines of source around each frame",
		 .flag = &request.report.source},
		{"source-map", "FROM=TO", "look for the sources of the folder FROM in TO",
		 .take = take_source_map},
		OPTION_NO_DEMANGLE(request.report.symbolize_flags),
		OPTION_SHORT(request.report.symbolize_flags),
		OPTION_NO_LINES("no-lines", request.report.symbolize_flags),
		{"max-frames", "N", "follow a stack for N frames at most (1024)",
		 .text = &max_frames},
		{"output", "FILE", "write the report to FILE", 'o', .text = &request.output},
		own,
		{0},
	};
	cli_parse(cli, options);
	if (json && format == REPORT_STACKWALK_JSON)
		cli_usage_error(cli, "--json and --format stackwalk-json exclude each other");
	request.report.format = json ? REPORT_JSON : (enum report_format)format;
	request.report.source |= cli->source_maps.count > 0;
	request.report.source_maps = cli->source_maps.items;
	request.report.source_map_count = cli->source_maps.count;
	if (max_frames)
		request.report.frame_limit =
			cli_parse_number(cli, "--max-frames", max_frames, MAX_FRAME_LIMIT);
	return request;
}

static int print_report(struct cli *cli, struct report_request *request,
			const struct symd_snapshot *snapshot, struct symd_error *err)
{
	int r = triage(cli->symd, snapshot, &request->report, &cli->console.out, err);
	return r < 0 ? r : console_redirect(&cli->console, request->output, err);
}

static int run_core(struct cli *cli, struct symd_error *err)
{
	struct symd_core_options core = {.size = sizeof(core)};
	struct report_request request = parse_options(
		cli, (struct cli_option){"executable", "FILE", "where the program's file is now",
					 .text = &core.executable});
	const char *inputs[] = {cli->args[0], core.executable};
	int r = refuse_overwrite(cli, request.output, inputs, COUNT_OF(inputs), err);
	if (r < 0 || (r = cli_connect(cli, err)) < 0)
		return r;
	AUTO_CLOSE int input = cli_open_input(cli->args[0], err);
	if (input < 0)
		return input;

	OWNED(symd_snapshot) snapshot = NULL;
	AUTO_CLOSE int fd = core_input_open(input, err);
	r = fd < 0 ? fd : symd_snapshot_of_core(cli->symd, fd, &core, &snapshot, err);
	if (r < 0)
		return fail_within(err, r, "%s", cli_input_name(cli->args[0]));
	return print_report(cli, &request, snapshot, err);
}

/* A process need not have announced any code. */
static void read_jit_symbols(struct cli *cli, struct symd_jit *jit, uint32_t pid)
{
	struct symd_error problem;
	int r = symd_jit_follow_process(jit, pid, &problem);
	if (r == 0)
		r = symd_jit_update(jit, UINT64_MAX, &problem);
	if (r == 0)
		r = symd_jit_read_rules(jit, cli->symd, &problem);
	if (r < 0 && r != -ENOENT && r != -ESRCH)
		console_warn(&cli->console, "%s", problem.message);
}

static int run_stack(struct cli *cli, struct symd_error *err)
{
	struct report_request request = parse_options(cli, (struct cli_option){0});
	uint32_t pid = cli_parse_number(cli, "PID", cli->args[0], INT32_MAX);

	OWNED(symd_snapshot) snapshot = NULL;
	int r = refuse_overwrite(cli, request.output, NULL, 0, err);
	if (r < 0 || (r = cli_connect(cli, err)) < 0 ||
	    (r = symd_snapshot_of_process(cli->symd, pid, &snapshot, err)) < 0)
		return r;

	OWNED(symd_jit) jit = symd_jit_new();
	if (!jit)
		return fail_memory(err, "reading JIT symbols");
	read_jit_symbols(cli, jit, pid);
	symd_space_set_jit(snapshot->space, jit);
	return print_report(cli, &request, snapshot, err);
}

const struct command core_command = {
	.name = "core",
	.operands = "CORE",
	.summary = "every thread's stack, from a core file or minidump",
	.details =
		"Prints the stack of each thread, the crashed one first. CORE is a core file that\n"
		"Linux or gdb wrote, or a minidump of Linux or Android; plain, or compressed with\n"
		"zstd or gzip; or - for standard input.\n",
	.examples = "  symctl core core.4711\n"
		    "  symctl core --json /var/lib/systemd/coredump/core.app.*.zst\n"
		    "  coredumpctl dump | symctl core --sysroot /srv/image -\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_TIMEOUT | TAKES_RPC,
	.run = run_core,
};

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
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_TIMEOUT | TAKES_RPC,
	.run = run_stack,
};
