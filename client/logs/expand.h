/* What the expanders share. Each kind of frame has one, in a file of its own. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/hash.h"
#include "base/intern.h"
#include "logs/filter.h"

/* A longer line is searched only for markup and the frames of sanitizers and glibc. */
#define MAX_FRAME_LINE_SIZE (16 * KIB)

/* Why a frame is left as it is. */
enum frame_lack {
	LACKS_FILE,
	LACKS_SYMBOL,
	LACKS_INDEX,
	LACKS_MAPS,
	LACKS_MAPPING,
	LACKS_KERNEL,
	LACKS_ITS_BUILD,
	LACKS_UNIQUE_NAME,
	LACK_COUNT,
};

/* The files of the kernel that the log speaks of. */
struct kernel_files {
	char release[65]; /* empty until it is known */
	bool has_sought_image;
	struct symd_kernel *kernel; /* NULL if its vmlinux was not found */
	bool has_listed_modules;
	struct buffer module_paths; /* each with its NUL */
};

struct filter {
	const struct filter_options *options;
	struct buffer *out;
	struct symd *symd; /* these two are NULL until a frame needs them */
	struct symd_locator *locator;
	struct symd_result *result;
	struct buffer text; /* scratch */
	struct symd_error *err;
	int failure; /* 0 until a line fails; `err` then has the words */

	uint64_t line_number;
	uint64_t frame_count;
	uint64_t left_counts[LACK_COUNT];

	/* In a trace without numbers, these tell an interrupted frame from a return address. */
	uint64_t top_frame_line; /* 0 until there has been a frame or a heading */
	uint64_t last_pc;        /* a runtime address, or the hash of a kernel's frame */

	struct int_map module_ids; /* from the hash of a file's name to its id in `id_texts` */
	struct interner id_texts;
	struct symd_space *process; /* of `maps` or `pid`; a mapping may have just its path */
	struct kernel_files kernel;

	uint64_t frames_added; /* inlined frames so far in the sanitizer's current stack */

	/* What markup has said of the process. A mapping's `context` is one of `modules`, and its
	 * `file_offset` is an ELF address. */
	struct arena module_memory;
	ARRAY(struct symd_mapped_file *) modules;
	struct int_map module_positions;         /* an id + 1 to a position + 1 */
	ARRAY(struct symd_mapping) new_mappings; /* not yet in `space`, which needs a client */
	struct symd_space *space;
};

/* A line of the log, which may hold any bytes. */
struct log_line {
	const char *start;
	const char *end;     /* where its line ending starts, if it has one */
	const char *newline; /* for the lines that are added */
};

/* Each returns 1 if it has written the line, less its ending, and 0 if the line is not for it. */
int expand_sanitizer_frame(struct filter *filter, struct log_line line);
int expand_glibc_frame(struct filter *filter, struct log_line line);
int expand_markup(struct filter *filter, struct log_line line);
int expand_offset_frame(struct filter *filter, struct log_line line);
int expand_kernel_frame(struct filter *filter, struct log_line line);
int expand_runtime_frame(struct filter *filter, struct log_line line);
int expand_json(struct filter *filter, struct log_line line);

/* Writes a line of plain text, whose frame may be of any kind. `raw` has its ending, if any.
 * Returns 1 if it was for one of the expanders. */
int expand_text_line(struct filter *filter, struct bytes raw);

/* Counts a frame that gets no answer, and returns 0. */
int leave_frame(struct filter *filter, enum frame_lack lack);
/* A program at a fixed address is logged by that, but Breakpad's symbols alone count from 0. Leaves
 * such a frame, and returns 1 for any other. */
int check_base(struct filter *filter, struct symd_address address, uint64_t runtime_addr);
/* Counts a frame by its answer, and returns whether it has one. */
bool count_answer(struct filter *filter, const struct symd_answer *answer);
/* Writes the line, and after it the frames at `address`. Returns 0 if there are none. */
int annotate_frame(struct filter *filter, struct log_line line, struct symd_address address);

/* Sets `process`, if the options name one. */
int filter_read_process(struct filter *filter);
/* Its module is NULL if the file is not to be had. */
int filter_mapped_module(struct filter *filter, const struct symd_mapping *mapping,
			 struct symd_module **ret);

/* These step `*at` past what they find there, and leave it if they return false. */
bool skip_text(const char **at, const char *end, const char *text);
/* Hex after "0x", and otherwise decimal. */
bool take_number(const char **at, const char *end, uint64_t *ret);
/* With or without "0x". */
bool take_hex(const char **at, const char *end, uint64_t *ret);
/* One or more. */
bool skip_blanks(const char **at, const char *end);
/* Past the first `text`, wherever that is. */
bool skip_past(const char **at, const char *end, const char *text);
/* Up to the first of the characters in `stops`, or else `end`. */
struct bytes take_until(const char **at, const char *end, const char *stops);

/* NULL if `text` is not there. */
static inline const char *find_text(const char *start, const char *end, const char *text)
{
	return memmem(start, (size_t)(end - start), text, strlen(text));
}

static inline struct bytes between(const char *start, const char *end)
{
	return bytes_of(start, (size_t)(end - start));
}

static inline void copy_text(struct filter *filter, const char *start, const char *end)
{
	buffer_append(filter->out, start, (size_t)(end - start));
}

/* From a path and a build id in hex, either of which may be empty. `ret` is valid until the next
 * call. False if the id is not hex. */
bool name_file(struct filter *filter, struct bytes path, struct bytes hex_id,
	       struct symd_mapped_file *ret);

/* Sets `symd` and `locator`, unless that has been done. */
int filter_connect(struct filter *filter);

/* Its module is NULL if the file is not to be had. A file that was rebuilt is opened anew. */
int filter_locate(struct filter *filter, const struct symd_mapped_file *file,
		  const struct symd_binary **ret);

/* The answer lasts until the next use of `filter->result`. */
int filter_symbolize(struct filter *filter, struct symd_address address, uint32_t flags,
		     const struct symd_answer **ret);

/* ---- kernel_files.c ---- */

void kernel_files_clear(struct kernel_files *files);

/* From here on the log is of this release, unless the options name one. */
void kernel_files_set_release(struct filter *filter, struct bytes release);

/* Gives candidate number `index` for the kernel module `name`, or for the image if that is empty.
 * Returns 0 after the last. A candidate that cannot be opened is NULL. */
int kernel_files_candidate(struct filter *filter, struct bytes name, struct bytes hex_id,
			   size_t index, struct symd_module **ret);
