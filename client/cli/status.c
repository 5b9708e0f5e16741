#include <inttypes.h>

#include "cli/commands.h"
#include "render/json.h"
#include "render/print.h"

static void print_amount(struct buffer *out, const struct symd_counter *counter, uint64_t amount)
{
	if (strstr(counter->name, "_bytes"))
		print_size(out, amount);
	else
		text_append_decimal(out, amount);
}

static uint64_t counter_value(const struct symd_daemon_info *info, const char *name)
{
	for (size_t i = 0; i < info->counter_count; i++)
		if (strcmp(info->counters[i].name, name) == 0)
			return info->counters[i].value;
	return 0;
}

static void print_hit_rate(struct buffer *out, const struct symd_daemon_info *info)
{
	double hits = (double)counter_value(info, "module_hits_total");
	double misses = (double)counter_value(info, "module_misses_total");
	if (hits + misses > 0)
		buffer_printf(out, "%-32s %.1f%%\n", "module hit rate",
			      100 * hits / (hits + misses));
}

static void print_jobs(struct buffer *out, const char *heading, const struct symd_job *jobs,
		       size_t count)
{
	buffer_append_text(out, count ? heading : "");
	for (size_t i = 0; i < count; i++) {
		const struct symd_job *job = &jobs[i];
		buffer_printf(out, "  %6" PRIu64 " s  user %u  ", job->age_ms / 1000, job->uid);
		if (job->reason)
			print_line(out, "%s: %s", job->subject, job->reason);
		else
			print_line(out, "%s: %u%%", job->subject, job->percent_done);
	}
}

static void print_jobs_json(struct buffer *out, const char *key, const struct symd_job *jobs,
			    size_t count)
{
	json_open(out, key, '[');
	for (size_t i = 0; i < count; i++) {
		const struct symd_job *job = &jobs[i];
		json_open(out, NULL, '{');
		json_string(out, "subject", job->subject);
		json_number(out, "uid", job->uid);
		json_number(out, "age_ms", job->age_ms);
		json_string(out, "reason", job->reason);
		if (!job->reason)
			json_number(out, "percent_done", job->percent_done);
		json_close(out, "}");
	}
	json_close(out, "]");
}

static void print_status(struct buffer *out, const struct symd_daemon_info *info)
{
	uint64_t seconds = info->uptime_ms / 1000;
	print_line(out, "symd %s, pid %u, up %" PRIu64 ":%02u:%02u", info->release, info->pid,
		   seconds / 3600, (unsigned)(seconds / 60 % 60), (unsigned)(seconds % 60));
	print_line(out, "socket  %s", info->socket_path);
	print_line(out, "cache   %s", info->cache_dir);
	buffer_append_char(out, '\n');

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
	print_hit_rate(out, info);
	print_jobs(out, "\nrunning:\n", info->jobs, info->job_count);
	print_jobs(out, "\nfailed lately:\n", info->failures, info->failure_count);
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
	json_close(out, "}");
	print_jobs_json(out, "jobs", info->jobs, info->job_count);
	print_jobs_json(out, "failures", info->failures, info->failure_count);
	json_close(out, "}\n");
}

static int run(struct cli *cli, struct symd_error *err)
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
	if (r < 0 || (r = symd_daemon_describe(cli->symd, cli->result, &info, err)) < 0)
		return r;
	(json ? print_status_json : print_status)(&cli->console.out, info);
	return 0;
}

const struct command status_command = {
	.name = "status",
	.summary = "the daemon's counters and budgets",
	.details = "Shows the running daemon's socket, cache and counters. It starts no daemon,\n"
		   "and fails if none is running.\n",
	.examples = "  symctl status\n"
		    "  symctl status --json | jq .counters\n",
	.shared_options = TAKES_SERVER,
	.run = run,
};
