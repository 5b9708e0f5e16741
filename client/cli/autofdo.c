#include <stdio.h>

#include "autofdo/autofdo.h"
#include "autofdo/formats/gcov.h"
#include "autofdo/formats/llvm_text.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/overwrite.h"

/* A number from 0 to 100, with or without "%", as a share of 1. */
static double parse_percent(struct cli *cli, const char *option, const char *text)
{
	char *end;
	double percent = strtod(text, &end);
	if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		cli_usage_error(cli, "%s takes a percentage from 0 to 100, not '%s'", option, text);
	return percent / 100;
}

/* ---- Samples, for create and working-set ---- */

struct sample_flags {
	struct input *input;
	const char *base;
	const char *min_inside;
};

// clang-format off
#define SAMPLE_OPTIONS(to)                                                                         \
	{"ranges", "FILE", "counted ranges, addresses and branches as text",                       \
	 .text = &(to).input->ranges},                                                             \
	{"perf", "FILE", "a perf.data file", .text = &(to).input->perf},                           \
	{"base", "ADDRESS", "subtract this from the addresses of --ranges", .text = &(to).base},   \
	{"name", "FILE", "what --perf calls the binary, if it lacks its build id",                 \
	 .text = &(to).input->name},                                                               \
	{"event", "NAME", "use only this event of --perf", .text = &(to).input->event},            \
	{"min-inside", "PERCENT", "fail if fewer samples lie in its functions (25)",               \
	 .text = &(to).min_inside}
// clang-format on

/* The last --binary; or NULL. */
static const char *binary_of(const struct cli *cli)
{
	return cli->binaries.count ? *array_last(&cli->binaries) : NULL;
}

static uint64_t parse_base(struct cli *cli, const char *text)
{
	uint64_t base;
	const char *digits = text + (*text == '-');
	if (!text_parse_address(digits, strlen(digits), &base))
		cli_usage_error(cli, "--base takes an address in hex, not '%s'", text);
	return digits == text ? base : -base;
}

static int load_samples(struct cli *cli, struct sample_flags *flags, struct symd_error *err)
{
	struct input *input = flags->input;
	input->binary = binary_of(cli);
	if (!input->binary || !input->ranges == !input->perf)
		cli_usage_error(cli, "expected --binary, and either --ranges or --perf");
	if (input->ranges ? input->name || input->event : flags->base != NULL)
		cli_usage_error(cli,
				"--base goes with --ranges; --name and --event go with --perf");
	input->base = flags->base ? parse_base(cli, flags->base) : 0;
	input->min_share =
		parse_percent(cli, "--min-inside", flags->min_inside ? flags->min_inside : "25");
	input->trusts_fit = flags->min_inside != NULL;

	AUTO_CLOSE int fd = cli_open_input(input->perf ? input->perf : input->ranges, err);
	int r = fd < 0 ? fd : cli_open_module(cli, input->binary, 0, &input->module, err);
	if (r < 0)
		return r;
	input->fd = fd;
	input->symd = cli->symd;
	input->result = cli->result;
	input->console = &cli->console;
	return input_load(input, err);
}

/* ---- Profiles in files ---- */

enum profile_format {
	FORMAT_LLVM,
	FORMAT_GCOV,
};

struct save_flags {
	const char *path; /* or NULL */
	int format;       /* enum profile_format */
	int gcov_version; /* from GCOV_VERSION_2 */
};

// clang-format off
#define SAVE_OPTIONS(to)                                                                           \
	{"output", "FILE", "write the profile here", .letter = 'o', .text = &(to).path},           \
	{"format", "llvm|gcov", "for clang (the default) or for gcc", .choice = &(to).format}, \
	{"gcov-version", "2|3", "of gcc's file: 2 (the default) up to gcc 15, 3 for gcc 16",       \
	 .choice = &(to).gcov_version}
// clang-format on

static int load_profile(struct profile *profile, const char *path, struct symd_error *err)
{
	AUTO_CLOSE int fd = cli_open_input(path, err);
	return fd < 0 ? fd : profile_read(profile, fd, path, err);
}

static int save_profile(struct cli *cli, struct profile *profile, const struct save_flags *flags,
			struct symd_error *err)
{
	if (flags->gcov_version && flags->format != FORMAT_GCOV)
		cli_usage_error(cli, "--gcov-version goes with --format gcov");
	enum gcov_version version = GCOV_VERSION_2 + (unsigned)flags->gcov_version;
	if (flags->format == FORMAT_GCOV && !flags->path && isatty(STDOUT_FILENO))
		return fail(err, EINVAL, "a gcov profile is not text; name a file with -o");
	int r = flags->format == FORMAT_GCOV ? gcov_write(profile, version, &cli->console.out, err)
					     : llvm_text_write(profile, &cli->console.out, err);
	return r < 0 ? r : console_redirect(&cli->console, flags->path, err);
}

