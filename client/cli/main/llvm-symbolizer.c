/* Stands in for llvm-symbolizer. docs/drop-ins.md lists what its callers rely on. */
#include <ctype.h>
#include <inttypes.h>

#include "base/debug_id.h"
#include "cli/commands.h"
#include "logs/addresses.h"
#include "render/json.h"
#include "render/own_name.h"

#define SPACE " \t"
#define BUILD_ID_PREFIX "BUILDID:"

enum style {
	STYLE_LLVM,
	STYLE_GNU,
	STYLE_JSON
};
enum functions {
	FUNCTIONS_LINKAGE,
	FUNCTIONS_SHORT,
	FUNCTIONS_NONE
};
enum verb {
	VERB_CODE,
	VERB_DATA,
	VERB_FRAME
};

struct symbolizer {
	struct cli *cli;
	bool addresses, basenames, demangle, inlines, pretty, verbose;
	int style;
	int functions;
	const char *folder; /* which paths are to be relative to; or NULL */
	struct buffer name; /* of the frame that is being printed, if that is a short one */
	/* For the answer with SYMD_START_FILES; NULL unless they are printed. */
	struct symd_result *starts;
	uint64_t adjustment;
	const char *module_name; /* of every query, or NULL */
};

struct llvm_query {
	enum verb verb;
	const char *module_name;
	bool has_address;
	uint64_t address;
	const char *problem;
	const struct symd_answer *answer;
	const struct symd_answer *starts; /* or NULL */
};

/* ---- Printing ---- */

static uint32_t frame_count(const struct symbolizer *s, const struct symd_answer *answer)
{
	return s->inlines ? MAX(answer->frame_count, 1) : 1;
}

static const char *shown_path(const struct symbolizer *s, const char *path)
{
	if (s->basenames)
		return basename(path);
	bool is_below = s->folder && starts_with(path, s->folder) && path[strlen(s->folder)] == '/';
	return is_below ? path + strlen(s->folder) + 1 : path;
}

static const char *shown_name(struct symbolizer *s, const char *name)
{
	if (s->functions != FUNCTIONS_SHORT)
		return s->functions == FUNCTIONS_NONE ? NULL : name;
	struct bytes own = own_name(name);
	s->name.size = 0;
	buffer_append(&s->name, own.data, own.size);
	return buffer_text(&s->name);
}

/* LLVM takes the physical frame's linkage name from its symbol. With inlining off, its own style
 * gives the physical frame's name to the innermost line. */
static struct symd_frame frame_at(struct symbolizer *s, const struct symd_answer *answer,
				  uint32_t i)
{
	if (answer->frame_count == 0)
		return (struct symd_frame){0};

	struct symd_frame frame = answer->frames[i];
	const struct symd_frame *physical = &answer->frames[answer->frame_count - 1];
	bool is_short = s->functions == FUNCTIONS_SHORT;
	if (!is_short && (&answer->frames[i] == physical || (!s->inlines && s->style != STYLE_GNU)))
		frame.function = answer->symbol_name ? answer->symbol_name : physical->function;
	frame.function = frame.function ? shown_name(s, frame.function) : NULL;
	frame.file = frame.file ? shown_path(s, frame.file) : NULL;
	return frame;
}

static const char *start_file_at(const struct symbolizer *s, const struct llvm_query *query,
				 uint32_t i)
{
	/* A module can gain a part between two lookups. */
	const struct symd_answer *starts = query->starts;
	if (!starts || i >= starts->frame_count ||
	    starts->frame_count != query->answer->frame_count)
		return "";
	return starts->frames[i].file ? shown_path(s, starts->frames[i].file) : "";
}

static bool has_start_address(const struct symbolizer *s, const struct symd_answer *answer,
			      uint32_t i)
{
	return answer->symbol_name && i + 1 == frame_count(s, answer);
}

static void print_position(const struct symbolizer *s, struct symd_frame frame)
{
	struct buffer *out = &s->cli->console.out;
	buffer_append_char(out, ':');
	text_append_decimal(out, frame.line);
	if (s->style == STYLE_LLVM) {
		buffer_append_char(out, ':');
		text_append_decimal(out, frame.column);
	} else if (frame.discriminator) {
		buffer_printf(out, " (discriminator %u)", frame.discriminator);
	}
}

