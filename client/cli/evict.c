#include "cli/commands.h"
#include "cli/options.h"

static int run(struct cli *cli, struct error *err)
{
	cli_parse(cli, NULL);
	cli->options.flags |= SYMD_NO_SIDE_FILES;
	for (size_t i = 0; i < cli->arg_count; i++) {
		struct symd_module *module;
		int r = cli_open_module(cli, cli->args[i], 0, &module, err);
		if (r < 0 || (r = symd_module_evict(module, api_error(err))) < 0)
			return r;
	}
	return 0;
}

const struct command evict_command = {
	.name = "evict",
	.operands = "MODULE...",
	.summary = "delete a module's index from the cache",
	.details = "Has the daemon forget each MODULE, a path or a build id, and delete the parts "
		   "that\n"
		   "came of your files. Programs that have them mapped are not disturbed.\n",
	.examples = "  symctl evict ./app\n"
		    "  symctl evict 93ac61ec5a8eb1396f9fbd350e3169a558528a40\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.run = run,
};
