#include "cli/commands.h"

static int run(struct cli *cli, struct symd_error *err)
{
	cli_parse(cli, NULL);
	cli->options.flags |= SYMD_NO_START;
	int r = cli_connect(cli, err);
	if (r == -ECONNREFUSED) {
		console_warn(&cli->console, "%s", err->message);
		return 0;
	}
	return r < 0 ? r : symd_daemon_stop(cli->symd, err);
}

const struct command stop_command = {
	.name = "stop",
	.summary = "end the daemon",
	.details = "Ends the daemon once it has answered the requests in flight, and waits\n"
		   "until it has gone. The cache stays. It is no error if no daemon is running.\n",
	.examples = "  symctl stop\n"
		    "  SYMD_SOCKET=/tmp/trial/socket symctl stop\n",
	.run = run,
};
