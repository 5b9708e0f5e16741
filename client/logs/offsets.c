/* Frames that name a module and a place in it. The line stays as it is, and the frames follow it.
 *
 *   #01 pc 0000000000002379  /data/app/x.so (BuildId: f402)     Android
 *   #1  0x000055d0c0de2379 n/a (app + 0x2379)                   systemd-coredump
 *   C  [libx.so+0x2379]                                         the JVM
 *    1  app + 0x2379                                            Breakpad
 *   segfault at 8 ip 55a935c7b38b ... in app[238b,55a935c7b000+2000]     dmesg
 */
#include <ctype.h>
#include <elf.h>

#include "logs/expand.h"

#define SMALLEST_PAGE (4 * KIB)
#define LARGEST_PAGE (64 * KIB)

enum frame_origin {
	FROM_ZERO, /* an ELF address */
	FROM_BASE,
	FROM_MAPPING,
};

struct offset_frame {
	struct bytes path;
	struct bytes hex_id;
	uint64_t offset;
	enum frame_origin origin;
	bool is_return_address;
	struct bytes symbol; /* that the log says it is in; may be empty */
	/* With FROM_MAPPING. */
	uint64_t mapping_size;
	uint64_t file_offset;
	bool has_file_offset;
};

/* ---- Reading them ---- */

static bool parse_android(UNUSED struct filter *filter, struct log_line line,
			  struct offset_frame *ret)
{
	const char *pc = find_text(line.start, line.end, " pc "), *at = pc;
	while (at && at > line.start && (isdigit((unsigned char)at[-1]) || at[-1] == ' '))
		at--;
	if (!at || at == pc || at == line.start || at[-1] != '#')
		return false;
	at = pc + strlen(" pc");
	if (!skip_blanks(&at, line.end) || !take_hex(&at, line.end, &ret->offset) ||
	    !skip_blanks(&at, line.end))
		return false;

	const char *remarks = find_text(at, line.end, " ("), *end = remarks ? remarks : line.end;
	while (end > at && isspace((unsigned char)end[-1]))
		end--;
	skip_past(&at, end, ".apk!");
	ret->path = between(at, end);
	if (skip_past(&at, line.end, "(BuildId: "))
		ret->hex_id = take_until(&at, line.end, ")");
	return true;
}

/* Steps past "#3 0x55d0c0de2379 ", after whatever a logger put before it. */
static bool skip_numbered_address(const char **at, const char *end, uint64_t *ret_number)
{
	uint64_t address;
	while (skip_past(at, end, "#"))
		if (take_number(at, end, ret_number) && skip_blanks(at, end) &&
		    skip_text(at, end, "0x") && take_hex(at, end, &address) && skip_blanks(at, end))
			return true;
	return false;
}

/* Reads "PATH + 0xOFFSET", and steps past it. */
static bool take_spaced_offset(const char **at, const char *end, struct offset_frame *ret)
{
	const char *plus = find_text(*at, end, " + 0x");
	if (!plus)
		return false;
	ret->path = between(*at, plus);
	ret->origin = FROM_BASE;
	*at = plus + strlen(" + ");
	return take_hex(at, end, &ret->offset);
}

static bool parse_coredump(struct filter *filter, struct log_line line, struct offset_frame *ret)
{
	const char *at = line.start;
	uint64_t number;
	if (!skip_numbered_address(&at, line.end, &number))
		return false;
	const char *name = at;
	if (!skip_past(&at, line.end, " ("))
		return false;
	ret->symbol = between(name, at - strlen(" ("));
	if (!take_spaced_offset(&at, line.end, ret) || !skip_text(&at, line.end, ")"))
		return false;

	ret->is_return_address = number && filter->line_number != filter->top_frame_line;
	if (skip_text(&name, line.end, "__restore_rt ")) {
		ret->is_return_address = false;
		filter->top_frame_line = filter->line_number + 1;
	}
	return true;
}

