#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/overwrite.h"
#include "perf/output.h"

/* In the order of --format's choices. */
static const struct {
	const struct output_format *format;
	const char *suffixes[3]; /* of an OUT that chooses it */
} formats[] = {
	{&folded_format, {".folded"}},
	{&script_format, {".perf", ".script"}},
	{&pprof_format, {".pprof", ".pb.gz"}},
	{&svg_format, {".svg"}},
};

static const struct output_format *format_for(const char *path)
{
	size_t length = path ? strlen(path) : 0;
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		for (const char *const *suffix = formats[i].suffixes; *suffix; suffix++)
			if (length > strlen(*suffix) &&
			    strcmp(path + length - strlen(*suffix), *suffix) == 0)
				return formats[i].format;
	return &folded_format;
}

/* Returns where to write, or NULL. */
static const char *parse_options(struct cli *cli, struct perf_options *perf)
{
	int format = -1, weight = 0;
	const char *path = NULL;
	const struct cli_option options[] = {
		{"format", "folded|script|pprof|svg",
		 "by default as OUT's name says, or else folded", .choice = &format},
		{"output", "OUT", "write here rather than to standard output", 'o', .text = &path},
		OPTION_NO_LINES("no-inlines", perf->symbolize_flags),
		OPTION_NO_DEMANGLE(perf->symbolize_flags),
		OPTION_SHORT(perf->symbolize_flags),
		{"event", "NAME", "take only this event; folded and svg take the first", 'e',
		 .text = &perf->event_name},
		{"weight", "samples|period",
		 "what a folded stack's number, or a frame's width, adds up", .choice = &weight},
		{"title", "TEXT", "of a flame graph", .text = &perf->title},
		{"kallsyms", "FILE", "a copy of the recorded kernel's /proc/kallsyms",
		 .text = &perf->kallsyms},
		{"vmlinux", "FILE", "its image with debug information", .text = &perf->vmlinux},
		{"buildid-dir", "DIR", "perf's cache of binaries; by default ~/.debug",
		 .text = &perf->build_id_dir},
		{"force", NULL, "use files whose inode, time or owner is not the recorded one", 'f',
		 .flag = &perf->forces},
		{"quiet", NULL, "print warnings, but no summary", 'q', .flag = &perf->quiet},
		{0},
	};
	cli_parse(cli, options);
	perf->format = format < 0 ? format_for(path) : formats[format].format;
	perf->weighs_periods = weight;
	perf->sysroot = cli->options.sysroot ? cli->options.sysroot : "";
	perf->trusts_files = perf->forces || cli->options.sysroot;
	if (!perf->title)
		perf->title = cli_input_name(basename(cli->args[0]));
	if (perf->format == &pprof_format && !path && isatty(STDOUT_FILENO))
		cli_usage_error(cli, "a profile is not for a terminal; name a file with -o");
	return path;
}

/* With --kcore or --threads, perf writes a directory. */
static int open_recording(const char *path, struct symd_error *err)
{
	struct stat st;
	if (strcmp(path, "-") == 0 || stat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return cli_open_input(path, err);
	SCOPED(buffer) inside = {0};
	buffer_printf(&inside, "%s/data", path);
	return cli_open_input(buffer_text(&inside), err);
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct perf_options options = {.console = &cli->console, .symbolize_flags = SYMD_DEMANGLE};
	const char *path = parse_options(cli, &options);

	const char *inputs[] = {cli->args[0], options.kallsyms, options.vmlinux};
	int r = refuse_overwrite(cli, path, inputs, COUNT_OF(inputs), err);
	if (r < 0)
		return r;

	OWNED(perf_data) data = NULL;
	AUTO_CLOSE int fd = open_recording(cli->args[0], err);
	r = fd < 0 ? fd : perf_data_open(fd, cli_input_name(cli->args[0]), &data, err);
	if (r < 0 || (r = cli_connect(cli, err)) < 0 ||
	    (r = console_redirect(&cli->console, path, err)) < 0)
		return r;

	options.symd = cli->symd;
	options.result = cli->result;
	return output_recording(data, &options, err);
}

const struct command perf_command = {
	.name = "perf",
	.operands = "FILE",
	.summary = "a perf.data recording to stacks, a profile or a flame graph",
	.details = "Unwinds and symbolizes the samples of a recording, and writes them as\n"
		   "folded stacks, as `perf script` text, as a pprof profile or as a flame\n"
		   "graph. FILE may be \"-\". A summary on standard error says how many stacks\n"
		   "are complete, and which files were not to be had.\n",
	.examples = "  perf record --call-graph dwarf ./app && symctl perf -o flame.svg perf.data\n"
		    "  perf record -g -o - ./app | symctl perf --format script - | less\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_RPC,
	.run = run,
};
