#include "cli/address_input.h"
#include "cli/commands.h"
#include "logs/addresses.h"
#include "render/print.h"

#define PREFETCH_DISTANCE 4

struct lookup_run {
	struct cli *cli;
	bool json;
	uint32_t symbolize_flags;
	uint32_t address_flags;
};

static int answer_batch(void *context, const struct symd_address *addresses, size_t count,
			struct symd_error *err)
{
	const struct lookup_run *lookup = context;
	struct cli *cli = lookup->cli;
	const struct symd_answer *answers;
	int r = symd_symbolize(cli->symd, addresses, count, lookup->symbolize_flags, cli->result,
			       &answers, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (i + PREFETCH_DISTANCE < count)
			prefetch_answer(&answers[i + PREFETCH_DISTANCE]);
		(lookup->json ? print_answer_json : print_answer)(&cli->console.out, &addresses[i],
								  &answers[i]);
		r = console_drain(&cli->console, err);
	}
	return r;
}

/* Returns the section that addresses are relative to, or NULL. */
static const char *parse_options(struct lookup_run *lookup)
{
	const char *section = NULL;
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each address", .flag = &lookup->json},
		OPTION_NO_DEMANGLE(lookup->symbolize_flags),
		OPTION_SHORT(lookup->symbolize_flags),
		OPTION_NO_LINES("no-lines", lookup->symbolize_flags),
		OPTION_OFFSET(lookup->address_flags),
		{"section", "NAME", "addresses are offsets into this section", .text = &section},
		OPTION_RETURN_ADDRESSES(lookup->address_flags),
		{"data", NULL, "addresses are of variables", .bits = &lookup->address_flags,
		 .bit = SYMD_DATA},
		{0},
	};
	cli_parse(lookup->cli, options);
	if ((lookup->address_flags & SYMD_FILE_OFFSET) && section)
		cli_usage_error(lookup->cli, "--offset and --section exclude each other");
	if ((lookup->address_flags & SYMD_DATA) && (lookup->address_flags & SYMD_RETURN_ADDRESS))
		cli_usage_error(lookup->cli, "--data and --return-addresses exclude each other");

	if (lookup->address_flags & SYMD_DATA)
		lookup->symbolize_flags |= SYMD_NO_LINES;
	return section;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct lookup_run lookup = {.cli = cli, .symbolize_flags = SYMD_DEMANGLE};
	const char *section = parse_options(&lookup);
	struct address_input input = {.like = {.flags = lookup.address_flags},
				      .answer = answer_batch,
				      .context = &lookup};

	int r = cli_open_module(cli, cli->args[0], 0, &input.like.module, err);
	if (r == 0 && section)
		r = resolve_name(input.like.module, bytes_of(section, strlen(section)), cli->result,
				 &input.origin, err);
	if (r == -ENXIO && section)
		return fail(err, ENXIO, "%s has no section named '%s'", cli->args[0], section);
	return r < 0 ? r : answer_addresses(cli, &input, err);
}

const struct command lookup_command = {
	.name = "lookup",
	.operands = "MODULE [ADDR...]",
	.summary = "addresses to functions, inlined calls and source lines",
	.details = "Prints the function and source line of each address, innermost inlined call\n"
		   "first. MODULE is a path or a build id. ADDR is hex, with or without 0x, or\n"
		   "NAME+0x1a. With no ADDR, addresses are read from standard input and\n"
		   "answered as they come.\n",
	.examples = "  symctl lookup ./app 0x124a main+0x1a\n"
		    "  symctl lookup --json /lib/x86_64-linux-gnu/libc.so.6 < addresses.txt\n"
		    "  symctl lookup --section .text ext4.ko.xz 0x4f10\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
