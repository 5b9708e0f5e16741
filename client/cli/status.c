#include <inttypes.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/print.h"
#include "render/json.h"

static void print_amount(struct buffer *out, const struct symd_counter *counter, uint64_t amount)
{
	if (strstr(counter->name, "_bytes"))
		print_size(out, amount);
	else
		text_append_decimal(out, amount);
}

static void print_status(struct buffer *out, const struct symd_daemon_info *info)
{
	uint64_t seconds = info->uptime_ms / 1000;
	buffer_printf(out, "symd %s, pid %u, up %" PRIu64 ":%02u:%02u\nsocket  ", info->release,
		      info->pid, seconds / 3600, (unsigned)(seconds / 60 % 60),
		      (unsigned)(seconds % 60));
	text_append_escaped(out, info->socket_path);
	buffer_append_text(out, "\ncache   ");
	text_append_escaped(out, info->cache_dir);
	buffer_append_text(out, "\n\n");

	for (size_t i = 0; i < info->counter_count; i++) {
		const struct symd_counter *counter = &info->counters[i];
		buffer_printf(out, "%-32s ", counter->name);
		print_amount(out, counter, counter->value);
		if (counter->limit) {
			buffer_append_text(out, " of ");
			print_amount(out, counter, counter->limit);
		}
		buffer_append_char(out, '\n');
	}
}

static void print_status_json(struct buffer *out, const struct symd_daemon_info *info)
{
	json_open(out, NULL, '{');
	json_number(out, "pid", info->pid);
	json_string(out, "release", info->release);
	json_number(out, "uptime_ms", info->uptime_ms);
	json_string(out, "socket", info->socket_path);
	json_string(out, "cache_dir", info->cache_dir);
	json_open(out, "counters", '{');
	for (size_t i = 0; i < info->counter_count; i++)
		json_number(out, info->counters[i].name, info->counters[i].value);
	json_close(out, "}");
	json_open(out, "limits", '{');
	for (size_t i = 0; i < info->counter_count; i++)
		json_known_number(out, info->counters[i].name, info->counters[i].limit);
	json_close(out, "}}\n");
}

static int run(struct cli *cli, struct error *err)
{
	bool json = false;
	const struct cli_option options[] = {
		{"json", NULL, "print one JSON object", .flag = &json},
		{0},
	};
	cli_parse(cli, options);

	const struct symd_daemon_info *info;
	cli->options.flags |= SYMD_NO_START;
	int r = cli_connect(cli, err);
	if (r < 0 || (r = symd_daemon_describe(cli->symd, cli->result, &info, api_error(err))) < 0)
		return r;
	(json ? print_status_json : print_status)(&cli->out, info);
	return 0;
}

const struct command status_command = {
	.name = "status",
	.summary = "the daemon's counters and budgets",
	.details = "Shows the running daemon's socket, cache and counters. It starts no daemon, "
		   "and fails\n"
		   "if none is running.\n",
	.examples = "  symctl status\n"
		    "  symctl status --json | jq .counters\n",
	.run = run,
};
