/* Copies a log and expands the frames in it. Each kind of frame has a file in this folder. */
#pragma once

#include "cli/binaries.h"

/* From standard input to the output. `flags` are enum symd_symbolize_flag. */
int filter_log(struct cli *cli, uint32_t flags, struct symd_error *err);

/* ---- For the files of this folder ---- */

struct markup_module {
	uint64_t id;
	struct binary *binary;
};

struct markup_mapping {
	uint64_t start;
	uint64_t size;
	uint64_t elf_addr;
	struct binary *binary;
};

struct filter {
	struct cli *cli;
	uint32_t flags;
	struct binaries binaries;
	struct buffer text;        /* scratch */
	struct symd_error failure; /* its code is 0 until there is one */

	uint64_t frames_added; /* inlined frames so far in the sanitizer's current stack */
	ARRAY(struct markup_module) modules;
	ARRAY(struct markup_mapping) mappings;
};

/* A line of the log, which may hold any bytes. */
struct line {
	const char *start;
	const char *end;     /* where its line ending starts, if it has one */
	const char *newline; /* for the lines that are added */
};

/* Each returns 1 if it has written the line, less its ending, and 0 if the line is not for it. */
int expand_sanitizer_frame(struct filter *filter, struct line line, struct symd_error *err);
int expand_glibc_frame(struct filter *filter, struct line line, struct symd_error *err);
int expand_markup(struct filter *filter, struct line line, struct symd_error *err);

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
	buffer_append(&filter->cli->out, start, (size_t)(end - start));
}

/* From a path and a build id in hex, either of which may be empty. `ret` is valid until the next
 * call. False if the id is not hex. */
bool name_binary(struct filter *filter, struct bytes path, struct bytes hex_id,
		 struct binary_name *ret);