static bool parse_jvm(struct filter *filter, struct log_line line, struct offset_frame *ret)
{
	const char *at = line.start;
	if (find_text(at, line.end, "Native frames:") ||
	    find_text(at, line.end, "Problematic frame:"))
		filter->top_frame_line = filter->line_number + 1;
	if (!skip_past(&at, line.end, "C  [") && !skip_past(&at, line.end, "V  ["))
		return false;
	const char *plus = find_text(at, line.end, "+0x");
	if (!plus)
		return false;
	ret->path = between(at, plus);
	at = plus + 1;
	if (!take_hex(&at, line.end, &ret->offset) || !skip_text(&at, line.end, "]"))
		return false;

	if (!filter->top_frame_line)
		filter->top_frame_line = filter->line_number;
	ret->origin = FROM_BASE;
	ret->is_return_address = filter->line_number != filter->top_frame_line;
	return true;
}

/* The frame's number is the last one that has two spaces after it. "app!main + 0x1a" has its name
 * already, and an offset from that. */
static bool parse_breakpad(UNUSED struct filter *filter, struct log_line line,
			   struct offset_frame *ret)
{
	const char *at = find_text(line.start, line.end, " + 0x");
	if (!at)
		return false;
	while (at - line.start >= 3 &&
	       !(isdigit((unsigned char)at[-3]) && at[-2] == ' ' && at[-1] == ' '))
		at--;
	if (at - line.start < 3)
		return false;

	for (const char *digit = at - 2; digit > line.start && isdigit((unsigned char)digit[-1]);)
		ret->is_return_address |= *--digit != '0';
	if (!take_spaced_offset(&at, line.end, ret))
		return false;
	skip_blanks(&at, line.end);
	return at == line.end && !memchr(ret->path.data, '!', ret->path.size);
}

/* Older kernels leave out the file offset. */
static bool parse_dmesg(UNUSED struct filter *filter, struct log_line line,
			struct offset_frame *ret)
{
	const char *at = line.start, *end = line.end;
	uint64_t ip, start;
	if ((!skip_past(&at, end, " ip:") && !skip_past(&at, end, " ip ")) ||
	    !take_hex(&at, end, &ip) || !skip_text(&at, end, " sp") || !skip_past(&at, end, " in "))
		return false;
	ret->path = take_until(&at, end, "[");
	if (!skip_text(&at, end, "[") || !take_hex(&at, end, &start))
		return false;
	ret->file_offset = start;
	ret->has_file_offset = skip_text(&at, end, ",");
	if ((ret->has_file_offset && !take_hex(&at, end, &start)) || !skip_text(&at, end, "+") ||
	    !take_hex(&at, end, &ret->mapping_size))
		return false;
	ret->origin = FROM_MAPPING;
	ret->offset = ip - start;
	return skip_text(&at, end, "]") && ret->offset < ret->mapping_size;
}

/* ---- Finding the module ---- */

static uint64_t name_key(struct bytes path)
{
	const uint8_t *slash = memrchr(path.data, '/', path.size);
	size_t skip = slash ? (size_t)(slash + 1 - path.data) : 0;
	return hash_bytes(path.data + skip, path.size - skip) | 1;
}

/* systemd-coredump lists "Module NAME with build-id HEX" before the stacks of each process. */
static int note_module_id(struct filter *filter, struct log_line line)
{
	const char *at = line.start, *with = find_text(at, line.end, " with build-id");
	if (find_text(at, line.end, " dumped core."))
		int_map_reset(&filter->module_ids);
	if (!with || !skip_past(&at, with, "odule "))
		return 0;
	uint64_t *id = int_map_at(&filter->module_ids, name_key(between(at, with)));
	at = with + strlen(" with build-id");
	skip_text(&at, line.end, ":");
	skip_blanks(&at, line.end);
	struct bytes hex = take_until(&at, line.end, " \t.");
	if (id)
		*id = intern_string(&filter->id_texts, (const char *)hex.data, hex.size);
	return id && !filter->id_texts.data.failed ? 0 : fail_memory(filter->err, "reading a log");
}

/* A bare name may be that of a file in the process's mappings. */
static const struct symd_mapping *find_mapping_named(const struct filter *filter, struct bytes name)
{
	size_t count = 0;
	const struct symd_mapping *mappings =
		filter->process ? symd_space_mappings(filter->process, &count) : NULL;
	for (size_t i = 0; i < count; i++) {
		const char *own = basename(mappings[i].path ? mappings[i].path : "");
		if (bytes_equal(bytes_of(own, strlen(own)), name))
			return &mappings[i];
	}
	return NULL;
}

