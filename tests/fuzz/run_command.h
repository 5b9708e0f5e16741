/* For targets that give their input to a whole command. */
#pragma once

#include "cli/commands.h"

/* Runs `symctl COMMAND ARGS` in this process, with `input` as its standard input and no output. The
 * daemon is that of $SYMD_SOCKET, which must be set. `args` start with the command's name, and end
 * with NULL. FUZZ_ROOT suits as a --sysroot: it holds the tiny module as /module.so. */
void run_command(const struct command *command, const char *const *args, struct bytes input);
