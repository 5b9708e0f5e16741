/* Command lines. One table of options gives both the parser and --help. */
#pragma once

#include "cli/cli.h"

/* Set at most one of `flag`, `text`, `choice` and `take`; with none, the option has no effect. */
struct cli_option {
	const char *name;  /* without dashes */
	const char *value; /* such as "FILE"; NULL if it takes none */
	const char *help;  /* NULL leaves it out of --help */
	char letter;
	bool optional; /* the value comes after "=", or not at all */
	bool inverted; /* `flag` gets the opposite */

	bool *flag; /* set, or given the optional value "true" or "false" */
	const char **text;
	int *choice; /* gets the position of the value among those in `value`: "one|two|three" */
	void (*take)(struct cli *cli, const char *value);
};

/* Applies `options`, which may be NULL and otherwise end with a zero entry, and the command's
 * shared ones. Leaves the operands in `cli->args`. Exits after --help, and on a wrong call. */
void cli_parse(struct cli *cli, const struct cli_option *options);

/* Says what is wrong with the call, and exits. */
PRINTF(2) _Noreturn void cli_usage_error(struct cli *cli, const char *format, ...);

/* For `take`: adds a directory in which to look for debug files. */
void cli_take_debug_dir(struct cli *cli, const char *value);
/* For `take`: prints the name and release, and exits. */
void cli_take_version(struct cli *cli, const char *value);

/* Ends a program that has printed its help or version: with status 0, if that could be written. */
_Noreturn void cli_exit_printed(struct cli *cli);
