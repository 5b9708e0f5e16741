#include "cli/commands.h"
#include "cli/overwrite.h"
#include "perf/name_profile.h"

static int open_mapping(void *cli, const char *path, struct bytes build_id,
			struct symd_module **ret, struct symd_error *err)
{
	const struct symd_binary *binary;
	int r = cli_locate(cli, path, build_id, 0, &binary, err);
	if (r == 0)
		*ret = binary->module;
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	uint32_t flags = SYMD_DEMANGLE;
	const char *output = NULL;
	const struct cli_option options[] = {
		{"output", "OUT", "write here, which may be FILE itself", 'o', .text = &output},
		OPTION_NO_DEMANGLE(flags),
		OPTION_SHORT(flags),
		{0},
	};
	cli_parse(cli, options);
	if (!output && isatty(STDOUT_FILENO))
		cli_usage_error(cli, "a profile is not for a terminal; name a file with -o");

	/* The profile may be its own output, which keeps all that it holds. */
	int r = refuse_overwrite(cli, output, NULL, 0, err);
	if (r < 0)
		return r;

	const char *name = cli_input_name(cli->args[0]);
	SCOPED(buffer) input = {0};
	AUTO_CLOSE int fd = cli_open_input(cli->args[0], err);
	r = fd < 0 ? fd : pprof_read(fd, name, &input, err);
	if (r < 0)
		return r;

	SCOPED(pprof_symbolizer) p = {
		.input = buffer_bytes(&input), .name = name, .open = open_mapping, .context = cli};
	if ((r = pprof_begin(&p, err)) < 0 || (r = cli_connect(cli, err)) < 0 ||
	    (r = name_profile(cli->symd, &p, flags, err)) < 0)
		return r;
	buffer_clear(&input);
	if ((r = pprof_finish(&p.writer, &cli->console.out, err)) < 0 ||
	    (r = console_redirect(&cli->console, output, err)) < 0)
		return r;
	if (p.named_count < p.bare_count)
		console_warn(&cli->console, "%zu of %zu locations have no name",
			     p.bare_count - p.named_count, p.location_count);
	return 0;
}

const struct command pprof_command = {
	.name = "pprof",
	.operands = "FILE",
	.summary = "symbolize a pprof profile",
	.details = "Gives functions, inlined calls and source lines to the locations of a\n"
		   "profile that have none, and keeps everything else in it. FILE may be\n"
		   "gzipped, or \"-\". The output is gzipped.\n",
	.examples =
		"  symctl pprof -o named.pb.gz cpu.pb.gz && go tool pprof -top named.pb.gz\n"
		"  symctl pprof --binary build/app --sysroot /mnt/prod - < heap.pb > heap.pb.gz\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_RPC,
	.run = run,
};
