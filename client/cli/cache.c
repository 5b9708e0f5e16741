#include <time.h>

#include "cli/commands.h"
#include "render/json.h"
#include "render/print.h"

static void print_module(struct buffer *out, const struct symd_cached_module *module)
{
	char used[32] = "";
	struct tm local;
	if (localtime_r(&(time_t){(time_t)(module->used_unix_ms / 1000)}, &local))
		strftime(used, sizeof(used), "%F %R", &local);
	SCOPED(buffer) size = {0};
	print_size(&size, module->size);

	text_append_hex(out, bytes_of(module->build_id, module->build_id_size));
	buffer_printf(out, "  %10s  %s  ", buffer_text(&size), used);
	buffer_printf(out, module->shared ? "shared" : "user %u", module->uid);
	print_list(out, "  ", ",", module->parts);
	print_list(out, "  damaged, and set aside: ", ",", module->damaged);
	buffer_append_char(out, '\n');
}

static void print_module_json(struct buffer *out, const struct symd_cached_module *module)
{
	json_open(out, NULL, '{');
	json_hex(out, "build_id", bytes_of(module->build_id, module->build_id_size));
	json_bool(out, "shared", module->shared);
	if (!module->shared)
		json_number(out, "uid", module->uid);
	json_number(out, "size", module->size);
	json_number(out, "used_unix_ms", module->used_unix_ms);
	print_list_json(out, "parts", module->parts);
	print_list_json(out, "damaged", module->damaged);
	json_close(out, "}\n");
}

static int list(struct cli *cli, bool verify, bool json, struct symd_error *err)
{
	const struct symd_cached_module *modules;
	size_t count = 0, damaged_count = 0;
	int r = symd_daemon_list_cache(cli->symd, verify ? SYMD_CACHE_VERIFY : 0, cli->result,
				       &modules, &count, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		damaged_count += modules[i].damaged[0] != NULL;
		if (json || !verify || modules[i].damaged[0])
			(json ? print_module_json : print_module)(&cli->console.out, &modules[i]);
		r = console_drain(&cli->console, err);
	}
	if (r == 0 && verify && !json)
		buffer_printf(&cli->console.out, "%zu of %zu modules had damaged parts\n",
			      damaged_count, count);
	return r;
}

static int evict_named(struct cli *cli, uint32_t flags, struct symd_error *err)
{
	int r = 0;
	for (size_t i = 1; r == 0 && i < cli->arg_count; i++) {
		struct symd_module *module;
		r = cli_open_module(cli, cli->args[i], 0, &module, err);
		if (r == 0)
			r = symd_module_evict(module, flags, err);
	}
	return r;
}

static int evict_all(struct cli *cli, uint32_t flags, struct symd_error *err)
{
	const struct symd_cached_module *listed;
	size_t count = 0;
	int r = symd_daemon_list_cache(cli->symd, 0, cli->result, &listed, &count, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		struct symd_module *module;
		r = symd_module_open_build_id(cli->symd, listed[i].build_id,
					      listed[i].build_id_size, &module, err);
		if (r == 0)
			r = symd_module_evict(module, flags, err);
	}
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool json = false, all = false;
	uint32_t evict_flags = 0;
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each module", .flag = &json},
		{"all", NULL, "evict every module", .flag = &all},
		{"shared", NULL, "evict also the parts that all users share; for administrators",
		 .bits = &evict_flags, .bit = SYMD_EVICT_SHARED},
		{0},
	};
	cli_parse(cli, options);

	const char *action = cli->arg_count ? cli->args[0] : "list";
	bool evict = strcmp(action, "evict") == 0;
	bool verify = strcmp(action, "verify") == 0;
	if (evict && all == (cli->arg_count > 1))
		cli_usage_error(cli, "evict takes either modules or --all");
	if (!evict && (cli->arg_count > 1 || (!verify && strcmp(action, "list") != 0)))
		cli_usage_error(cli, "expected %s", cli->command->operands);
	if (!evict && (all || evict_flags))
		cli_usage_error(cli, "--all and --shared go with evict");

	cli->options.flags |= SYMD_NO_SIDE_FILES;
	int r = cli_connect(cli, err);
	if (r < 0)
		return r;
	return evict ? (all ? evict_all : evict_named)(cli, evict_flags, err)
		     : list(cli, verify, json, err);
}

const struct command cache_command = {
	.name = "cache",
	.operands = "[list | verify | evict MODULE...]",
	.summary = "list, verify or evict the modules on disk",
	.details = "Lists your modules in the cache and the shared ones, most recently used\n"
		   "first; root and the daemon's user see all. `verify` reads every part, and\n"
		   "sets a damaged one aside, to be built again when it is next needed. `evict`\n"
		   "deletes the parts that came of your files for each MODULE, a path or a build\n"
		   "id. Programs that have them mapped are not disturbed.\n",
	.examples = "  symctl cache\n"
		    "  symctl cache verify\n"
		    "  symctl cache evict ./app\n"
		    "  symctl cache evict --all\n",
	.max_operands = ANY_NUMBER,
	.run = run,
};
