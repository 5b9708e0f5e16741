/* Command lines. One table of options gives both the parser and --help. */
#pragma once

#include "cli/cli.h"

/* Set at most one of `flag`, `bits`, `text`, `choice` and `take`; with none, the option has no
 * effect. */
struct cli_option {
	const char *name;  /* without dashes */
	const char *value; /* such as "FILE"; NULL if it takes none */
	const char *help;  /* NULL leaves it out of --help */
	char letter;
	bool optional; /* the value comes after "=", or not at all */
	bool inverted; /* `flag` or `bits` gets the opposite */

	bool *flag;     /* set, or given the optional value "true" or "false" */
	uint32_t *bits; /* gets `bit` */
	uint32_t bit;
	const char **text;
	int *choice; /* gets the position of the value among those in `value`: "one|two|three" */
	void (*take)(struct cli *cli, const char *value);
};

/* Options that several commands list among their own. Each changes one bit of `flags`. */
// clang-format off
#define OPTION_NO_DEMANGLE(flags) {"no-demangle", NULL, \
	"leave names as they are linked", .bits = &(flags), .bit = SYMD_DEMANGLE, \
	.inverted = true}
#define OPTION_SHORT(flags) {"short", NULL, \
	"give names without parameters and template arguments", .bits = &(flags), \
	.bit = SYMD_SHORT_NAMES}
#define OPTION_NO_LINES(name, flags) {name, NULL, \
	"give symbols only, without reading DWARF", .bits = &(flags), .bit = SYMD_NO_LINES}
#define OPTION_OFFSET(flags) {"offset", NULL, \
	"addresses are offsets into the file", .bits = &(flags), .bit = SYMD_FILE_OFFSET}
#define OPTION_RETURN_ADDRESSES(flags) {"return-addresses", NULL, \
	"addresses come from a stack: look up the calls", .bits = &(flags), \
	.bit = SYMD_RETURN_ADDRESS}
// clang-format on

/* Applies `options`, which may be NULL and otherwise end with a zero entry, and the command's
 * shared ones. Leaves the operands in `cli->args`. Exits after --help, and on a wrong call. */
void cli_parse(struct cli *cli, const struct cli_option *options);

/* Says what is wrong with the call, and exits. */
PRINTF(2) _Noreturn void cli_usage_error(struct cli *cli, const char *format, ...);

/* A number from 1 to `most`. Anything else is a wrong call, whose message names `what`. */
uint32_t cli_parse_number(struct cli *cli, const char *what, const char *text, uint32_t most);

/* For `take`: adds a directory in which to look for debug files. */
void cli_take_debug_dir(struct cli *cli, const char *value);
/* For `take`: prints the name and release, and exits. */
void cli_take_version(struct cli *cli, const char *value);

/* Ends a program that has printed its help or version: with status 0, if that could be written. */
_Noreturn void cli_exit_printed(struct cli *cli);
