#include "cli/autofdo/commands.h"
#include "cli/autofdo/files.h"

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

static int add_file(struct profile *sum, const char *path, uint64_t weight, struct symd_error *err)
{
	SCOPED(profile) profile = {0};
	int r = profile_load(&profile, path, err);
	if (r < 0)
		return r;
	profile_merge(sum, &sum->root, &profile.root, &(struct merging){&profile, weight, NULL});
	return profile_check(sum, err);
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct output_options output = {0};
	const char *weight_list = NULL;
	const struct cli_option options[] = {
		OUTPUT_OPTIONS(output),
		{"weights", "N,N...", "multiply each profile's counts", .letter = 'w',
		 .text = &weight_list},
		{0},
	};
	cli_parse(cli, options);

	AUTO_FREE uint64_t *weights = calloc(cli->arg_count, sizeof(*weights));
	if (!weights)
		return fail_memory(err, "merging profiles");
	parse_weights(cli, weight_list, weights);

	SCOPED(profile) sum = {0};
	for (size_t i = 0; i < cli->arg_count; i++) {
		int r = add_file(&sum, cli->args[i], weights[i], err);
		if (r < 0)
			return r;
	}
	return profile_save(cli, &sum, &output, err);
}

const struct command autofdo_merge_command = {
	.name = "merge",
	.operands = "PROFILE...",
	.details = "Adds up profiles of either format. With one profile, it converts it.\n",
	.examples = "  symctl autofdo merge --weights 3,1 today.prof yesterday.prof -o app.prof\n"
		    "  symctl autofdo merge --format gcov app.prof -o app.afdo\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.run = run,
};