/* `start_address` may be NULL. */
static void print_details(struct buffer *out, struct symd_frame frame, const char *start_file,
			  const uint64_t *start_address)
{
	if (frame.start_line) {
		buffer_append_text(out, "\n  Function start filename: ");
		text_append_escaped(out, start_file);
		buffer_printf(out, "\n  Function start line: %u", frame.start_line);
	}
	if (start_address)
		buffer_printf(out, "\n  Function start address: 0x%" PRIx64, *start_address);
	buffer_printf(out, "\n  Line: %u\n  Column: %u", frame.line, frame.column);
	if (frame.discriminator)
		buffer_printf(out, "\n  Discriminator: %u", frame.discriminator);
}

static void print_frame(struct symbolizer *s, const struct llvm_query *query, uint32_t i)
{
	const struct symd_answer *answer = query->answer;
	struct buffer *out = &s->cli->console.out;
	struct symd_frame frame = frame_at(s, answer, i);
	if (s->functions != FUNCTIONS_NONE) {
		buffer_append_text(out, s->pretty && i ? " (inlined by) " : "");
		text_append_escaped(out, frame.function ? frame.function : "??");
		buffer_append_text(out, s->pretty ? " at " : "\n");
	}
	buffer_append_text(out, s->verbose ? "  Filename: " : "");
	text_append_escaped(out, frame.file ? frame.file : "??");
	bool shows_start = s->style == STYLE_LLVM && has_start_address(s, answer, i);
	if (s->verbose)
		print_details(out, frame, start_file_at(s, query, i),
			      shows_start ? &answer->symbol_start : NULL);
	else
		print_position(s, frame);
	buffer_append_char(out, '\n');
}

static void print_text(struct symbolizer *s, const struct llvm_query *query)
{
	struct buffer *out = &s->cli->console.out;
	const struct symd_answer *answer = query->answer;
	if (s->addresses && query->has_address)
		buffer_printf(out, "0x%" PRIx64 "%s", query->address, s->pretty ? ": " : "\n");

	if (query->verb == VERB_CODE) {
		for (uint32_t i = 0; i < frame_count(s, answer); i++)
			print_frame(s, query, i);
	} else if (query->verb == VERB_DATA) {
		text_append_escaped(out, answer->symbol_name ? answer->symbol_name : "??");
		buffer_printf(out, "\n%" PRIu64 " %" PRIu64 "\n??:?\n", answer->symbol_start,
			      answer->symbol_size);
	} else {
		buffer_append_text(out, "??\n");
	}
	if (s->style == STYLE_LLVM)
		buffer_append_char(out, '\n');
}

static void print_frames_json(struct symbolizer *s, const struct llvm_query *query)
{
	const struct symd_answer *answer = query->answer;
	struct buffer *out = &s->cli->console.out;
	json_open(out, "Symbol", '[');
	for (uint32_t i = 0; i < frame_count(s, answer); i++) {
		struct symd_frame frame = frame_at(s, answer, i);
		json_open(out, NULL, '{');
		json_number(out, "Column", frame.column);
		json_number(out, "Discriminator", frame.discriminator);
		json_string(out, "FileName", frame.file ? frame.file : "");
		json_string(out, "FunctionName", frame.function ? frame.function : "");
		json_number(out, "Line", frame.line);
		if (has_start_address(s, answer, i))
			json_address(out, "StartAddress", answer->symbol_start);
		else
			json_string(out, "StartAddress", "");
		json_string(out, "StartFileName", start_file_at(s, query, i));
		json_number(out, "StartLine", frame.start_line);
		json_close(out, "}");
	}
	json_close(out, "]");
}

static void print_json(struct symbolizer *s, const struct llvm_query *query)
{
	struct buffer *out = &s->cli->console.out;
	const struct symd_answer *answer = query->answer;
	json_open(out, NULL, '{');
	if (query->has_address)
		json_address(out, "Address", query->address);
	json_string(out, "ModuleName", query->module_name);
	if (query->problem) {
		json_open(out, "Error", '{');
		json_string(out, "Message", query->problem);
		json_close(out, "}");
	} else if (query->verb == VERB_DATA) {
		json_open(out, "Data", '{');
		json_string(out, "Name", answer->symbol_name ? answer->symbol_name : "");
		json_address(out, "Size", answer->symbol_size);
		json_address(out, "Start", answer->symbol_start);
		json_close(out, "}");
	} else if (query->verb == VERB_FRAME) {
		json_open(out, "Frame", '[');
		json_close(out, "]");
	} else {
		print_frames_json(s, query);
	}
	json_close(out, s->cli->arg_count ? "}" : "}\n");
}

/* ---- Queries: [CODE|DATA|FRAME] [MODULE] ADDRESS ---- */

