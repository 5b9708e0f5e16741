#include "cli/commands.h"
#include "cli/options.h"

int evict_modules(struct cli *cli, char **names, size_t count, bool shared, struct error *err)
{
	cli->options.flags |= SYMD_NO_SIDE_FILES;
	for (size_t i = 0; i < count; i++) {
		struct symd_module *module;
		int r = cli_open_module(cli, names[i], 0, &module, err);
		if (r < 0 || (r = symd_module_evict(module, shared ? SYMD_EVICT_SHARED : 0,
						    api_error(err))) < 0)
			return r;
	}
	return 0;
}

static int run(struct cli *cli, struct error *err)
{
	bool shared = false;
	const struct cli_option options[] = {
		{"shared", NULL, "also the parts that all users share; for administrators",
		 .flag = &shared},
		{0},
	};
	cli_parse(cli, options);
	return evict_modules(cli, cli->args, cli->arg_count, shared, err);
}

const struct command evict_command = {
	.name = "evict",
	.operands = "MODULE...",
	.summary = "delete a module's index from the cache",
	.details = "Has the daemon forget each MODULE, a path or a build id, and delete the\n"
		   "parts that came of your files. Programs that have them mapped are not\n"
		   "disturbed.\n",
	.examples = "  symctl evict ./app\n"
		    "  symctl evict 93ac61ec5a8eb1396f9fbd350e3169a558528a40\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.run = run,
};
