/* Stands in for GNU addr2line. docs/drop-ins.md lists what its callers rely on. */
#include <inttypes.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/options.h"
#include "elf/header.h"
#include "logs/addresses.h"

struct addr2line {
	struct cli *cli;
	bool addresses, basenames, demangle, functions, inlines, pretty;
	int address_digits;
	struct symd_module *module;
	struct symd_match section; /* all of the addresses, unless one is named */
};

/* Callers take "??:0" for the end of an answer, so a frame that is known never prints that. */
static void print_frame(const struct addr2line *a, const struct symd_frame *frame)
{
	struct buffer *out = &a->cli->console.out;
	if (a->functions) {
		text_append_escaped(out, frame->function ? frame->function : "??");
		buffer_append_text(out, a->pretty ? " at " : "\n");
	}
	const char *file = frame->file ? frame->file : "??";
	text_append_escaped(out, a->basenames ? basename(file) : file);
	buffer_append_text(out, frame->line ? ":" : ":?");
	if (frame->line)
		text_append_decimal(out, frame->line);
	if (frame->line && frame->discriminator)
		buffer_printf(out, " (discriminator %u)", frame->discriminator);
	buffer_append_char(out, '\n');
}

static void print_gnu_answer(const struct addr2line *a, uint64_t address,
			     const struct symd_answer *answer)
{
	struct buffer *out = &a->cli->console.out;
	if (a->addresses)
		buffer_printf(out, "0x%0*" PRIx64 "%s", a->address_digits, address,
			      a->pretty ? ": " : "\n");
	if (answer->frame_count == 0)
		buffer_printf(out, "%s??:0\n", !a->functions ? "" : a->pretty ? "?? " : "??\n");

	for (uint32_t i = 0; i < (a->inlines ? answer->frame_count : !!answer->frame_count); i++) {
		if (i && a->pretty)
			buffer_append_text(out, " (inlined by) ");
		print_frame(a, &answer->frames[i]);
	}
}

/* GNU's knows no PLT stubs, and perf takes an answer for one to be an inlined call. */
static bool is_plt_stub(const struct symd_answer *answer)
{
	const char *at = answer->symbol_name ? strrchr(answer->symbol_name, '@') : NULL;
	return at && strcmp(at, "@plt") == 0;
}

/* A line that is no address, such as the "," that perf sends, is unknown even where 0 is not. */
static int answer_query(void *context, const char *query, struct symd_error *err)
{
	const struct addr2line *a = context;
	const struct symd_answer unknown = {0}, *answer = &unknown;
	struct bytes word;
	if (!next_address_word(&query, &word)) {
		print_gnu_answer(a, 0, &unknown);
		return 0;
	}

	struct symd_address address = {.module = a->module};
	int r = parse_address_word(word, a->section.elf_addr, a->cli->result, &address, err);
	uint64_t offset = r == 0 ? address.address - a->section.elf_addr : 0;
	if (r == 0 && offset < a->section.size)
		r = symd_symbolize(a->cli->symd, &address, 1, a->demangle ? SYMD_DEMANGLE : 0,
				   a->cli->result, &answer, err);
	if (r < 0 && !is_bad_word(r))
		return r;
	print_gnu_answer(a, offset, is_plt_stub(answer) ? &unknown : answer);
	return 0;
}

static int address_digits(const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);
	struct elf_file elf;
	bool narrow = elf_read_header(memory_of_file(&fd), 0, &elf) == 0 && elf.word_size == 4;
	return narrow ? 8 : 16;
}

static int find_section(struct addr2line *a, const char *name, struct symd_error *err)
{
	const struct symd_match *matches;
	size_t count;
	int r = symd_find(a->module, &name, 1, a->cli->result, &matches, &count, err);
	if (r < 0)
		return r;
	if (count == 0)
		return fail(err, ENXIO, "cannot find section %s", name);
	a->section = matches[0];
	return 0;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct addr2line a = {.cli = cli, .section = {.size = UINT64_MAX}};
	const char *path = "a.out", *section = NULL;
	int style = -1;
	const struct cli_option options[] = {
		{"addresses", NULL, "print each address first", 'a', .flag = &a.addresses},
		{"exe", "FILE", "the binary or debug file; by default a.out", 'e', .text = &path},
		{"functions", NULL, "print function names", 'f', .flag = &a.functions},
		{"inlines", NULL, "also print the functions that the code is inlined in", 'i',
		 .flag = &a.inlines},
		{"section", "NAME", "addresses are offsets into this section", 'j',
		 .text = &section},
		{"pretty-print", NULL, "print one line for each frame", 'p', .flag = &a.pretty},
		{"basenames", NULL, "leave out directories", 's', .flag = &a.basenames},
		{"demangle", "auto|gnu-v3|rust", "demangle C++ and Rust names", 'C',
		 .optional = true, .choice = &style},
		{"target", "NAME", "has no effect: the file says what it is", .letter = 'b'},
		{"recurse-limit", NULL, "has no effect", .letter = 'R'},
		{"no-recurse-limit", NULL, "has no effect", .letter = 'r'},
		{"version", NULL, "show the release", 'v', .take = cli_take_version},
		{0},
	};
	cli_parse(cli, options);
	a.demangle = style >= 0;
	a.address_digits = a.addresses ? address_digits(path) : 0;

	int r = cli_open_module(cli, path, 0, &a.module, err);
	if (r < 0 || (section && (r = find_section(&a, section, err)) < 0))
		return r;
	return answer_queries(cli, answer_query, &a, err);
}

static const struct command command = {
	.name = "addr2line",
	.operands = "[ADDR...]",
	.details = "Prints the source line of each address as GNU addr2line does, from symd's\n"
		   "index. ADDR is hex, or NAME+0x1a. With none, each line of standard input is\n"
		   "one.\n",
	.examples = "  addr2line -Cfipe ./app 0x124a\n",
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS,
	.run = run,
};

int main(int argc, char **argv)
{
	return cli_main(NULL, &command, argc, argv);
}