static enum verb take_verb(char **at)
{
	static const char *const verbs[] = {"CODE ", "DATA ", "FRAME "};
	for (size_t i = 0; i < COUNT_OF(verbs); i++)
		if (starts_with(*at, verbs[i])) {
			*at += strlen(verbs[i]);
			return (enum verb)i;
		}
	return VERB_CODE;
}

/* pprof never quotes a path, so one without quotes reaches to the last word. */
static const char *take_module_name(char **at)
{
	char *name = *at + strspn(*at, SPACE);
	name += starts_with(name, "FILE:") ? strlen("FILE:") : 0;
	bool quoted = *name == '"' || *name == '\'';
	char *end = quoted ? strchr(name + 1, *name) : strrchr(name, ' ');
	end = end ? end : name + strlen(name);
	*at = end + (*end != '\0');
	while (!quoted && end > name && isspace((unsigned char)end[-1]))
		end--;
	*end = '\0';
	return name + quoted;
}

/* Unlike addr2line, it takes a number without "0x" for decimal. */
static bool parse_number(const char *text, uint64_t *ret)
{
	char *end;
	errno = 0;
	*ret = strtoull(text, &end, 0);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

/* Leaves `ret` empty unless the name is a build id or a debug id. */
static int parse_module_id(struct cli *cli, const char *name, struct buffer *ret,
			   struct symd_error *err)
{
	if (!starts_with(name, BUILD_ID_PREFIX))
		return 0;
	name += strlen(BUILD_ID_PREFIX);
	if (!is_debug_id(name)) {
		if (!text_parse_hex(name, ret))
			ret->size = 0;
		return 0;
	}

	struct symd_module *module;
	int r = cli_connect(cli, err);
	if (r < 0 || (r = symd_module_open_debug_id(cli->symd, name, &module, err)) < 0)
		return r;
	size_t size;
	const uint8_t *build_id = symd_module_build_id(module, &size);
	buffer_append(ret, build_id, size);
	symd_module_close(module);
	return ret->failed ? fail_memory(err, "opening a module") : 0;
}

static int look_up(struct symbolizer *s, struct llvm_query *query, const char *word,
		   struct symd_error *err)
{
	SCOPED(buffer) id = {0};
	const struct symd_binary *binary;
	int r = parse_module_id(s->cli, query->module_name, &id, err);
	if (r == 0)
		r = cli_locate(s->cli, id.size ? "" : query->module_name, buffer_bytes(&id),
			       SYMD_LOCATE_IF_CHANGED, &binary, err);
	if (r < 0)
		return r;
	query->problem = binary->problem;
	if (!binary->module || query->verb == VERB_FRAME)
		return 0;

	struct symd_address address = {.module = binary->module,
				       .address = query->address - s->adjustment,
				       .flags = query->verb == VERB_DATA ? SYMD_DATA : 0};
	if (!query->has_address)
		r = parse_name_word(bytes_of(word, strlen(word)), s->cli->result, &address, err);
	if (r < 0)
		return is_bad_word(r) ? 0 : r;
	if (s->starts && query->verb == VERB_CODE &&
	    (r = symd_symbolize(s->cli->symd, &address, 1, SYMD_START_FILES, s->starts,
				&query->starts, err)) < 0)
		return r;
	bool demangles =
		s->demangle || (s->functions == FUNCTIONS_SHORT && query->verb == VERB_CODE);
	return symd_symbolize(s->cli->symd, &address, 1, demangles ? SYMD_DEMANGLE : 0,
			      s->cli->result, &query->answer, err);
}

static int answer_query(void *context, const char *text, struct symd_error *err)
{
	struct symbolizer *s = context;
	AUTO_FREE char *copy = strdup(text);
	char *line = copy;
	if (!copy)
		return fail_memory(err, "reading a query");
	for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]);)
		*--end = '\0';

	struct llvm_query query = {.verb = take_verb(&line), .answer = &(struct symd_answer){0}};
	query.module_name = s->module_name ? s->module_name : take_module_name(&line);
	char *word = line + strspn(line, SPACE);
	word[strcspn(word, SPACE)] = '\0';
	query.has_address = parse_number(word, &query.address);
	int r = *word ? look_up(s, &query, word, err) : 0;
	if (r == 0)
		(s->style == STYLE_JSON ? print_json : print_text)(s, &query);
	return r;
}

/* ---- The program ---- */

/* LLVM does not require the directory to exist. */
static void take_debug_dir(struct cli *cli, const char *value)
{
	if (access(value, X_OK) == 0)
		cli_take_debug_dir(cli, value);
}

