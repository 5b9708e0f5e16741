#include <inttypes.h>

#include "cli/commands.h"
#include "logs/addresses.h"
#include "render/print.h"
#include "render/rule.h"

typedef ARRAY(struct symd_address) address_array;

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

/* `like` has the module and the flags. */
static int parse_operands(struct cli *cli, struct symd_address like, address_array *addresses,
			  struct symd_error *err)
{
	for (size_t i = 1; i < cli->arg_count; i++) {
		const char *text = cli->args[i];
		for (struct bytes word; next_address_word(&text, &word);) {
			struct symd_address address = like;
			int r = parse_address_word(word, 0, cli->result, &address, err);
			if (is_bad_word(r))
				cli_usage_error(cli, "%s", err->message);
			if (r < 0)
				return r;
			if (!array_push(addresses, address))
				return fail_memory(err, "reading addresses");
		}
	}
	return 0;
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool json = false;
	struct symd_address like = {0};
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each address", .flag = &json},
		OPTION_OFFSET(like.flags),
		OPTION_RETURN_ADDRESSES(like.flags),
		{0},
	};
	cli_parse(cli, options);

	AUTO_FREE address_array addresses = {0};
	int r = cli_open_module(cli, cli->args[0], SYMD_PART_UNWIND, &like.module, err);
	if (r < 0 || (r = parse_operands(cli, like, &addresses, err)) < 0)
		return r;

	const struct symd_rule_answer *answers;
	r = symd_unwind_rules(cli->symd, addresses.items, addresses.count, cli->result, &answers,
			      err);
	for (size_t i = 0; r == 0 && i < addresses.count; i++) {
		(json ? json_line : text_answer)(&cli->console.out, addresses.items[i].address,
						 &answers[i]);
		r = console_drain(&cli->console, err);
	}
	return r;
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
