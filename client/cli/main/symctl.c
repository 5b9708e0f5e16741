#include <stdio.h>

#include "cli/commands.h"

/* In the order of --help. */
static const struct command *const commands[] = {
	// clang-format off
	&lookup_command,
	&find_command,
	&stack_sizes_command,
	&rules_command,
	&core_command,
	&stack_command,
	&info_command,
	&kernel_command,
	&perf_command,
	&pprof_command,
	&filter_command,
	&autofdo_command,
	&publish_command,
	&status_command,
	&cache_command,
	&stop_command,
	// clang-format on
};

static void print_overview(FILE *to)
{
	fputs("usage: symctl [--server URL] COMMAND [OPTIONS] [ARGS]\n\n"
	      "Turns addresses into source frames through the symd daemon, which starts on "
	      "demand.\n\n"
	      "Commands:\n",
	      to);
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		fprintf(to, "  %-13s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nSYMD_SOCKET and SYMD_CACHE_DIR override the daemon's socket and cache "
	      "directory.\n"
	      "--server or SYMD_SERVER asks replicas over HTTP instead, with the token in "
	      "SYMD_TOKEN.\n\n"
	      "Examples:\n"
	      "  symctl lookup ./app 0x124a\n"
	      "  symctl lookup --help\n",
	      to);
}

static const struct command *find_by_name(struct cli *cli, const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
	cli_usage_error(cli, "there is no command '%s'", name);
}

/* `symctl --server URL COMMAND` means `symctl COMMAND --server URL`. */
static void move_command_first(struct cli *cli, int argc, char **argv)
{
	if (argc < 2 || strncmp(argv[1], "--server", strlen("--server")) != 0)
		return;
	int position = strchr(argv[1], '=') ? 2 : 3;
	if (position >= argc)
		cli_usage_error(cli, "expected --server URL COMMAND");
	char *command = argv[position];
	memmove(argv + 2, argv + 1, (size_t)(position - 1) * sizeof(*argv));
	argv[1] = command;
}

int main(int argc, char **argv)
{
	struct cli *cli = &(struct cli){.console.name = "symctl"};
	move_command_first(cli, argc, argv);
	if (argc < 2) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		printf("symctl %s\n", symd_version());
		cli_exit_printed(cli);
	}
	if (strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0 &&
	    strcmp(argv[1], "help") != 0)
		return cli_main("symctl", find_by_name(cli, argv[1]), argc - 1, argv + 1);

	if (argc > 2)
		return cli_main("symctl", find_by_name(cli, argv[2]), 2,
				(char *[]){argv[2], (char[]){"--help"}, NULL});
	print_overview(stdout);
	cli_exit_printed(cli);
}
