#include <elf.h>
#include <inttypes.h>

#include "cli/commands.h"
#include "render/json.h"
#include "render/print.h"

#define ALL_PARTS (SYMD_PART_SYMBOLS | SYMD_PART_LINES | SYMD_PART_UNWIND)

/* NULL for one that is not listed. */
static const char *machine_name(uint32_t machine)
{
	static const char *const names[] = {
		[EM_X86_64] = "x86-64", [EM_AARCH64] = "aarch64", [EM_386] = "i386",
		[EM_ARM] = "arm",       [EM_RISCV] = "riscv",     [EM_PPC64] = "ppc64",
		[EM_PPC] = "ppc",       [EM_S390] = "s390",       [EM_MIPS] = "mips",
	};
	return machine < COUNT_OF(names) ? names[machine] : NULL;
}

static void print_lines(struct buffer *out, const char *prefix, const char *text)
{
	while (text && *text) {
		int length = (int)strcspn(text, "\n");
		print_line(out, "%s%.*s", prefix, length, text);
		text += length + (text[length] == '\n');
	}
}

static void print_part(struct buffer *out, const struct symd_part_info *part)
{
	buffer_printf(out, "\n%s: %" PRIu64 " entries, ", part->name, part->item_count);
	print_size(out, part->size);
	print_list(out, ", from ", ", ", part->inputs);
	buffer_append_text(out, part->shared ? "; shared by all users\n" : "\n");
	print_lines(out, "  ", part->sources);
	print_lines(out, "  note: ", part->notes);
}

static void print_info(struct buffer *out, struct bytes build_id,
		       const struct symd_module_info *info)
{
	buffer_append_text(out, "build id    ");
	text_append_hex(out, build_id);
	if (machine_name(info->machine))
		buffer_printf(out, "\nmachine     %s", machine_name(info->machine));
	else if (info->machine)
		buffer_printf(out, "\nmachine     %u", info->machine);
	buffer_printf(out, "\nstatus      %s\n", symd_status_name(info->status));
	print_lines(out, "reason      ", info->reason);
	print_lines(out, "lacks       ", info->wanted);

	for (size_t i = 0; info->parts[i]; i++)
		print_part(out, info->parts[i]);
	if (*info->searched)
		buffer_append_text(out, "\nsearched:\n");
	print_lines(out, "  ", info->searched);
}

static void print_part_json(struct buffer *out, const struct symd_part_info *part)
{
	json_open(out, part->name, '{');
	json_number(out, "size", part->size);
	json_number(out, "item_count", part->item_count);
	print_list_json(out, "inputs", part->inputs);
	json_bool(out, "shared", part->shared);
	json_lines(out, "sources", part->sources);
	json_lines(out, "notes", part->notes);
	json_close(out, "}");
}

static void print_info_json(struct buffer *out, struct bytes build_id,
			    const struct symd_module_info *info)
{
	json_open(out, NULL, '{');
	json_hex(out, "build_id", build_id);
	json_string(out, "status", symd_status_name(info->status));
	json_string(out, "reason", info->reason);
	json_string(out, "machine", machine_name(info->machine));
	json_known_number(out, "e_machine", info->machine);
	json_number(out, "generation", info->generation);
	json_open(out, "parts", '{');
	for (size_t i = 0; info->parts[i]; i++)
		print_part_json(out, info->parts[i]);
	json_close(out, "}");
	json_lines(out, "wanted", info->wanted);
	json_lines(out, "searched", info->searched);
	json_close(out, "}\n");
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool json = false, no_build = false;
	const struct cli_option options[] = {
		{"json", NULL, "print one JSON object", .flag = &json},
		{"no-build", NULL, "build no part but the symbols", .flag = &no_build},
		{0},
	};
	cli_parse(cli, options);

	struct symd_module *module;
	const struct symd_module_info *info;
	int r = cli_open_module(cli, cli->args[0], 0, &module, err);
	if (r < 0 || (r = symd_module_describe(module, no_build ? 0 : ALL_PARTS, cli->result, &info,
					       err)) < 0)
		return r;
	if (info->status == SYMD_UNKNOWN_MODULE)
		return fail(err, ENOENT,
			    "%s is neither a file nor a build id that the daemon knows",
			    cli->args[0]);

	(json ? print_info_json : print_info)(&cli->console.out, build_id_of(module), info);
	return 0;
}

const struct command info_command = {
	.name = "info",
	.operands = "MODULE",
	.summary = "what is known of a module, and from where",
	.details = "Indexes MODULE, a path or a build id, and says what went into each part of\n"
		   "the index, what could not be read, which files it lacks and where they were\n"
		   "looked for.\n",
	.examples = "  symctl info ./app\n"
		    "  symctl info --debug-dir ~/debug --json /usr/bin/python3\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_TIMEOUT | TAKES_SERVER,
	.run = run,
};