/* ---- The commands ---- */

static int run_create(struct cli *cli, struct symd_error *err)
{
	SCOPED(input) input = {0};
	struct sample_flags samples = {.input = &input};
	struct save_flags save = {0};
	struct build_options build = {0};
	const struct cli_option options[] = {
		SAMPLE_OPTIONS(samples),
		SAVE_OPTIONS(save),
		{"sum", NULL, "give a line the sum of its samples, not the highest",
		 .flag = &build.sums},
		{"no-aliases", NULL, "list a function under one name only",
		 .flag = &build.no_aliases},
		{0},
	};
	cli_parse(cli, options);

	SCOPED(profile) profile = {0};
	const char *inputs[] = {input.perf, input.ranges};
	int r = refuse_overwrite(cli, save.path, inputs, COUNT_OF(inputs), err);
	if (r < 0 || (r = load_samples(cli, &samples, err)) < 0 ||
	    (r = build_profile(&profile, &input, &build, err)) < 0)
		return r;
	return save_profile(cli, &profile, &save, err);
}

static const struct command create_command = {
	.name = "create",
	.details =
		"Turns the samples of one binary, from --ranges or --perf, into counts by source\n"
		"line. Once the binary is indexed, its build id is enough.\n",
	.examples = "  symctl autofdo create --binary ./app --perf perf.data -o app.prof\n"
		    "  symctl autofdo create --binary 5f3a9c01 --ranges app.txt --format gcov -o "
		    "app.afdo\n",
	.shared_options = TAKES_SEARCH_PATHS | TAKES_ONE_BINARY | TAKES_RPC,
	.run = run_create,
};

static int run_show(struct cli *cli, struct symd_error *err)
{
	const char *top = NULL;
	const struct cli_option options[] = {
		{"top", "N", "print only the N hottest functions", .text = &top},
		{0},
	};
	cli_parse(cli, options);
	uint64_t limit = UINT64_MAX;
	if (top && !count_parse(top, strlen(top), &limit))
		cli_usage_error(cli, "--top takes a number, not '%s'", top);

	SCOPED(profile) profile = {0};
	struct symd_module *module = NULL;
	int r = load_profile(&profile, cli->args[0], err);
	if (r == 0 && binary_of(cli))
		r = cli_open_module(cli, binary_of(cli), SYMD_PART_LINES, &module, err);
	return r < 0 ? r : profile_show(&profile, module, limit, &cli->console, err);
}

static const struct command show_command = {
	.name = "show",
	.operands = "PROFILE",
	.details =
		"Prints a profile of either format, hottest first: each function, then its lines\n"
		"by count and its inlined calls by total. +2.1 is two lines after the\n"
		"declaration, with discriminator 1. --binary adds addresses, files and lines.\n",
	.examples = "  symctl autofdo show --binary ./app --top 10 app.prof\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_ONE_BINARY | TAKES_RPC,
	.run = run_show,
};

/* `list` may be NULL. Exits unless it has a weight for each operand. */
static void parse_weights(struct cli *cli, const char *list, uint64_t *weights)
{
	const char *text = list;
	for (size_t i = 0; i < cli->arg_count; i++) {
		weights[i] = 1;
		if (!list)
			continue;
		text += strspn(text, " ");
		size_t length = strcspn(text, ",");
		bool is_last = i + 1 == cli->arg_count;
		if (!count_parse(text, length, &weights[i]) || !weights[i] ||
		    is_last != !text[length])
			cli_usage_error(cli,
					"--weights takes a whole number above 0 for each of the "
					"%zu profiles, not '%s'",
					cli->arg_count, list);
		text += length + !is_last;
	}
}

static int run_merge(struct cli *cli, struct symd_error *err)
{
	struct save_flags save = {0};
	const char *weight_list = NULL;
	const struct cli_option options[] = {
		SAVE_OPTIONS(save),
		{"weights", "N,N...", "multiply each profile's counts", .letter = 'w',
		 .text = &weight_list},
		{0},
	};
	cli_parse(cli, options);

	AUTO_FREE uint64_t *weights = calloc(cli->arg_count, sizeof(*weights));
	if (!weights)
		return fail_memory(err, "merging profiles");
	parse_weights(cli, weight_list, weights);

	/* A profile may be the output, which then holds its counts and the others'. */
	int r = refuse_overwrite(cli, save.path, NULL, 0, err);
	if (r < 0)
		return r;

	SCOPED(profile) sum = {0};
	for (size_t i = 0; i < cli->arg_count; i++) {
		SCOPED(profile) profile = {0};
		if ((r = load_profile(&profile, cli->args[i], err)) < 0)
			return r;
		profile_merge(&sum, &sum.root, &profile.root,
			      &(struct merging){.from = &profile, .weight = weights[i]});
		if ((r = profile_check(&sum, err)) < 0)
			return r;
	}
	return save_profile(cli, &sum, &save, err);
}

