/* The subcommands of symctl. main/symctl.c lists them for dispatch. */
#pragma once

#include "cli/options.h"

extern const struct command autofdo_command;
extern const struct command cache_command;
extern const struct command core_command;
extern const struct command filter_command;
extern const struct command find_command;
extern const struct command info_command;
extern const struct command kernel_command;
extern const struct command lookup_command;
extern const struct command perf_command;
extern const struct command pprof_command;
extern const struct command publish_command;
extern const struct command rules_command;
extern const struct command stack_command;
extern const struct command stack_sizes_command;
extern const struct command status_command;
extern const struct command stop_command;

/* `symctl filter` after its options, which llvm-symbolizer --filter-markup is too. */
int cli_filter(struct cli *cli, uint32_t symbolize_flags, struct symd_error *err);
