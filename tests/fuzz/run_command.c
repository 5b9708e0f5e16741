#include "run_command.h"

#include <fcntl.h>

#include "fuzz.h"

#define MAX_ARGS 16

void run_command(const struct command *command, const char *const *args, struct bytes input)
{
	assert(getenv("SYMD_SOCKET"));
	AUTO_CLOSE int in = file_holding(input);
	AUTO_CLOSE int out = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (dup2(in, STDIN_FILENO) < 0 || dup2(out, STDOUT_FILENO) < 0)
		abort();

	/* Parsing reorders the arguments. */
	char *argv[MAX_ARGS] = {0};
	int argc = 0;
	for (; args[argc]; argc++)
		argv[argc] = (char *)args[argc];
	optind = 0;
	cli_main("symctl", command, argc, argv);
}
