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

int cli_filter(struct cli *cli, uint32_t symbolize_flags, struct symd_error *err)
{
	struct filter_options options = {
		.console = &cli->console,
		.symbolize_flags = symbolize_flags,
		.sysroot = cli->options.sysroot,
		.connect = connect_for_log,
		.context = cli,
	};
	return filter_log(&options, err);
}

static int run(struct cli *cli, struct symd_error *err)
{
	uint32_t flags = SYMD_DEMANGLE;
	const struct cli_option options[] = {
		OPTION_NO_DEMANGLE(flags),
		OPTION_SHORT(flags),
		{0},
	};
	cli_parse(cli, options);
	int r = refuse_overwrite(cli, NULL, (const char *[]){"-"}, 1, err);
	return r < 0 ? r : cli_filter(cli, flags, err);
}

const struct command filter_command = {
	.name = "filter",
	.summary = "expand the stack frames in a log",
	.details = "Copies standard input to standard output as it comes, and gives names and\n"
		   "source lines to the frames in it: those of sanitizer reports, of glibc's\n"
		   "backtrace_symbols() and of LLVM's symbolizer markup. All other bytes pass\n"
		   "through unchanged.\n",
	.examples = "  ASAN_OPTIONS=symbolize=0 ./app 2>&1 | symctl filter\n"
		    "  symctl filter --binary build/app < crash.log\n",
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
