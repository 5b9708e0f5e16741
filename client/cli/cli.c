#include "cli/cli.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/debug_id.h"
#include "base/line_reader.h"
#include "base/text.h"

static void show_indexing(void *console, const char *module_name, unsigned percent_done)
{
	if (percent_done < 100)
		console_progress(console, "%3u%% indexing %s", percent_done, module_name);
	else
		console_progress_end(console);
}

int cli_connect(struct cli *cli, struct symd_error *err)
{
	if (cli->symd)
		return 0;
	if (!cli->result)
		cli->result = symd_result_new();
	if (!cli->result || !array_reserve(&cli->debug_dirs, 1) ||
	    !array_reserve(&cli->binaries, 1))
		return fail_memory(err, "connecting");

	cli->debug_dirs.items[cli->debug_dirs.count] = NULL;
	cli->options.debug_dirs = cli->debug_dirs.items;
	cli->binaries.items[cli->binaries.count] = NULL;
	cli->options.binaries = cli->binaries.items;
	cli->options.progress = show_indexing;
	cli->options.progress_context = &cli->console;
	int r = symd_open(&cli->options, &cli->symd, err);
	if (r == 0 && symd_warning(cli->symd))
		console_warn(&cli->console, "%s", symd_warning(cli->symd));
	return r;
}

static void warn_of_binary(void *console, const struct symd_binary *binary)
{
	console_warn(console, "%s", binary->problem);
}

int cli_open_locator(struct cli *cli, struct symd_error *err)
{
	int r = cli_connect(cli, err);
	if (r < 0 || cli->locator)
		return r;
	struct symd_locator_options options = {
		.size = sizeof(options), .on_problem = warn_of_binary, .context = &cli->console};
	return symd_locator_new(cli->symd, &options, &cli->locator, err);
}

int cli_locate(struct cli *cli, const char *path, struct bytes build_id, uint32_t flags,
	       const struct symd_binary **ret, struct symd_error *err)
{
	struct symd_mapped_file file = {
		.size = sizeof(file),
		.path = path,
		.build_id = build_id.data,
		.build_id_size = build_id.size,
	};
	int r = cli_open_locator(cli, err);
	if (r < 0 || (r = symd_locator_add(cli->locator, &file, ret, err)) < 0)
		return r;
	return symd_locator_find(cli->locator, *ret, flags, err);
}

int cli_open_module(struct cli *cli, const char *name, uint32_t parts, struct symd_module **ret,
		    struct symd_error *err)
{
	int r = cli_connect(cli, err);
	if (r < 0)
		return r;

	if (is_debug_id(name) && access(name, F_OK) < 0)
		return symd_module_open_debug_id(cli->symd, name, ret, err);

	/* Without "0x", a short word such as "cafe" is likelier a mistyped file than an id. */
	SCOPED(buffer) id = {0};
	bool prefixed = starts_with(name, "0x") || starts_with(name, "0X");
	if (text_parse_hex(name + (prefixed ? 2 : 0), &id) && (prefixed || id.size >= 4) &&
	    access(name, F_OK) < 0)
		return symd_module_open_build_id(cli->symd, id.data, id.size, ret, err);
	return symd_module_open(cli->symd, name, parts, ret, err);
}

int cli_open_input(const char *path, struct symd_error *err)
{
	int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					: open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? fail_errno(err, "cannot open %s", path) : fd;
}

static int answer_input(struct cli *cli, query_handler *answer, void *context,
			struct symd_error *err)
{
	SCOPED(line_reader) reader = {.fd = STDIN_FILENO, .name = "standard input"};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		size_t length;
		for (char *line; (line = line_reader_next(&reader, &length));) {
			r = strlen(line) == length
				    ? answer(context, line, err)
				    : fail(err, EILSEQ,
					   "a NUL byte; the text must be ASCII or UTF-8");
			if (r < 0)
				return fail_within(err, r, "%s, line %zu", reader.name,
						   reader.number);
			if ((r = console_drain(&cli->console, err)) < 0)
				return r;
		}
		if ((r = console_flush(&cli->console, err)) < 0)
			break;
	}
	return r;
}

int answer_queries(struct cli *cli, query_handler *answer, void *context, struct symd_error *err)
{
	if (cli_reads_input(cli, 0))
		return answer_input(cli, answer, context, err);
	int r = 0;
	for (size_t i = 0; r == 0 && i < cli->arg_count; i++)
		r = answer(context, cli->args[i], err);
	return r;
}

static void cli_clear(struct cli *cli)
{
	console_clear(&cli->console);
	symd_result_free(cli->result);
	symd_locator_free(cli->locator);
	symd_close(cli->symd);
	free(cli->debug_dirs.items);
	free(cli->binaries.items);
	free(cli->source_maps.items);
}

int cli_main(const char *program, const struct command *command, int argc, char **argv)
{
	SCOPED(cli) cli = {
		.command = command,
		.args = argv,
		.arg_count = (size_t)argc,
		.options = {.size = sizeof(cli.options), .flags = SYMD_LOCAL_FALLBACK},
		.console = {.fd = STDOUT_FILENO, .out_name = "standard output"},
	};
	snprintf(cli.console.name, sizeof(cli.console.name), "%s%s%s", program ? program : "",
		 program ? " " : "", command->name);

	/* What was answered before a failure is still written, though a draft is dropped. */
	struct symd_error err;
	if (command->run(&cli, &err) < 0)
		console_flush(&cli.console, NULL);
	else if (console_commit(&cli.console, &err) == 0)
		return EXIT_SUCCESS;
	console_warn(&cli.console, "%s", err.message);
	return EXIT_FAILURE;
}