static int find_module(struct filter *filter, const struct offset_frame *frame,
		       struct symd_module **ret)
{
	const char *noted =
		interned_string(&filter->id_texts,
				(uint32_t)int_map_get(&filter->module_ids, name_key(frame->path)));
	struct bytes hex_id = frame->hex_id.size ? frame->hex_id : bytes_of(noted, strlen(noted));
	const struct symd_mapping *mapping =
		hex_id.size ? NULL : find_mapping_named(filter, frame->path);
	if (mapping)
		return filter_mapped_module(filter, mapping, ret);

	struct symd_mapped_file file;
	const struct symd_binary *binary;
	if (!name_file(filter, frame->path, hex_id, &file))
		return 0;
	int r = filter_locate(filter, &file, &binary);
	if (r == 0)
		*ret = binary->module;
	return r;
}

/* ---- Placing the frame in it ---- */

/* Where a mapping of that size starts, if it can be of only one segment of code. */
static uint64_t find_mapping_start(const struct symd_segment *segments, size_t count, uint64_t size)
{
	for (uint64_t page = SMALLEST_PAGE; page <= LARGEST_PAGE; page *= 4) {
		uint64_t found = SYMD_NO_ADDRESS;
		size_t fit_count = 0;
		for (size_t i = 0; i < count; i++) {
			const struct symd_segment *s = &segments[i];
			uint64_t start = s->elf_addr & -page;
			uint64_t end = (s->elf_addr + s->memory_size + page - 1) & -page;
			if ((s->flags & PF_X) && end - start == size && fit_count++ == 0)
				found = start;
		}
		if (fit_count)
			return fit_count == 1 ? found : SYMD_NO_ADDRESS;
	}
	return SYMD_NO_ADDRESS;
}

/* Returns 1 if there is an address. */
static int place_frame(struct filter *filter, const struct offset_frame *frame,
		       struct symd_address *address)
{
	address->address = frame->offset;
	address->flags = frame->is_return_address ? SYMD_RETURN_ADDRESS : 0;
	if (frame->origin == FROM_ZERO)
		return 1;

	const struct symd_segment *segments;
	size_t count;
	int r = symd_list_segments(address->module, filter->result, &segments, &count, filter->err);
	if (r < 0 || count == 0)
		return r;
	if (frame->has_file_offset && segments->file_size) {
		address->address = frame->file_offset;
		address->flags |= SYMD_FILE_OFFSET;
		return 1;
	}
	uint64_t start = frame->origin == FROM_BASE
				 ? segments->elf_addr & -(uint64_t)SMALLEST_PAGE
				 : find_mapping_start(segments, count, frame->mapping_size);
	address->address += start;
	return start != SYMD_NO_ADDRESS;
}

/* Few of these logs have build ids. Returns 0 if the frame's symbol lies elsewhere in the file. */
static int check_symbol(struct filter *filter, struct bytes symbol, struct symd_address address)
{
	AUTO_FREE char *name = symbol.size ? strndup((const char *)symbol.data, symbol.size) : NULL;
	const struct symd_match *matches;
	size_t count = 0;
	int r = name ? symd_find(address.module, &(const char *){name}, 1, filter->result, &matches,
				 &count, filter->err)
		     : 0;
	for (size_t i = 0; r == 0 && i < count; i++)
		r = !matches[i].size || address.address - matches[i].elf_addr <= matches[i].size;
	return r ? r : count == 0;
}

static int expand(struct filter *filter, struct log_line line, const struct offset_frame *frame)
{
	struct symd_address address = {0};
	int r = find_module(filter, frame, &address.module);
	if (r < 0 || !address.module)
		return r < 0 ? r : leave_frame(filter, LACKS_FILE);
	r = place_frame(filter, frame, &address);
	if (r > 0)
		r = check_symbol(filter, frame->symbol, address);
	if (r <= 0)
		return r < 0 ? r : leave_frame(filter, LACKS_ITS_BUILD);
	return annotate_frame(filter, line, address);
}

int expand_offset_frame(struct filter *filter, struct log_line line)
{
	static bool (*const parsers[])(struct filter *, struct log_line, struct offset_frame *) = {
		parse_android, parse_coredump, parse_jvm, parse_breakpad, parse_dmesg,
	};
	for (size_t i = 0; i < COUNT_OF(parsers); i++) {
		struct offset_frame frame = {0};
		if (parsers[i](filter, line, &frame) && frame.path.size)
			return expand(filter, line, &frame);
	}
	return note_module_id(filter, line);
}
