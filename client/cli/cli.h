/* What the commands share: their description, a client, and standard output. */
#pragma once

#include <symd.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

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
	TAKES_SERVER = 1 << 4, /* which TAKES_RPC includes */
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
	char name[32]; /* such as "symctl lookup" */
	/* The command's name and arguments; after cli_parse(), its operands. */
	char **args;
	size_t arg_count;

	struct symd_options options;
	ARRAY(const char *) debug_dirs;
	ARRAY(const char *) binaries;
	/* These two are set by cli_connect(). */
	struct symd *symd;
	struct symd_result *result;

	/* What is appended here is written by cli_flush(), and when the command ends. */
	struct buffer out;
	int out_fd;
	const char *out_name;
	char *draft_target; /* the path that `out_fd` is to get, if it has none yet */
	bool progress_shown;
};

/* Runs `command` and returns the exit status. `program` is NULL if the command is one itself. */
int cli_main(const char *program, const struct command *command, int argc, char **argv);

/* Opens the client, unless it is open. */
int cli_connect(struct cli *cli, struct symd_error *err);

/* Connects and opens `name`: a path or, if no such file exists, a build id. The module lasts as
 * long as the client. `parts` (enum symd_part) are those that the command is going to need. */
int cli_open_module(struct cli *cli, const char *name, uint32_t parts, struct symd_module **ret,
		    struct symd_error *err);

/* Opens `path` for reading, or gives a copy of standard input for "-". Returns the descriptor. */
int cli_open_input(const char *path, struct symd_error *err);
/* What to call it in messages. */
static inline const char *cli_input_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

/* Sends the output to `path` from now on, unless that is NULL or "-". A regular file is replaced
 * only when the command has succeeded. */
int cli_redirect(struct cli *cli, const char *path, struct symd_error *err);

int cli_flush(struct cli *cli, struct symd_error *err);

/* Flushes once enough has gathered. */
static inline int cli_drain(struct cli *cli, struct symd_error *err)
{
	return cli->out.size < 64 * KIB ? 0 : cli_flush(cli, err);
}

/* A line on standard error, after the command's name and with control characters escaped. */
PRINTF(2) void cli_warn(struct cli *cli, const char *format, ...);

/* If standard error is a terminal, shows one line there until the next, or any other output. */
PRINTF(2) void cli_progress(struct cli *cli, const char *format, ...);
void cli_progress_end(struct cli *cli);
