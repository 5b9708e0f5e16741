#include "cli/commands.h"
#include "logs/addresses.h"
#include "render/json.h"
#include "render/print.h"

struct kernel_lookup {
	struct cli *cli;
	struct symd_kernel *kernel;
	struct kernel_names names;
	bool json;
	uint32_t symbolize_flags;
	uint32_t address_flags; /* SYMD_RETURN_ADDRESS or 0 */
};

/* The module of a symbol goes after it, as the kernel prints it. */
static void print_origin(struct kernel_lookup *k, const struct symd_address *address)
{
	struct buffer *out = &k->cli->console.out;
	const struct symd_jit_symbol *symbol =
		symd_jit_find(k->kernel->symbols, address->address - !!address->flags);
	if (!symbol || !symbol->origin || out->failed)
		return;

	out->size -= strlen(k->json ? "}\n" : "\n");
	if (k->json) {
		json_string(out, "module", symbol->origin);
		json_close(out, "}\n");
	} else {
		print_line(out, " %s", symbol->origin);
	}
}

static int answer_line(void *context, const char *line, struct symd_error *err)
{
	struct kernel_lookup *k = context;
	const char *rest = line;
	for (struct bytes word; next_address_word(&rest, &word);) {
		if (is_kernel_remark(line, word))
			continue;
		struct symd_address address = {.flags = k->address_flags};
		const struct symd_answer *answer;
		int r = parse_kernel_word(&k->names, word, k->cli->result, &address, err);
		if (r < 0 || (r = symd_kernel_symbolize(k->kernel, &address, 1, k->symbolize_flags,
							k->cli->result, &answer, err)) < 0)
			return r;
		(k->json ? print_answer_json : print_answer)(&k->cli->console.out, &address,
							     answer);
		print_origin(k, &address);
	}
	return 0;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct kernel_lookup k = {.cli = cli, .symbolize_flags = SYMD_DEMANGLE};
	struct symd_kernel_options which = {.size = sizeof(which)};
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each address", .flag = &k.json},
		{"kallsyms", "FILE", "a copy of /proc/kallsyms from the kernel's boot",
		 .text = &which.kallsyms},
		{"vmlinux", "FILE", "its uncompressed image with debug information",
		 .text = &which.vmlinux},
		{"release", "NAME", "its `uname -r`, by which to look for vmlinux",
		 .text = &which.release},
		OPTION_NO_LINES("no-lines", k.symbolize_flags),
		OPTION_RETURN_ADDRESSES(k.address_flags),
		{0},
	};
	cli_parse(cli, options);

	int r = cli_connect(cli, err);
	if (r < 0 || (r = symd_kernel_open(cli->symd, &which, &k.kernel, err)) < 0)
		return r;
	if (k.kernel->vmlinux_problem && !(k.symbolize_flags & SYMD_NO_LINES))
		console_warn(&cli->console, "the kernel has no source lines: %s",
			     k.kernel->vmlinux_problem);
	k.names.kernel = k.kernel;
	r = answer_queries(cli, answer_line, &k, err);
	kernel_names_clear(&k.names);
	symd_kernel_close(k.kernel);
	return r;
}

const struct command kernel_command = {
	.name = "kernel",
	.operands = "[ADDR...]",
	.summary = "the kernel's runtime addresses to functions and source lines",
	.details = "Looks up addresses of the running kernel, its modules and BPF programs, or\n"
		   "of the boot that --kallsyms lists. Where vmlinux is found, they get source\n"
		   "lines and inlined calls. ADDR is hex or NAME+0x1a/0x40. With no ADDR, they\n"
		   "are read from standard input.\n",
	.examples = "  sudo symctl kernel ffffffff9a2b1c40 tcp_sendmsg+0x2b/0x50\n"
		    "  symctl kernel --kallsyms saved.txt --vmlinux vmlinux < addresses.txt\n",
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_RPC,
	.run = run,
};
