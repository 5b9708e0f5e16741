#include "base/line_reader.h"
#include "cli/commands.h"
#include "logs/addresses.h"
#include "render/print.h"

#define BATCH_SIZE 4096
#define PREFETCH_DISTANCE 4

struct lookup_run {
	struct cli *cli;
	bool json;
	uint32_t symbolize_flags;
	uint32_t address_flags;
	struct symd_module *module;
	uint64_t section_start;
	struct symd_address batch[BATCH_SIZE];
	size_t batch_count;
};

static int answer_batch(struct lookup_run *lookup, struct symd_error *err)
{
	struct cli *cli = lookup->cli;
	const struct symd_address *addresses = lookup->batch;
	size_t count = lookup->batch_count;
	lookup->batch_count = 0;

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

static int add_word(struct lookup_run *lookup, struct bytes word, struct symd_error *err)
{
	struct symd_address address = {.module = lookup->module, .flags = lookup->address_flags};
	int r = parse_address_word(word, lookup->section_start, lookup->cli->result, &address, err);
	if (r < 0)
		return r;
	lookup->batch[lookup->batch_count++] = address;
	return lookup->batch_count < BATCH_SIZE ? 0 : answer_batch(lookup, err);
}

static int add_words(struct lookup_run *lookup, const char *text, struct symd_error *err)
{
	int r = 0;
	for (struct bytes word; r == 0 && next_address_word(&text, &word);)
		r = add_word(lookup, word, err);
	return r;
}

static int look_up_operands(struct lookup_run *lookup, struct symd_error *err)
{
	struct cli *cli = lookup->cli;
	int r = 0;
	for (size_t i = 1; r == 0 && i < cli->arg_count; i++)
		r = add_words(lookup, cli->args[i], err);
	if (is_bad_word(r))
		cli_usage_error(cli, "%s", err->message);
	return r < 0 ? r : answer_batch(lookup, err);
}

static int add_lines(struct lookup_run *lookup, struct line_reader *reader, struct symd_error *err)
{
	size_t length;
	for (const char *line; (line = line_reader_next(reader, &length));) {
		int r = strlen(line) == length
				? add_words(lookup, line, err)
				: fail(err, EILSEQ, "a NUL byte; addresses must be ASCII or UTF-8");
		if (r < 0) {
			answer_batch(lookup, NULL);
			return fail_within(err, r, "%s, line %zu", reader->name, reader->number);
		}
	}
	return answer_batch(lookup, err);
}

static int look_up_input(struct lookup_run *lookup, struct symd_error *err)
{
	SCOPED(line_reader) reader = {.fd = STDIN_FILENO, .name = "standard input"};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0)
		if ((r = add_lines(lookup, &reader, err)) < 0 ||
		    (r = console_flush(&lookup->cli->console, err)) < 0)
			break;
	return r;
}

/* Returns the section that addresses are relative to, or NULL. */
static const char *parse_options(struct lookup_run *lookup)
{
	const char *section = NULL;
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each address", .flag = &lookup->json},
		OPTION_NO_DEMANGLE(lookup->symbolize_flags),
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

	bool lines_now = !(lookup.symbolize_flags & SYMD_NO_LINES) && !cli->options.timeout_ms;
	int r = cli_open_module(cli, cli->args[0], lines_now ? SYMD_PART_LINES : 0, &lookup.module,
				err);
	if (r == 0 && section)
		r = resolve_name(lookup.module, bytes_of(section, strlen(section)), cli->result,
				 &lookup.section_start, err);
	if (r == -ENXIO && section)
		return fail(err, ENXIO, "%s has no section named '%s'", cli->args[0], section);
	if (r < 0)
		return r;
	if (cli->arg_count == 1 || (cli->arg_count == 2 && strcmp(cli->args[1], "-") == 0))
		return look_up_input(&lookup, err);
	return look_up_operands(&lookup, err);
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
