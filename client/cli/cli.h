/* What the commands share: their description, a client, and the console. */
#pragma once

#include <symd.h>

#include "base/array.h"
#include "render/console.h"

#define EXIT_USAGE 2
#define ANY_NUMBER SIZE_MAX

DEFINE_OWNED(symd_jit, symd_jit_free);
DEFINE_OWNED(symd_result, symd_result_free);

struct cli;

/* The options that several commands take. They end up in `struct cli`. */
enum shared_option {
	TAKES_SEARCH_PATHS = 1 << 0, /* --debug-dir, --sysroot */
	TAKES_RPC = 1 << 1,
	TAKES_TIMEOUT = 1 << 2,
	TAKES_BINARIES = 1 << 3,
	TAKES_SERVER = 1 << 4,     /* which TAKES_RPC includes */
	TAKES_ONE_BINARY = 1 << 5, /* --binary names the subject, and may be a build id */
};

struct command {
	const char *name;
	const char *operands; /* such as "MODULE [ADDR...]" */
	const char *summary;  /* half a line */
	const char *details;  /* the paragraphs of --help, before the options */
	const char *examples; /* its last lines */
	size_t min_operands;
	size_t max_operands;
	uint32_t shared_options;
	bool single_dash; /* long options may start with one dash */
	/* Starts with cli_parse(). A failure is printed, and the exit status is then 1. */
	int (*run)(struct cli *cli, struct symd_error *err);
};

struct cli {
	const struct command *command;
	struct console console;
	/* The command's name and arguments; after cli_parse(), its operands. */
	char **args;
	size_t arg_count;

	struct symd_options options;
	ARRAY(const char *) debug_dirs;
	ARRAY(const char *) binaries;
	ARRAY(const char *) source_maps;
	/* These two are set by cli_connect(). */
	struct symd *symd;
	struct symd_result *result;
	struct symd_locator *locator; /* set by cli_open_locator() */
};

/* Runs `command` and returns the exit status. `program` is NULL if the command is one itself. */
int cli_main(const char *program, const struct command *command, int argc, char **argv);

/* Opens the client, unless it is open. */
int cli_connect(struct cli *cli, struct symd_error *err);

/* Connects and makes a locator that warns of each file that it cannot find, unless there is one. */
int cli_open_locator(struct cli *cli, struct symd_error *err);

/* Asks that locator for a file. `flags` are enum symd_locate_flag. */
int cli_locate(struct cli *cli, const char *path, struct bytes build_id, uint32_t flags,
	       const struct symd_binary **ret, struct symd_error *err);

/* Connects and opens `name`: a path or, if no such file exists, a build id or debug id. The module
 * lasts as long as the client. `parts` (enum symd_part) are those that the command is going to
 * need. */
int cli_open_module(struct cli *cli, const char *name, uint32_t parts, struct symd_module **ret,
		    struct symd_error *err);

static inline struct bytes build_id_of(const struct symd_module *module)
{
	struct bytes id;
	id.data = symd_module_build_id(module, &id.size);
	return id;
}

/* Opens `path` for reading, or gives a copy of standard input for "-". Returns the descriptor. */
int cli_open_input(const char *path, struct symd_error *err);
/* What to call it in messages. */
static inline const char *cli_input_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

/* Whether there is no operand from `first` on, or just "-". */
static inline bool cli_reads_input(const struct cli *cli, size_t first)
{
	return cli->arg_count == first ||
	       (cli->arg_count == first + 1 && strcmp(cli->args[first], "-") == 0);
}

/* Appends its answer to the console's output. */
typedef int query_handler(void *context, const char *query, struct symd_error *err);

/* Answers each operand or, if cli_reads_input(), each line of standard input. Nothing stays
 * unwritten while it waits for more, since the caller may wait for each answer. */
int answer_queries(struct cli *cli, query_handler *answer, void *context, struct symd_error *err);
