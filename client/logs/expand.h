/* What the expanders share. Each kind of frame has one, in a file of its own. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/hash.h"
#include "logs/filter.h"

struct filter {
	const struct filter_options *options;
	struct buffer *out;
	struct symd *symd; /* these two are NULL until a frame needs them */
	struct symd_locator *locator;
	struct symd_result *result;
	struct buffer text; /* scratch */
	struct symd_error *err;
	int failure; /* 0 until a line fails; `err` then has the words */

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

/* These step `*at` past what they find there, and leave it if they return false. */
bool skip_text(const char **at, const char *end, const char *text);
/* Hex after "0x", and otherwise decimal. */
bool take_number(const char **at, const char *end, uint64_t *ret);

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