static int answer_all(struct symbolizer *s, struct symd_error *err)
{
	struct cli *cli = s->cli;
	bool is_array = s->style == STYLE_JSON && cli->arg_count;
	buffer_append_text(&cli->console.out, is_array ? "[" : "");
	int r = answer_queries(cli, answer_query, s, err);
	buffer_append_text(&cli->console.out, is_array ? "]\n" : "");
	return r == 0 && s->name.failed ? fail_memory(err, "shortening a name") : r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct symbolizer s = {.cli = cli, .demangle = true, .inlines = true};
	const char *build_id = NULL, *adjustment = NULL;
	bool markup = false, relative = false;
	const struct cli_option options[] = {
		{"obj", "FILE", "the module of every query", 'e', .text = &s.module_name},
		{"exe", "FILE", .text = &s.module_name},
		{"build-id", "HEX", "likewise, by its build id", .text = &build_id},
		{"output-style", "LLVM|GNU|JSON", "how to print answers", .choice = &s.style},
		{"addresses", NULL, "print each address first", 'a', .flag = &s.addresses},
		{"print-address", .flag = &s.addresses},
		{"pretty-print", NULL, "print one line for each frame", 'p', .flag = &s.pretty},
		{"basenames", NULL, "leave out directories", 's', .flag = &s.basenames},
		{"relativenames", NULL, "leave out the current directory", .flag = &relative},
		{"verbose", NULL, "print each fact on a line of its own", .flag = &s.verbose},
		{"functions", "linkage|short|none", "which names to print", 'f', .optional = true,
		 .choice = &s.functions},
		{"demangle", "BOOL", .letter = 'C', .optional = true, .flag = &s.demangle},
		{"no-demangle", NULL, "leave names as they are linked", .flag = &s.demangle,
		 .inverted = true},
		{"inlines", .letter = 'i', .flag = &s.inlines},
		{"inlining", "BOOL", .optional = true, .flag = &s.inlines},
		{"no-inlines", NULL, "print one frame", .flag = &s.inlines, .inverted = true},
		{"adjust-vma", "OFFSET", "subtract this from each address", .text = &adjustment},
		{"debug-file-directory", "DIR", "also look here for debug files",
		 .take = take_debug_dir},
		{"fallback-debug-path", "DIR", .take = take_debug_dir},
		{"filter-markup", NULL, "copy a log, as symctl filter does", .flag = &markup},
		{"default-arch", .value = "ARCH"},
		{"cache-size", .value = "SIZE"},
		{"use-symbol-table", "BOOL", .optional = true},
		{.name = "relative-address"}, /* LLVM takes the base of every ELF file for 0 */
		{.name = "debuginfod"},
		{.name = "no-debuginfod"},
		{"version", NULL, "show the release", 'v', .take = cli_take_version},
		{0},
	};
	cli_parse(cli, options);
	if (adjustment && !parse_number(adjustment, &s.adjustment))
		cli_usage_error(cli, "--adjust-vma takes a number, not '%s'", adjustment);
	if (markup)
		return cli_filter(cli, s.demangle ? SYMD_DEMANGLE : 0, err);

	AUTO_FREE char *folder = relative ? getcwd(NULL, 0) : NULL;
	s.folder = folder;
	SCOPED(buffer) id_name = {0};
	if (build_id) {
		buffer_printf(&id_name, BUILD_ID_PREFIX "%s", build_id);
		s.module_name = buffer_text(&id_name);
	} else if (s.module_name && *s.module_name == '=') {
		s.module_name++; /* -e=FILE */
	}

	if ((s.verbose || s.style == STYLE_JSON) && !(s.starts = symd_result_new()))
		return fail_memory(err, "starting");
	int r = answer_all(&s, err);
	symd_result_free(s.starts);
	buffer_clear(&s.name);
	return r;
}

static const struct command command = {
	.name = "llvm-symbolizer",
	.operands = "[QUERY...]",
	.details = "Answers queries as llvm-symbolizer does, from symd's index. A query is\n"
		   "\"[CODE|DATA|FRAME] MODULE ADDRESS\"; with --obj it has no MODULE. MODULE\n"
		   "is a path or BUILDID:HEX. With no QUERY, each line of standard input is\n"
		   "one.\n",
	.examples = "  llvm-symbolizer --obj=./app 0x124a\n"
		    "  echo 'DATA ./app 0x4040' | llvm-symbolizer --output-style=JSON\n",
	.max_operands = ANY_NUMBER,
	.single_dash = true,
	.run = run,
};

int main(int argc, char **argv)
{
	return cli_main(NULL, &command, argc, argv);
}
