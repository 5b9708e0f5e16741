#include <inttypes.h>
#include <signal.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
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

struct request {
	int format;
	int weight;
	const char *path;
	bool no_inlines, mangled, quiet;
};

static void output_clear(struct output *output)
{
	call_tree_clear(&output->tree);
	free(output->renderings.items);
	buffer_clear(&output->rendered);
}

int output_render_sites(struct output *output, void (*render)(struct output *, const struct site *),
			struct symd_error *err)
{
	while (output->renderings.count < output->sites->all.count) {
		size_t start = output->rendered.size;
		render(output, &output->sites->all.items[output->renderings.count]);
		struct rendering rendering = {(uint32_t)start,
					      (uint32_t)(output->rendered.size - start)};
		if (output->rendered.failed || output->rendered.size > UINT32_MAX ||
		    !array_push(&output->renderings, rendering))
			return fail_memory(err, "writing stacks");
	}
	return 0;
}

/* ---- Events ---- */

/* perf adds this one to get the records of processes. */
static bool is_dummy(const struct perf_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}

/* "cpu-clock" also names "cpu-clock:u" and "cpu-clock/freq=99/". */
static bool is_named(const struct perf_event *event, const char *name)
{
	return starts_with(event->name, name) && strchr(":/", event->name[strlen(name)]);
}

static bool wants_event(void *context, uint32_t index)
{
	const struct output *output = context;
	const struct perf_event *events = output->sites->facts->events.items;
	if (output->event_name)
		return is_named(&events[index], output->event_name);
	for (uint32_t i = 0; output->format->has_one_event && i < index; i++)
		if (!is_dummy(&events[i]))
			return false;
	return true;
}

static int check_events(const struct replay *replay, struct output *output, struct symd_error *err)
{
	const struct perf_facts *facts = output->sites->facts;
	SCOPED(buffer) others = {0};
	bool any_wanted = false;
	for (uint32_t i = 0; i < facts->events.count; i++) {
		any_wanted |= wants_event(output, i);
		if (!wants_event(output, i) && !is_dummy(&facts->events.items[i]))
			buffer_printf(&others, "%s%s", others.size ? ", " : "",
				      facts->events.items[i].name);
	}
	if (output->event_name && !any_wanted)
		return fail(err, ENOENT, "the recording has no event %s, only %s",
			    output->event_name, buffer_text(&others));
	if (!output->event_name && replay->unwanted_count)
		cli_warn(output->cli,
			 "%" PRIu64
			 " samples of other events are left out; --event chooses one of %s",
			 replay->unwanted_count, buffer_text(&others));
	return 0;
}

static int take_stack(void *context, const struct stack *stack, struct symd_error *err)
{
	struct output *output = context;
	uint64_t time_ns = stack->record->time_ns;
	output->first_ns = output->first_ns ? MIN(output->first_ns, time_ns) : time_ns;
	output->last_ns = MAX(output->last_ns, time_ns);
	return output->format->add(output, stack, err);
}

/* ---- The command ---- */

static const struct output_format *choose_format(const struct request *request)
{
	size_t length = request->path ? strlen(request->path) : 0;
	for (size_t i = 0; request->format < 0 && i < COUNT_OF(formats); i++)
		for (const char *const *suffix = formats[i].suffixes; *suffix; suffix++)
			if (length > strlen(*suffix) &&
			    strcmp(request->path + length - strlen(*suffix), *suffix) == 0)
				return formats[i].format;
	return formats[MAX(request->format, 0)].format;
}

