#include <stdio.h>

#include "cli/autofdo/commands.h"
#include "cli/commands.h"
#include "cli/options.h"

static const struct command *const commands[] = {
	&autofdo_create_command, &autofdo_show_command,        &autofdo_merge_command,
	&autofdo_diff_command,   &autofdo_working_set_command,
};

static int run_as(struct cli *cli, const struct command *command, struct symd_error *err)
{
	size_t length = strlen(cli->name);
	snprintf(cli->name + length, sizeof(cli->name) - length, " %s", command->name);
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