static const struct command merge_command = {
	.name = "merge",
	.operands = "PROFILE...",
	.details = "Adds up profiles of either format. With one profile, it converts it.\n",
	.examples = "  symctl autofdo merge --weights 3,1 today.prof yesterday.prof -o app.prof\n"
		    "  symctl autofdo merge --format gcov app.prof -o app.afdo\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.run = run_merge,
};

static int load_counted(struct profile *profile, const char *path, struct symd_error *err)
{
	int r = load_profile(profile, path, err);
	if (r == 0 && profile_total(profile) == 0)
		return fail(err, ENODATA, "%s has no counts", path);
	return r;
}

static int run_diff(struct cli *cli, struct symd_error *err)
{
	const char *cutoff = "2";
	bool json = false;
	const struct cli_option options[] = {
		{"cutoff", "PERCENT", "list functions that reach this much of the hottest (2)",
		 .text = &cutoff},
		{"json", NULL, "print one object of JSON", .flag = &json},
		{0},
	};
	cli_parse(cli, options);
	double share = parse_percent(cli, "--cutoff", cutoff);

	SCOPED(profile) first = {0};
	SCOPED(profile) second = {0};
	int r = load_counted(&first, cli->args[0], err);
	if (r < 0 || (r = load_counted(&second, cli->args[1], err)) < 0)
		return r;
	return profile_diff(&first, &second, share, json, &cli->console.out, err);
}

static const struct command diff_command = {
	.name = "diff",
	.operands = "FIRST SECOND",
	.details = "Prints the overlap of two profiles, which is the sum over functions of the\n"
		   "smaller of their two shares, and the shares of those that are hot in either.\n",
	.examples = "  symctl autofdo diff benchmark.prof production.prof\n",
	.min_operands = 2,
	.max_operands = 2,
	.run = run_diff,
};

static int run_working_set(struct cli *cli, struct symd_error *err)
{
	SCOPED(input) input = {0};
	struct sample_flags samples = {.input = &input};
	bool json = false;
	const struct cli_option options[] = {
		SAMPLE_OPTIONS(samples),
		{"json", NULL, "print one line of JSON for each step", .flag = &json},
		{0},
	};
	cli_parse(cli, options);

	int r = load_samples(cli, &samples, err);
	return r < 0 ? r : working_set_write(&input, json, &cli->console.out, err);
}

static const struct command working_set_command = {
	.name = "working-set",
	.details = "For 128 equal steps of the total count, prints how many bytes of the hottest\n"
		   "code reach it, and the smallest count among them. Its inputs are `create`'s.\n",
	.examples = "  symctl autofdo working-set --binary ./app --perf perf.data\n",
	.shared_options = TAKES_SEARCH_PATHS | TAKES_ONE_BINARY | TAKES_RPC,
	.run = run_working_set,
};

static const struct command *const commands[] = {
	&create_command, &show_command, &merge_command, &diff_command, &working_set_command,
};

static int run_as(struct cli *cli, const struct command *command, struct symd_error *err)
{
	size_t length = strlen(cli->console.name);
	snprintf(cli->console.name + length, sizeof(cli->console.name) - length, " %s",
		 command->name);
	cli->command = command;
	cli->args++;
	cli->arg_count--;
	return command->run(cli, err);
}

static int run(struct cli *cli, struct symd_error *err)
{
	const char *name = cli->arg_count > 1 ? cli->args[1] : "-";
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(name, commands[i]->name) == 0)
			return run_as(cli, commands[i], err);
	if (name[0] == '-')
		cli_parse(cli, NULL);
	cli_usage_error(cli, "there is no command '%s'", name);
}

const struct command autofdo_command = {
	.name = "autofdo",
	.operands = "COMMAND [ARGS]",
	.summary = "samples to a profile that clang and gcc optimize with",
	.details =
		"Makes and examines profiles for feedback-directed optimization. Each command has\n"
		"its own --help.\n\n"
		"  create       samples to a profile\n"
		"  show         a profile, hottest first\n"
		"  merge        the sum of profiles, with weights\n"
		"  diff         how far two profiles agree\n"
		"  working-set  how much code it takes to reach each share of the counts\n",
	.examples = "  perf record -b ./app\n"
		    "  symctl autofdo create --binary ./app --perf perf.data -o app.prof\n"
		    "  clang -O2 -g -fprofile-sample-use=app.prof app.c -o app\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.run = run,
};
