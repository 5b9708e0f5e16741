/* The subcommands of `symctl autofdo`, each in the file of its name. */
#pragma once

#include "cli/cli.h"

extern const struct command autofdo_create_command;
extern const struct command autofdo_diff_command;
extern const struct command autofdo_merge_command;
extern const struct command autofdo_show_command;
extern const struct command autofdo_working_set_command;
