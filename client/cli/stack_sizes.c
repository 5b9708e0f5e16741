#include "base/sort.h"
#include "cli/commands.h"
#include "render/json.h"

struct ranked_size {
	uint64_t key;
	const struct symd_stack_size *entry;
};

static void print_text(struct buffer *out, const struct symd_stack_size *entry)
{
	text_append_decimal(out, entry->size);
	for (size_t i = 0; i < entry->symbol_count; i++) {
		buffer_append_text(out, i ? ", " : " ");
		text_append_escaped(out, entry->symbols[i].name);
	}
	buffer_append_text(out, entry->symbol_count ? "\n" : " ?\n");
}

static void print_json(struct buffer *out, const struct symd_stack_size *entry)
{
	json_open(out, NULL, '{');
	json_address(out, "address", entry->elf_addr);
	json_number(out, "size", entry->size);
	json_open(out, "names", '[');
	for (size_t i = 0; i < entry->symbol_count; i++)
		json_string(out, NULL, entry->symbols[i].name);
	json_close(out, "]}\n");
}

static int print_entries(struct cli *cli, bool json, bool sort,
			 const struct symd_stack_size *entries, size_t count,
			 struct symd_error *err)
{
	AUTO_FREE struct ranked_size *ranks = calloc(count, sizeof(*ranks));
	for (size_t i = 0; ranks && i < count; i++)
		ranks[i] = (struct ranked_size){.key = ~entries[i].size, .entry = &entries[i]};
	if (!ranks || (sort && !sort_by_key(ranks, count, sizeof(*ranks))))
		return fail_memory(err, "sorting stack sizes");

	int r = 0;
	for (size_t i = 0; r == 0 && i < count; i++) {
		(json ? print_json : print_text)(&cli->console.out, ranks[i].entry);
		r = console_drain(&cli->console, err);
	}
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool json = false, sort = false;
	uint32_t flags = 0;
	const struct cli_option options[] = {
		{"sort", NULL, "put the largest frames first", .flag = &sort},
		{"demangle", NULL, "print names as in the source", 'C', .bits = &flags,
		 .bit = SYMD_DEMANGLE},
		OPTION_SHORT(flags),
		{"json", NULL, "print one line of JSON for each function", .flag = &json},
		{0},
	};
	cli_parse(cli, options);

	struct symd_module *module;
	const struct symd_stack_size *entries;
	size_t count;
	int r = cli_open_module(cli, cli->args[0], 0, &module, err);
	if (r < 0 ||
	    (r = symd_list_stack_sizes(module, flags, cli->result, &entries, &count, err)) < 0)
		return r;
	if (count)
		return print_entries(cli, json, sort, entries, count, err);
	console_warn(&cli->console,
		     "%s has no stack sizes; compile it with clang -fstack-size-section",
		     cli->args[0]);
	return 0;
}

const struct command stack_sizes_command = {
	.name = "stack-sizes",
	.operands = "MODULE",
	.summary = "the size of each function's stack frame",
	.details = "Prints \"SIZE NAME[, NAME...]\" for each entry of .stack_sizes, which clang "
		   "writes\n"
		   "with -fstack-size-section. A function without a symbol is \"?\". MODULE is an\n"
		   "executable, a library, an object file or a build id.\n",
	.examples = "  symctl stack-sizes --sort --demangle ./app | head\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_RPC,
	.run = run,
};
