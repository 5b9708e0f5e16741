#include <strings.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/overwrite.h"
#include "perf/output/output.h"

/* In the order of --format's choices. */
static const struct {
	const struct output_format *format;
	const char *suffixes[3]; /* of an OUT that chooses it */
} formats[] = {
	{&folded_format, {".folded"}},
	{&script_format, {".perf", ".script"}},
	{&pprof_format, {".pprof", ".pb.gz"}},
	{&svg_format, {".svg"}},
	{&top_format, {".top"}},
};

/* Whoever names an output so expects something else than folded stacks. */
static const char *const foreign_suffixes[] = {".html", ".htm",  ".json", ".xml", ".csv", ".png",
					       ".pdf",  ".svgz", ".pb",   ".gz",  NULL};

static bool has_suffix(const char *path, const char *const *suffixes)
{
	size_t length = strlen(path);
	for (; *suffixes; suffixes++)
		if (length > strlen(*suffixes) &&
		    strcasecmp(path + length - strlen(*suffixes), *suffixes) == 0)
			return true;
	return false;
}

static const struct output_format *format_for(struct cli *cli, const char *path)
{
	for (size_t i = 0; path && i < COUNT_OF(formats); i++)
		if (has_suffix(path, formats[i].suffixes))
			return formats[i].format;
	if (path && has_suffix(path, foreign_suffixes))
		cli_usage_error(
			cli,
			"no format goes with the name %s; name it .svg for a browser, .perf "
			"for speedscope or .pb.gz for pprof, or pass --format",
			path);
	return &folded_format;
}

/* What the options give as text. Each may be NULL. */
struct filter_flags {
	const char *pids;
	const char *tids;
	const char *cpus;
	const char *times;
};

static void parse_numbers(struct cli *cli, const char *option, const char *text,
			  filter_ranges *ranges)
{
	if (text && !filter_parse_numbers(text, ranges))
		cli_usage_error(cli, "%s takes numbers such as 1,4-7, not '%s'", option, text);
}

static void parse_filter(struct cli *cli, const struct filter_flags *flags,
			 struct perf_filter *filter)
{
	parse_numbers(cli, "--pid", flags->pids, &filter->pids);
	parse_numbers(cli, "--tid", flags->tids, &filter->tids);
	parse_numbers(cli, "--cpu", flags->cpus, &filter->cpus);
	if (flags->times && !filter_parse_times(flags->times, filter))
		cli_usage_error(cli,
				"--time takes seconds as START,STOP, or shares such as 0%%-10%% or "
				"10%%/2, not '%s'",
				flags->times);
}

static void refuse_conflicts(struct cli *cli, const struct perf_options *perf, const char *path)
{
	if (perf->format == &pprof_format && !path && isatty(STDOUT_FILENO))
		cli_usage_error(cli, "a profile is not for a terminal; name a file with -o");
	if (perf->by_lines && perf->format != &top_format)
		cli_usage_error(cli, "--lines goes with --format top");
	if (perf->by_lines && perf->symbolize_flags & SYMD_NO_LINES)
		cli_usage_error(cli, "--lines needs the DWARF that --no-inlines leaves unread");
	if (perf->per_thread && perf->format == &top_format)
		cli_usage_error(cli, "--format top has no threads; choose one with --tid");
	if (perf->off_cpu && perf->event_name)
		cli_usage_error(cli, "--off-cpu chooses the event itself");
}

/* Returns where to write, or NULL. */
static const char *parse_options(struct cli *cli, struct perf_options *perf)
{
	int format = -1, weight = WEIGH_AS_NEEDED;
	const char *path = NULL;
	struct filter_flags filter = {0};
	const struct cli_option options[] = {
		{"format", "folded|script|pprof|svg|top",
		 "by default as OUT's name says, or else folded", .choice = &format},
		{"output", "OUT", "write here rather than to standard output", 'o', .text = &path},
		{"lines", NULL, "for top: by source line, not by function",
		 .flag = &perf->by_lines},
		OPTION_NO_LINES("no-inlines", perf->symbolize_flags),
		OPTION_NO_DEMANGLE(perf->symbolize_flags),
		OPTION_SHORT(perf->symbolize_flags),
		{"event", "NAME", "take only this event; folded, svg and top take the first", 'e',
		 .text = &perf->event_name},
		{"off-cpu", NULL, "take the time for which threads did not run",
		 .flag = &perf->off_cpu},
		{"pid", "PID,...", "take only these processes", .text = &filter.pids},
		{"tid", "TID,...", "take only these threads", .text = &filter.tids},
		{"comm", "NAME,...", "take only threads of these names", 'c',
		 .text = &perf->filter.thread_names},
		{"cpu", "LIST", "take only these CPUs, such as 0,4-7", 'C', .text = &filter.cpus},
		{"time", "START,STOP", "take only these seconds, or a share such as 0%-10%",
		 .text = &filter.times},
		{"per-thread", NULL, "keep threads of one name apart, as NAME-PID/TID",
		 .flag = &perf->per_thread},
		{"weight", "samples|period", "what to add up; by default periods, if they differ",
		 .choice = &weight},
		{"title", "TEXT", "of a flame graph", .text = &perf->title},
		{"kallsyms", "FILE", "a copy of the recorded kernel's /proc/kallsyms",
		 .text = &perf->kallsyms},
		{"vmlinux", "FILE", "its image with debug information", .text = &perf->vmlinux},
		{"buildid-dir", "DIR", "perf's cache of binaries; by default perf's own",
		 .text = &perf->build_id_dir},
		{"force", NULL, "use files whose inode, time or owner is not the recorded one", 'f',
		 .flag = &perf->forces},
		{"quiet", NULL, "print warnings, but no summary", 'q', .flag = &perf->quiet},
		{0},
	};
	cli_parse(cli, options);
	perf->format = format < 0 ? format_for(cli, path) : formats[format].format;
	perf->weight = (enum perf_weight)weight;
	perf->sysroot = cli->options.sysroot ? cli->options.sysroot : "";
	perf->trusts_files = perf->forces || cli->options.sysroot;
	if (!perf->title)
		perf->title = cli_input_name(basename(cli->args[0]));
	refuse_conflicts(cli, perf, path);
	parse_filter(cli, &filter, &perf->filter);
	return path;
}

static void perf_options_clear(struct perf_options *options)
{
	perf_filter_clear(&options->filter);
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
	SCOPED(perf_options) options = {.console = &cli->console, .symbolize_flags = SYMD_DEMANGLE};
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
		   "folded stacks, as `perf script` text, as a pprof profile, as a flame\n"
		   "graph or as a table of the hottest functions. FILE may be \"-\". A summary\n"
		   "on standard error says how many stacks are complete, and which files were\n"
		   "not to be had.\n",
	.examples = "  perf record --call-graph dwarf ./app && symctl perf -o flame.svg perf.data\n"
		    "  perf record -g -o - ./app | symctl perf --format script - | less\n"
		    "  symctl perf --format top --lines --comm worker perf.data | head\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_RPC,
	.run = run,
};