static struct request parse_options(struct cli *cli, struct output *output,
				    struct binaries *binaries, struct symd_kernel_options *kernel)
{
	struct request request = {.format = -1};
	const struct cli_option options[] = {
		{"format", "folded|script|pprof|svg",
		 "by default as OUT's name says, or else folded", .choice = &request.format},
		{"output", "OUT", "write here rather than to standard output", 'o',
		 .text = &request.path},
		{"no-inlines", NULL, "give symbols only, without reading DWARF",
		 .flag = &request.no_inlines},
		{"no-demangle", NULL, "leave C++ and Rust names as they are linked",
		 .flag = &request.mangled},
		{"event", "NAME", "take only this event; folded and svg take the first", 'e',
		 .text = &output->event_name},
		{"weight", "samples|period",
		 "what a folded stack's number, or a frame's width, adds up",
		 .choice = &request.weight},
		{"title", "TEXT", "of a flame graph", .text = &output->title},
		{"kallsyms", "FILE", "a copy of the recorded kernel's /proc/kallsyms",
		 .text = &kernel->kallsyms},
		{"vmlinux", "FILE", "its image with debug information", .text = &kernel->vmlinux},
		{"buildid-dir", "DIR", "perf's cache of binaries; by default ~/.debug",
		 .text = &binaries->build_id_dir},
		{"force", NULL, "use files whose inode, time or owner is not the recorded one", 'f',
		 .flag = &binaries->trusts_files},
		{"quiet", NULL, "print warnings, but no summary", 'q', .flag = &request.quiet},
		{0},
	};
	cli_parse(cli, options);
	output->format = choose_format(&request);
	output->weighs_periods = request.weight;
	output->title = output->title ? output->title : cli_input_name(basename(cli->args[0]));
	binaries->trusts_files |= cli->options.sysroot != NULL;
	if (output->format == &pprof_format && !request.path && isatty(STDOUT_FILENO))
		cli_usage_error(cli, "a profile is not for a terminal; name a file with -o");
	return request;
}

static bool is_same_file(int fd, const char *path)
{
	struct stat a, b;
	return path && fstat(fd, &a) == 0 && stat(path, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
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

static void on_interrupt(UNUSED int signal)
{
}

/* Ctrl+C is how a perf that writes to our pipe is ended, and its last samples come after that. */
static void outlast_one_interrupt(void)
{
	struct sigaction before,
		once = {.sa_handler = on_interrupt, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
	if (sigaction(SIGINT, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &once, NULL);
}

static int run(struct cli *cli, struct symd_error *err)
{
	SCOPED(binaries) binaries = {.cli = cli};
	SCOPED(replay) replay = {cli, .wants = wants_event, .take = take_stack};
	SCOPED(output) output = {cli, &replay.sites, .format = NULL};
	struct request request =
		parse_options(cli, &output, &binaries, &replay.sites.kernel_options);

	OWNED(perf_data) data = NULL;
	AUTO_CLOSE int fd = open_recording(cli->args[0], err);
	if (fd >= 0 && is_same_file(fd, request.path))
		return fail(err, EEXIST, "the output would overwrite the recording");
	int r = fd < 0 ? fd : perf_data_open(fd, cli_input_name(cli->args[0]), &data, err);
	if (r < 0 || (r = cli_connect(cli, err)) < 0 ||
	    (r = cli_redirect(cli, request.path, err)) < 0)
		return r;

	replay.data = data;
	replay.context = &output;
	replay.tasks.binaries = replay.sites.binaries = &binaries;
	replay.tasks.facts = replay.sites.facts = perf_data_facts(data);
	replay.sites.flags =
		(request.no_inlines ? SYMD_NO_LINES : 0) | (request.mangled ? 0 : SYMD_DEMANGLE);
	replay.sites.needs_offsets = output.format->needs_offsets;
	binaries.recorded_by = perf_data_facts(data)->modified;
	binaries.needs_lines = !request.no_inlines;
	if (!perf_data_facts(data)->size)
		outlast_one_interrupt();
	if ((r = replay_run(&replay, err)) < 0 || (r = check_events(&replay, &output, err)) < 0 ||
	    (output.format->finish && (r = output.format->finish(&output, err)) < 0) ||
	    (r = cli_flush(cli, err)) < 0)
		return r;
	replay_summarize(&replay, request.quiet);
	return 0;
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
