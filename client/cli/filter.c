#include "logs/filter.h"

#include "cli/commands.h"
#include "cli/overwrite.h"

static int connect_for_log(void *context, struct symd **ret_symd, struct symd_locator **ret_locator,
			   struct symd_error *err)
{
	struct cli *cli = context;
	int r = cli_open_locator(cli, err);
	*ret_symd = cli->symd;
	*ret_locator = cli->locator;
	return r;
}

static int filter_input(struct cli *cli, struct filter_options options, struct symd_error *err)
{
	options.console = &cli->console;
	options.search = &cli->options;
	options.connect = connect_for_log;
	options.context = cli;
	return filter_log(&options, err);
}

int cli_filter(struct cli *cli, uint32_t symbolize_flags, struct symd_error *err)
{
	return filter_input(cli, (struct filter_options){.symbolize_flags = symbolize_flags}, err);
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct filter_options given = {.symbolize_flags = SYMD_DEMANGLE};
	const char *pid = NULL;
	const struct cli_option options[] = {
		{"maps", "FILE", "a copy of /proc/PID/maps, for runtime addresses",
		 .text = &given.maps},
		{"pid", "PID", "the running process that they are of", .text = &pid},
		{"vmlinux", "FILE", "the kernel's image with debug information",
		 .text = &given.vmlinux},
		{"release", "NAME", "the kernel's `uname -r`, if the log does not say",
		 .text = &given.release},
		OPTION_NO_DEMANGLE(given.symbolize_flags),
		OPTION_SHORT(given.symbolize_flags),
		{0},
	};
	cli_parse(cli, options);
	if (pid && given.maps)
		cli_usage_error(cli, "--maps and --pid exclude each other");
	given.pid = pid ? cli_parse_number(cli, "--pid", pid, INT32_MAX) : 0;
	int r = refuse_overwrite(cli, NULL, (const char *[]){"-"}, 1, err);
	return r < 0 ? r : filter_input(cli, given, err);
}

const struct command filter_command = {
	.name = "filter",
	.summary = "expand the stack frames in a log",
	.details =
		"Copies standard input to standard output as it comes, and gives names and\n"
		"source lines to the frames in it: those of sanitizers, glibc, LLVM's markup,\n"
		"Android, systemd-coredump, the JVM, Breakpad, dmesg, a kernel's oops, glog,\n"
		"Abseil and Boost. All other bytes pass through unchanged, and JSON stays JSON.\n",
	.examples = "  ASAN_OPTIONS=symbolize=0 ./app 2>&1 | symctl filter\n"
		    "  symctl filter --binary build/app < crash.log\n"
		    "  dmesg | symctl filter --vmlinux vmlinux --binary driver.ko\n",
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
