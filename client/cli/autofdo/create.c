#include "autofdo/builder.h"
#include "cli/autofdo/commands.h"
#include "cli/autofdo/files.h"

static int run(struct cli *cli, struct symd_error *err)
{
	struct input_options source = {0};
	struct output_options output = {0};
	struct build_options build = {0};
	const struct cli_option options[] = {
		INPUT_OPTIONS(source),
		OUTPUT_OPTIONS(output),
		{"sum", NULL, "give a line the sum of its samples, not the highest",
		 .flag = &build.sums},
		{"no-aliases", NULL, "list a function under one name only",
		 .flag = &build.no_aliases},
		{0},
	};
	cli_parse(cli, options);

	SCOPED(input) input = {0};
	SCOPED(profile) profile = {0};
	int r = input_load(&input, cli, &source, err);
	if (r < 0 || (r = build_profile(&profile, &input, &build, err)) < 0)
		return r;
	return profile_save(cli, &profile, &output, err);
}

const struct command autofdo_create_command = {
	.name = "create",
	.details =
		"Turns the samples of one binary, from --ranges or --perf, into counts by source\n"
		"line. Once the binary is indexed, its build id is enough.\n",
	.examples = "  symctl autofdo create --binary ./app --perf perf.data -o app.prof\n"
		    "  symctl autofdo create --binary 5f3a9c01 --ranges app.txt --format gcov -o "
		    "app.afdo\n",
	.shared_options = TAKES_SEARCH_PATHS | TAKES_RPC,
	.run = run,
};
