#include "cli/commands.h"
#include "render/answer.h"

static void print_match(struct buffer *out, const char *name, const struct symd_match *match,
			bool ambiguous)
{
	text_append_address(out, match->elf_addr);
	buffer_append_char(out, ' ');
	text_append_decimal(out, match->size);
	buffer_append_char(out, ' ');
	text_append_escaped(out, name);
	if (ambiguous && match->version && !strchr(name, '@')) {
		buffer_append_char(out, '@');
		text_append_escaped(out, match->version);
	}
	buffer_append_char(out, '\n');
}

static void print_matches(struct cli *cli, bool json, const char *name,
			  const struct symd_match *matches, size_t count)
{
	struct buffer *out = &cli->console.out;
	if (json) {
		json_matches(out, name, matches, count);
		buffer_append_char(out, '\n');
		return;
	}
	for (size_t i = 0; i < count; i++)
		print_match(out, name, &matches[i], count > 1);
	if (count == 0)
		console_warn(&cli->console, "%s has no symbol named '%s'", cli->args[0], name);
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool json = false;
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each name", .flag = &json},
		{0},
	};
	cli_parse(cli, options);

	struct symd_module *module;
	int r = cli_open_module(cli, cli->args[0], 0, &module, err);
	if (r < 0)
		return r;

	const char *const *names = (const char *const *)cli->args + 1;
	size_t name_count = cli->arg_count - 1, count;
	const struct symd_match *matches;
	r = symd_find(module, names, name_count, cli->result, &matches, &count, err);
	for (size_t i = 0, end = 0; r == 0 && i < name_count; i++) {
		size_t first = end;
		while (end < count && matches[end].name_index == i)
			end++;
		print_matches(cli, json, names[i], matches + first, end - first);
	}
	return r;
}

const struct command find_command = {
	.name = "find",
	.operands = "MODULE NAME...",
	.summary = "names to addresses and sizes",
	.details = "Prints \"0xADDRESS SIZE NAME\" for each symbol that has one of the names,\n"
		   "or else for the section of that name. MODULE is a path or a build id. NAME\n"
		   "is a linkage name, with or without @VERSION.\n",
	.examples = "  symctl find ./app main _ZN6ledger4postEi\n"
		    "  symctl find --json /lib/x86_64-linux-gnu/libc.so.6 memcpy@GLIBC_2.14\n",
	.min_operands = 2,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_RPC,
	.run = run,
};
