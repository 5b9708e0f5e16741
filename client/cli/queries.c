#include "cli/queries.h"

#include "base/line_reader.h"

static int answer_input(struct cli *cli, query_handler *answer, void *context,
			struct symd_error *err)
{
	SCOPED(line_reader) reader = {.fd = STDIN_FILENO, .name = "standard input"};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		size_t length;
		for (char *line; (line = line_reader_next(&reader, &length));)
			if ((r = answer(context, line, err)) < 0 ||
			    (r = console_drain(&cli->console, err)) < 0)
				return r;
		if ((r = console_flush(&cli->console, err)) < 0)
			break;
	}
	return r;
}

int answer_queries(struct cli *cli, query_handler *answer, void *context, struct symd_error *err)
{
	int r = cli->arg_count ? 0 : answer_input(cli, answer, context, err);
	for (size_t i = 0; r == 0 && i < cli->arg_count; i++)
		r = answer(context, cli->args[i], err);
	return r;
}
