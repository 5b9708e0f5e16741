/* A kernel's oops, whose frames have a function's name, an offset and the function's size:
 *
 *   [  123.45] RIP: 0010:ext4_write+0x27/0x40 [ext4]
 *   [  123.45]  ? tcp_sendmsg+0x27/0x40
 *
 * The size tells namesakes and builds apart. The line stays as it is, and the frames follow it. */
#include <ctype.h>

#include "logs/addresses.h"
#include "logs/expand.h"

struct kernel_frame {
	struct bytes word;   /* "NAME+0x27/0x40" */
	struct bytes module; /* empty in the image */
	struct bytes hex_id; /* of the module, with CONFIG_STACKTRACE_BUILD_ID */
	uint64_t offset;
};

static bool is_name_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '.' || c == '$';
}

static bool parse_frame(struct log_line line, struct kernel_frame *ret)
{
	uint64_t size;
	for (const char *at = line.start; skip_past(&at, line.end, "+0x");) {
		const char *plus = at - strlen("+0x"), *start = plus;
		if (!take_hex(&at, line.end, &ret->offset) || !skip_text(&at, line.end, "/0x") ||
		    !take_hex(&at, line.end, &size))
			continue;
		while (start > line.start && is_name_char(start[-1]))
			start--;
		ret->word = between(start, at);
		if (skip_text(&at, line.end, " [")) {
			ret->module = take_until(&at, line.end, " ]");
			skip_blanks(&at, line.end);
			ret->hex_id = take_until(&at, line.end, "]");
		}
		return start < plus;
	}
	return false;
}

/* "Linux version RELEASE", or "CPU: 0 PID: 1 Comm: init Not tainted RELEASE #1 SMP". */
static void note_release(struct filter *filter, struct log_line line)
{
	const char *at = line.start, *end;
	if (skip_past(&at, line.end, "Linux version ")) {
		kernel_files_set_release(filter, take_until(&at, line.end, " "));
	} else if (skip_past(&at, line.end, " Comm: ") && skip_past(&at, line.end, "ainted") &&
		   (end = find_text(at, line.end, " #"))) {
		for (at = end; at > line.start && at[-1] != ' ';)
			at--;
		kernel_files_set_release(filter, between(at, end));
	}
}

/* These say where a thread was stopped. Some architectures start the trace with that place again.
 */
static bool is_interrupted(struct filter *filter, struct log_line line, struct bytes word)
{
	static const char *const labels[] = {"IP: ", "pc : ", "PC is at ", "NIP ", "WARNING: "};
	uint64_t hash = hash_bytes(word.data, word.size);
	for (size_t i = 0; i < COUNT_OF(labels); i++)
		if (find_text(line.start, (const char *)word.data, labels[i]))
			filter->last_pc = hash;
	return hash == filter->last_pc;
}

int expand_kernel_frame(struct filter *filter, struct log_line line)
{
	struct kernel_frame frame = {0};
	note_release(filter, line);
	if (!parse_frame(line, &frame))
		return 0;

	/* An offset of 0 is a pointer to the function, which the kernel found on the stack. */
	bool is_exact = is_interrupted(filter, line, frame.word) || frame.offset == 0;
	enum frame_lack lack = frame.module.size ? LACKS_FILE : LACKS_KERNEL;
	for (size_t i = 0;; i++) {
		struct symd_address address = {.flags = is_exact ? 0 : SYMD_RETURN_ADDRESS};
		int r = kernel_files_candidate(filter, frame.module, frame.hex_id, i,
					       &address.module);
		if (r <= 0)
			return r < 0 ? r : leave_frame(filter, lack);
		if (!address.module)
			continue;
		r = parse_name_word(frame.word, filter->result, &address, filter->err);
		if (!is_bad_word(r))
			return r < 0 ? r : annotate_frame(filter, line, address);
		lack = r == -ENOTUNIQ ? LACKS_UNIQUE_NAME : LACKS_ITS_BUILD;
	}
}
