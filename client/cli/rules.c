#include <inttypes.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "logs/addresses.h"
#include "render/rule.h"

struct rules {
	struct cli *cli;
	struct symd_module *module;
	uint32_t address_flags;
	ARRAY(struct symd_address) batch;
};

static void rules_clear(struct rules *rules)
{
	free(rules->batch.items);
}

static void text_answer(struct buffer *out, uint64_t address, const struct symd_rule_answer *answer)
{
	text_append_address(out, address);
	if (answer->status != SYMD_OK) {
		buffer_printf(out, "  ?? (%s%s", symd_status_name(answer->status),
			      answer->reason ? ": " : "");
		text_append_escaped(out, answer->reason ? answer->reason : "");
		buffer_append_text(out, ")\n");
		return;
	}
	buffer_printf(out, "  [0x%" PRIx64 ", 0x%" PRIx64 ")  ", answer->start, answer->end);
	if (answer->rule)
		print_rule(out, answer->rule);
	else
		buffer_append_text(out, "no rule");
	buffer_append_char(out, '\n');
}

static void json_line(struct buffer *out, uint64_t address, const struct symd_rule_answer *answer)
{
	json_rule_answer(out, address, answer);
	buffer_append_char(out, '\n');
}

static int add_word(struct rules *rules, struct bytes word, struct symd_error *err)
{
	struct symd_address address = {.module = rules->module, .flags = rules->address_flags};
	int r = parse_address_word(word, 0, rules->cli->result, &address, err);
	if (is_bad_word(r))
		cli_usage_error(rules->cli, "%s", err->message);
	if (r < 0)
		return r;
	return array_push(&rules->batch, address) ? 0 : fail_memory(err, "reading addresses");
}

static int print_rules(struct rules *rules, bool json, struct symd_error *err)
{
	struct cli *cli = rules->cli;
	const struct symd_rule_answer *answers;
	int r = symd_unwind_rules(cli->symd, rules->batch.items, rules->batch.count, cli->result,
				  &answers, err);
	for (size_t i = 0; r == 0 && i < rules->batch.count; i++) {
		(json ? json_line : text_answer)(&cli->console.out, rules->batch.items[i].address,
						 &answers[i]);
		r = console_drain(&cli->console, err);
	}
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool json = false, offset = false, returns = false;
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each address", .flag = &json},
		{"offset", NULL, "addresses are offsets into the file", .flag = &offset},
		{"return-addresses", NULL, "addresses come from a stack: look up the calls",
		 .flag = &returns},
		{0},
	};
	cli_parse(cli, options);

	SCOPED(rules) rules = {.cli = cli,
			       .address_flags = (offset ? SYMD_FILE_OFFSET : 0) |
						(returns ? SYMD_RETURN_ADDRESS : 0)};
	int r = cli_open_module(cli, cli->args[0], SYMD_PART_UNWIND, &rules.module, err);
	for (size_t i = 1; i < cli->arg_count; i++) {
		const char *text = cli->args[i];
		for (struct bytes word; r == 0 && next_address_word(&text, &word);)
			r = add_word(&rules, word, err);
	}
	return r < 0 ? r : print_rules(&rules, json, err);
}

const struct command rules_command = {
	.name = "rules",
	.operands = "MODULE ADDR...",
	.summary = "addresses to unwind rules",
	.details =
		"Prints how to recover the caller's registers at each address, and the range over\n"
		"which that holds. MODULE is a path or a build id. ADDR is hex, with or without "
		"0x,\n"
		"or NAME+0x1a. In a rule, cfa is the stack pointer before the call, and [x] is "
		"the\n"
		"word at x.\n",
	.examples = "  symctl rules ./app 0x124a main+4\n"
		    "  symctl rules --json /lib/x86_64-linux-gnu/libc.so.6 qsort+0x20\n",
	.min_operands = 2,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
