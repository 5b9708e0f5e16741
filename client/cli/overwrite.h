/* Keeps a command from writing over what it reads. */
#pragma once

#include "cli/cli.h"

/* Fails with EEXIST if `output`, which is standard output if NULL or "-", is one of the `count`
 * inputs, a --binary, or a file that the command might go on to find and read. An input may be
 * NULL, or "-" for standard input. */
int refuse_overwrite(const struct cli *cli, const char *output, const char *const *inputs,
		     size_t count, struct symd_error *err);
