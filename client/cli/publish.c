#include "publish/publish.h"

#include "cli/commands.h"
#include "publish/private_daemon.h"
#include "render/json.h"
#include "render/print.h"

struct publish_request {
	struct cli *cli;
	struct publish_options options;
	bool json;
};

static void print_publication(void *context, const struct symd_module *module, const char *path,
			      const struct symd_publication *publication)
{
	const struct publish_request *request = context;
	struct buffer *out = &request->cli->console.out;
	if (request->json) {
		json_open(out, NULL, '{');
		json_hex(out, "build_id", build_id_of(module));
		json_string(out, "file", path);
		json_string(out, "location", publication->location);
		if (!request->options.withdraws)
			json_number(out, "size", publication->size);
		json_close(out, "}\n");
		return;
	}
	SCOPED(buffer) size = {0};
	print_size(&size, publication->size);
	text_append_hex(out, build_id_of(module));
	if (request->options.withdraws)
		print_line(out, "  withdrawn from %s", publication->location);
	else
		print_line(out, "  %s  %s in %s", path, buffer_text(&size), publication->location);
}

static int open_module(void *context, const char *name, struct symd_module **ret,
		       struct symd_error *err)
{
	const struct publish_request *request = context;
	return cli_open_module(request->cli, name, 0, ret, err);
}

static int publish_operands(struct publish_request *request, struct symd_error *err)
{
	struct cli *cli = request->cli;
	SCOPED(file_set) files = {0};
	cli->options.flags |= SYMD_NO_MAP;
	cli->options.flags &= ~(uint32_t)SYMD_LOCAL_FALLBACK;
	if (!request->options.uploads)
		cli->options.server_url = "";
	cli->options.side_file = file_set_side_file;
	cli->options.side_file_context = &files;
	int r = cli_connect(cli, err);
	if (r < 0)
		return r;

	struct publish_options options = request->options;
	options.symd = cli->symd;
	options.result = cli->result;
	options.console = &cli->console;
	options.files = &files;
	options.open = open_module;
	options.print = print_publication;
	options.context = request;
	return publish_all(&options, cli->args, cli->arg_count, err);
}

static bool has_server(const struct cli *cli)
{
	const char *url = cli->options.server_url ? cli->options.server_url : getenv("SYMD_SERVER");
	return url && *url;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct publish_request request = {.cli = cli};
	struct publish_options *p = &request.options;
	const char *bucket = NULL, *state_dir = NULL;
	const struct cli_option options[] = {
		{"bucket", "URL", "store in this bucket, with the AWS_* variables' credentials",
		 .text = &bucket},
		{"state-dir", "DIR", "store in this state directory", .text = &state_dir},
		{"local", NULL, "store in the daemon's state directory even if it has a bucket",
		 .bits = &p->flags, .bit = SYMD_PUBLISH_LOCAL},
		{"incomplete", NULL, "store a module even if a file of it is missing or damaged",
		 .bits = &p->flags, .bit = SYMD_PUBLISH_INCOMPLETE},
		{"replace", NULL, "put these files' index in place of what is published",
		 .bits = &p->flags, .bit = SYMD_PUBLISH_REPLACE},
		{"withdraw", NULL, "delete what is published of these files or build ids",
		 .flag = &p->withdraws},
		{"json", NULL, "print one line of JSON for each module", .flag = &request.json},
		{0},
	};
	cli_parse(cli, options);
	bool local = p->flags & SYMD_PUBLISH_LOCAL;
	if (!!bucket + !!state_dir + local > 1)
		cli_usage_error(cli, "--bucket, --state-dir and --local exclude each other");
	if (p->withdraws && (p->flags & ~(uint32_t)SYMD_PUBLISH_LOCAL))
		cli_usage_error(cli, "--withdraw goes with neither --replace nor --incomplete");
	const char *option = bucket ? "--bucket" : "--state-dir";
	const char *place = bucket ? bucket : state_dir;
	if (place && !*place)
		cli_usage_error(cli, "%s is empty", option);
	p->uploads = !place && !local && has_server(cli);
	if (p->uploads && (p->flags & SYMD_PUBLISH_REPLACE))
		cli_usage_error(cli, "with a server, --withdraw the module and then publish it");

	SCOPED(private_daemon) daemon = {0};
	if (place) {
		int r = private_daemon_start(&daemon, option, place, err);
		if (r < 0)
			return r;
		cli->options.socket_path = buffer_text(&daemon.socket);
		cli->options.flags |= SYMD_NO_START;
	}
	return publish_operands(&request, err);
}

const struct command publish_command = {
	.name = "publish",
	.operands = "FILE|FOLDER...",
	.summary = "store whole indexes for good, so that debug files can go",
	.details =
		"Indexes each binary and stores all its parts for every user: in the daemon's\n"
		"bucket, or else in its state directory. Name its debug, dwz, .dwo and .dwp files\n"
		"too, in any order, or the folders that hold them. With --bucket or --state-dir "
		"it\n"
		"needs no daemon. It is safe to repeat, and to run twice at once. If it exits\n"
		"with 0, it has read back what it stored, and the files are no longer needed.\n"
		"With a server, it uploads the files for the token's tenant, and has them "
		"indexed.\n",
	.examples = "  symctl publish ./app ./app.debug\n"
		    "  symctl publish --bucket https://s3.eu-west-1.amazonaws.com/symbols out/\n"
		    "  symctl publish --withdraw 5f3a9c01d2e4b687\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_SERVER,
	.run = run,
};
