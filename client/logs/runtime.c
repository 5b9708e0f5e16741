/* Frames that have only a runtime address, and so need the process's mappings:
 *
 *   PC: @     0x55678615d38b (unknown)      glog and Abseil; without "PC: ", a return address
 *    1# 0x000055678615D38B in ./app         Boost
 *   #1  0x000055678615d38b in ?? ()         gdb
 */
#include <ctype.h>
#include <elf.h>
#include <fcntl.h>

#include "base/line_reader.h"
#include "logs/expand.h"

#define DELETED_SUFFIX " (deleted)"

/* ---- The mappings ---- */

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH". The path points into the line. What lies at a
 * deleted file's path is another file, so only its name is kept. */
static bool parse_mapping(char *line, size_t length, struct symd_mapping *ret)
{
	while (length && isspace((unsigned char)line[length - 1]))
		line[--length] = '\0';
	const char *at = line, *end = line + length;
	uint64_t inode;
	skip_blanks(&at, end);
	if (!take_hex(&at, end, &ret->start) || !skip_text(&at, end, "-") ||
	    !take_hex(&at, end, &ret->end) || !skip_blanks(&at, end) ||
	    take_until(&at, end, " \t").size != strlen("rwxp") || !skip_blanks(&at, end) ||
	    !take_hex(&at, end, &ret->file_offset) || !skip_blanks(&at, end) ||
	    !take_until(&at, end, " \t").size || !skip_blanks(&at, end) ||
	    !take_number(&at, end, &inode) || !skip_blanks(&at, end))
		return false;

	const char *deleted = find_text(at, end, DELETED_SUFFIX);
	if (deleted)
		line[deleted - line] = '\0';
	ret->path = deleted ? basename(at) : at;
	return ret->start < ret->end;
}

/* Other lines are passed over, so smaps and a report that holds the mappings will do. */
static int read_maps(struct filter *filter, const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return fail_errno(filter->err, "cannot open %s", path);

	SCOPED(line_reader) reader = {.fd = fd, .name = path};
	size_t count = 0, length;
	int r;
	while ((r = line_reader_fill(&reader, filter->err)) > 0) {
		for (char *line; (line = line_reader_next(&reader, &length));) {
			struct symd_mapping mapping = {0};
			if (!parse_mapping(line, length, &mapping))
				continue;
			count++;
			if ((r = symd_space_map(filter->process, &mapping, filter->err)) < 0)
				return r;
		}
	}
	if (r == 0 && count == 0)
		return fail(filter->err, EINVAL, "%s has no line like those of /proc/PID/maps",
			    path);
	return r;
}

/* A process is read at once, since it may be gone when its last words arrive. Nothing is unwound in
 * the space of a file, so any machine will do. */
int filter_read_process(struct filter *filter)
{
	const struct filter_options *options = filter->options;
	if (!options->maps && !options->pid)
		return 0;
	int r = filter_connect(filter);
	if (r < 0)
		return r;
	if (options->pid)
		return symd_space_of_process(filter->symd, options->pid, &filter->process,
					     filter->err);
	r = symd_space_new(filter->symd, EM_X86_64, &filter->process, filter->err);
	return r < 0 ? r : read_maps(filter, options->maps);
}

int filter_mapped_module(struct filter *filter, const struct symd_mapping *mapping,
			 struct symd_module **ret)
{
	*ret = mapping->module;
	if (filter->options->pid)
		return 0;
	const struct symd_mapped_file file = {.size = sizeof(file), .path = mapping->path};
	const struct symd_binary *binary;
	int r = filter_locate(filter, &file, &binary);
	if (r == 0)
		*ret = binary->module;
	return r;
}

/* ---- The frames ---- */

struct runtime_frame {
	uint64_t runtime_addr;
	bool is_return_address;
};

/* The stack that follows "PC:" has that address again, below the signal's handler. */
static bool parse_glog(struct filter *filter, struct log_line line, struct runtime_frame *ret)
{
	for (const char *at = line.start; skip_past(&at, line.end, "@");) {
		const char *mark = at - 1;
		if (!skip_blanks(&at, line.end) || !skip_text(&at, line.end, "0x") ||
		    !take_hex(&at, line.end, &ret->runtime_addr) || !skip_blanks(&at, line.end))
			continue;
		if (find_text(line.start, mark, "PC: "))
			filter->last_pc = ret->runtime_addr;
		ret->is_return_address = ret->runtime_addr != filter->last_pc;
		return true;
	}
	return false;
}

static bool parse_boost(UNUSED struct filter *filter, struct log_line line,
			struct runtime_frame *ret)
{
	const char *at = find_text(line.start, line.end, "# 0x");
	ret->is_return_address = true;
	return at && at > line.start && isdigit((unsigned char)at[-1]) &&
	       skip_text(&at, line.end, "# ") && take_hex(&at, line.end, &ret->runtime_addr);
}

static bool parse_gdb(UNUSED struct filter *filter, struct log_line line, struct runtime_frame *ret)
{
	const char *end = find_text(line.start, line.end, " in ?? ("), *at;
	uint64_t number;
	if (!end || !(at = memrchr(line.start, '#', (size_t)(end - line.start))) ||
	    !skip_text(&at, end, "#") || !take_number(&at, end, &number))
		return false;
	ret->is_return_address = number;
	return skip_blanks(&at, end) && take_hex(&at, end, &ret->runtime_addr) && at == end;
}

int expand_runtime_frame(struct filter *filter, struct log_line line)
{
	struct runtime_frame frame;
	if (!parse_glog(filter, line, &frame) && !parse_boost(filter, line, &frame) &&
	    !parse_gdb(filter, line, &frame))
		return 0;
	if (!filter->process)
		return leave_frame(filter, LACKS_MAPS);

	const struct symd_mapping *found =
		symd_space_find(filter->process, frame.runtime_addr - frame.is_return_address);
	if (!found || !found->path)
		return leave_frame(filter, LACKS_MAPPING);
	struct symd_mapping mapping = *found;
	int r = filter_mapped_module(filter, found, &mapping.module);
	if (r < 0 || !mapping.module)
		return r < 0 ? r : leave_frame(filter, LACKS_FILE);
	uint32_t flags = frame.is_return_address ? SYMD_RETURN_ADDRESS : 0;
	return annotate_frame(filter, line,
			      symd_mapping_address(&mapping, frame.runtime_addr, flags));
}
