#include "base/text.h"
#include "cli/addresses.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/print.h"
#include "cli/queries.h"
#include "render/json.h"

struct kernel_lookup {
	struct cli *cli;
	struct symd_kernel *kernel;
	bool json, no_lines, returns;
};

/* Returns how many listed symbols `word` may mean. The kernel takes its sizes from this same list,
 * so one that agrees tells namesakes apart. */
static size_t find_listed(const struct symd_jit *symbols, char *word, uint64_t *ret)
{
	struct name_suffix suffix = cut_name_suffix(word);
	size_t named_count = 0, sized_count = 0;
	struct symd_range range = {0};
	for (const struct symd_jit_symbol *symbol; (symbol = symd_jit_next(symbols, &range));) {
		if (strcmp(symbol->name, word) != 0)
			continue;
		bool is_sized = suffix.has_size && symbol->size == suffix.size;
		if (is_sized || !sized_count)
			*ret = symbol->start + suffix.offset;
		named_count++;
		sized_count += is_sized;
	}
	return sized_count ? sized_count : named_count;
}

static int parse_word(struct kernel_lookup *k, struct bytes word, uint64_t *ret,
		      struct symd_error *err)
{
	if (text_parse_address((const char *)word.data, word.size, ret))
		return 0;
	AUTO_FREE char *name = strndup((const char *)word.data, word.size);
	if (!name)
		return fail_memory(err, "reading an address");
	size_t count = find_listed(k->kernel->symbols, name, ret);
	if (count > 1)
		return fail(err, ENOTUNIQ, "%zu functions of the kernel are named '%s'", count,
			    name);
	if (count == 1)
		return 0;

	/* vmlinux also knows aliases. */
	if (!k->kernel->vmlinux)
		return fail(err, ENXIO,
			    "'%.200s' is neither a hex address nor a function of the kernel", name);
	int r = resolve_name(k->cli, k->kernel->vmlinux, word, ret, err);
	if (r == 0)
		*ret += k->kernel->kaslr_offset;
	return r;
}

/* A call trace has "?" before a frame that is a guess, and "[ext4]" after one of a module. */
static bool is_remark(const char *line, struct bytes word)
{
	const char *text = (const char *)word.data;
	uint64_t address;
	return (word.size == 1 && *text == '?') ||
	       (text > line && text[-1] == '[' && !memchr(text, '+', word.size) &&
		!text_parse_address(text, word.size, &address));
}

/* The module of a symbol goes after it, as the kernel prints it. */
static void print_origin(struct kernel_lookup *k, uint64_t address)
{
	struct buffer *out = &k->cli->out;
	const struct symd_jit_symbol *symbol =
		symd_jit_find(k->kernel->symbols, address - k->returns);
	if (!symbol || !symbol->origin || out->failed)
		return;

	out->size -= strlen(k->json ? "}\n" : "\n");
	if (k->json) {
		json_string(out, "module", symbol->origin);
	} else {
		buffer_append_char(out, ' ');
		text_append_escaped(out, symbol->origin);
	}
	buffer_append_text(out, k->json ? "}\n" : "\n");
}

static int answer_line(void *context, const char *line, struct symd_error *err)
{
	struct kernel_lookup *k = context;
	const char *rest = line;
	for (struct bytes word; next_address_word(&rest, &word);) {
		if (is_remark(line, word))
			continue;
		struct symd_address address = {.flags = k->returns ? SYMD_RETURN_ADDRESS : 0};
		const struct symd_answer *answer;
		int r = parse_word(k, word, &address.address, err);
		if (r < 0 ||
		    (r = symd_kernel_symbolize(k->kernel, &address, 1,
					       SYMD_DEMANGLE | (k->no_lines ? SYMD_NO_LINES : 0),
					       k->cli->result, &answer, err)) < 0)
			return r;
		(k->json ? print_answer_json : print_answer)(&k->cli->out, &address, answer);
		print_origin(k, address.address);
	}
	return 0;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct kernel_lookup k = {.cli = cli};
	struct symd_kernel_options which = {.size = sizeof(which)};
	const struct cli_option options[] = {
		{"json", NULL, "print one line of JSON for each address", .flag = &k.json},
		{"kallsyms", "FILE", "a copy of /proc/kallsyms from the kernel's boot",
		 .text = &which.kallsyms},
		{"vmlinux", "FILE", "its uncompressed image with debug information",
		 .text = &which.vmlinux},
		{"release", "NAME", "its `uname -r`, by which to look for vmlinux",
		 .text = &which.release},
		{"no-lines", NULL, "give symbols only, without reading DWARF", .flag = &k.no_lines},
		{"return-addresses", NULL, "addresses come from a stack: look up the calls",
		 .flag = &k.returns},
		{0},
	};
	cli_parse(cli, options);

	int r = cli_connect(cli, err);
	if (r < 0 || (r = symd_kernel_open(cli->symd, &which, &k.kernel, err)) < 0)
		return r;
	if (k.kernel->vmlinux_problem && !k.no_lines)
		cli_warn(cli, "the kernel has no source lines: %s", k.kernel->vmlinux_problem);
	r = answer_queries(cli, answer_line, &k, err);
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
