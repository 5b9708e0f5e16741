#include "cli/commands.h"
#include "cli/private_daemon.h"
#include "render/json.h"
#include "render/print.h"

struct publishing {
	struct cli *cli;
	bool json;
	uint32_t flags;
	struct symd_module **modules; /* one for each file; NULL once it is done with */
	size_t failure_count;
};

static void print_publication(struct publishing *p, size_t file,
			      const struct symd_publication *publication)
{
	struct buffer *out = &p->cli->console.out;
	if (p->json) {
		json_open(out, NULL, '{');
		json_hex(out, "build_id", build_id_of(p->modules[file]));
		json_string(out, "file", p->cli->args[file]);
		json_string(out, "location", publication->location);
		json_number(out, "size", publication->size);
		json_close(out, "}\n");
		return;
	}
	SCOPED(buffer) size = {0};
	print_size(&size, publication->size);
	text_append_hex(out, build_id_of(p->modules[file]));
	print_line(out, "  %s  %s in %s", p->cli->args[file], buffer_text(&size),
		   publication->location);
}

static void note_failure(struct publishing *p, const struct symd_error *err)
{
	console_warn(&p->cli->console, "%s%s", err->message,
		     err->code == ENODATA ? "; name that file too, or give --incomplete" : "");
	p->failure_count++;
}

/* The daemon lets go of idle files, so all those of the module are offered again first. */
static int publish_module(struct publishing *p, size_t first, struct symd_error *err)
{
	struct cli *cli = p->cli;
	int r = 0;
	for (size_t i = first + 1; i < cli->arg_count; i++) {
		if (!p->modules[i] ||
		    !bytes_equal(build_id_of(p->modules[i]), build_id_of(p->modules[first])))
			continue;
		const struct symd_module_info *info;
		if (r == 0)
			r = symd_module_describe(p->modules[i], 0, cli->result, &info, err);
		symd_module_close(MOVE(p->modules[i]));
	}

	const struct symd_publication *publication;
	if (r == 0)
		r = symd_module_publish(p->modules[first], p->flags, cli->result, &publication,
					err);
	if (r == 0)
		print_publication(p, first, publication);
	symd_module_close(MOVE(p->modules[first]));
	return r;
}

static int publish_files(struct publishing *p, struct symd_error *err)
{
	struct cli *cli = p->cli;
	AUTO_FREE struct symd_module **modules = calloc(cli->arg_count, sizeof(void *));
	p->modules = modules;
	if (!modules)
		return fail_memory(err, "publishing");
	for (size_t i = 0; i < cli->arg_count; i++)
		if (cli_open_module(cli, cli->args[i], 0, &modules[i], err) < 0)
			note_failure(p, err);

	int r = 0;
	for (size_t i = 0; r == 0 && i < cli->arg_count; i++) {
		if (modules[i] && publish_module(p, i, err) < 0)
			note_failure(p, err);
		r = console_flush(&cli->console, err);
	}
	if (r == 0 && p->failure_count)
		return fail(err, EIO, "%zu not published: keep the debug files", p->failure_count);
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct publishing publishing = {.cli = cli};
	const char *bucket = NULL, *state_dir = NULL;
	const struct cli_option options[] = {
		{"bucket", "URL", "store in this bucket, with the AWS_* variables' credentials",
		 .text = &bucket},
		{"state-dir", "DIR", "store in this state directory", .text = &state_dir},
		{"local", NULL, "store in the daemon's state directory even if it has a bucket",
		 .bits = &publishing.flags, .bit = SYMD_PUBLISH_LOCAL},
		{"incomplete", NULL, "store a module even if one of its files is missing",
		 .bits = &publishing.flags, .bit = SYMD_PUBLISH_INCOMPLETE},
		{"json", NULL, "print one line of JSON for each module", .flag = &publishing.json},
		{0},
	};
	cli_parse(cli, options);
	if (!!bucket + !!state_dir + !!(publishing.flags & SYMD_PUBLISH_LOCAL) > 1)
		cli_usage_error(cli, "--bucket, --state-dir and --local exclude each other");
	const char *option = bucket ? "--bucket" : "--state-dir";
	const char *place = bucket ? bucket : state_dir;
	if (place && !*place)
		cli_usage_error(cli, "%s is empty", option);
	cli->options.flags |= SYMD_NO_MAP;
	cli->options.server_url = "";

	SCOPED(private_daemon) daemon = {0};
	int r = place ? private_daemon_start(&daemon, cli, option, place, err)
		      : cli_connect(cli, err);
	return r < 0 ? r : publish_files(&publishing, err);
}

const struct command publish_command = {
	.name = "publish",
	.operands = "FILE...",
	.summary = "store whole indexes for good, so that debug files can go",
	.details = "Indexes each binary and stores all its parts for every user: in the daemon's "
		   "bucket, or\n"
		   "else in its state directory. Name a separate debug file too, in any order. "
		   "With --bucket\n"
		   "or --state-dir it needs no daemon. It is safe to repeat, and to run twice at "
		   "once. If it\n"
		   "exits with 0, the files are no longer needed.\n",
	.examples =
		"  symctl publish ./app ./app.debug\n"
		"  symctl publish --bucket https://s3.eu-west-1.amazonaws.com/symbols out/bin/*\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS,
	.run = run,
};
