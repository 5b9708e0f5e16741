#include <inttypes.h>

#include "cli/address_input.h"
#include "cli/commands.h"
#include "render/print.h"
#include "render/rule.h"

struct rules_run {
	struct cli *cli;
	bool json;
};

static void text_answer(struct buffer *out, uint64_t address, const struct symd_rule_answer *answer)
{
	text_append_address(out, address);
	if (answer->status != SYMD_OK) {
		print_line(out, "  ?? (%s%s%s)", symd_status_name(answer->status),
			   answer->reason ? ": " : "", answer->reason ? answer->reason : "");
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

static int print_answer_line(const struct rules_run *rules, uint64_t address,
			     const struct symd_rule_answer *answer, struct symd_error *err)
{
	struct console *console = &rules->cli->console;
	(rules->json ? json_line : text_answer)(&console->out, address, answer);
	return console_drain(console, err);
}

static int answer_batch(void *context, const struct symd_address *addresses, size_t count,
			struct symd_error *err)
{
	const struct rules_run *rules = context;
	struct cli *cli = rules->cli;
	const struct symd_rule_answer *answers;
	int r = symd_unwind_rules(cli->symd, addresses, count, cli->result, &answers, err);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = print_answer_line(rules, addresses[i].address, &answers[i], err);
	return r;
}

static int print_all(const struct rules_run *rules, struct symd_module *module,
		     struct symd_error *err)
{
	const struct symd_rule_answer *answers;
	size_t count;
	int r = symd_list_rules(module, rules->cli->result, &answers, &count, err);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = print_answer_line(rules, answers[i].start, &answers[i], err);
	return r;
}

static int print_compact(const struct rules_run *rules, struct symd_module *module,
			 struct symd_error *err)
{
	struct console *console = &rules->cli->console;
	struct symd_compact_table table;
	int r = symd_compact_rules(module, rules->cli->result, &table, err);
	for (size_t i = 0; r == 0 && i < table.count; i++) {
		(rules->json ? json_compact_row : print_compact_row)(&console->out, table.base,
								     &table.rows[i]);
		buffer_append_char(&console->out, '\n');
		r = console_drain(console, err);
	}
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct rules_run rules = {.cli = cli};
	struct address_input input = {.answer = answer_batch, .context = &rules};
	bool all = false, compact = false;
	const struct cli_option options[] = {
		{"all", NULL, "print every range that has a rule, in order", .flag = &all},
		{"compact", NULL, "print them all as the table for BPF programs", .flag = &compact},
		{"json", NULL, "print one line of JSON for each address", .flag = &rules.json},
		OPTION_OFFSET(input.like.flags),
		OPTION_RETURN_ADDRESSES(input.like.flags),
		{0},
	};
	cli_parse(cli, options);
	if ((all || compact) && (cli->arg_count > 1 || input.like.flags))
		cli_usage_error(cli, "--%s takes no addresses, and no options for them",
				all ? "all" : "compact");

	int r = cli_open_module(cli, cli->args[0], SYMD_PART_UNWIND, &input.like.module, err);
	if (r < 0)
		return r;
	if (compact)
		return print_compact(&rules, input.like.module, err);
	return all ? print_all(&rules, input.like.module, err) : answer_addresses(cli, &input, err);
}

const struct command rules_command = {
	.name = "rules",
	.operands = "MODULE [ADDR...]",
	.summary = "addresses to unwind rules",
	.details = "Prints how to recover the caller's registers at each address, and the range\n"
		   "over which that holds. MODULE is a path or a build id. ADDR is hex, with or\n"
		   "without 0x, or NAME+0x1a. With no ADDR, addresses are read from standard\n"
		   "input and answered as they come. In a rule, cfa is the stack pointer before\n"
		   "the call, and [x] is the word at x.\n",
	.examples = "  symctl rules ./app 0x124a main+4\n"
		    "  symctl rules --all ./app\n"
		    "  symctl rules --json /lib/x86_64-linux-gnu/libc.so.6 qsort+0x20\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
