/* How the converter gets a module's files. It opens none: it asks its host for each one. */
#pragma once

#include "index/part.h"
#include "index/wanted.h"

/* Addresses whose lines are wanted before the whole part is built. */
struct question {
	const uint64_t *elf_addrs; /* ascending, each once */
	size_t count;
	int fd; /* an empty file, for a lines part that answers for these addresses alone */
};

/* The callbacks may come on any thread, but one at a time. */
struct convert_host {
	/* Candidate number `index` for a wanted file, counting from 0: a descriptor, which becomes
	 * the converter's, or -ENOENT after the last. Appends what to call it to `name`. The
	 * converter checks each candidate. For ROLE_MODULE and ROLE_DEBUG the id is the module's.
	 */
	int (*open_file)(void *context, const struct wanted *wanted, unsigned index,
			 struct buffer *name);
	/* A line, without its newline, about a file that was used or refused. */
	void (*log)(void *context, const char *line);
	void (*progress)(void *context, unsigned percent_done);
	/* Called now and then while lines are built, unless it is NULL. False if there is no
	 * question. A question stays the host's, and must last until `end_question`. */
	bool (*take_question)(void *context, struct question *ret);
	/* If `is_answered`, the part has been written, and says just what the whole part will. */
	void (*end_question)(void *context, bool is_answered);
	void *context;
	unsigned thread_count;
};

/* The files of one module, opened as conversions need them. */
struct module_files;

/* Starts from a file, which stays the caller's, and identifies it. Fails with ENOEXEC unless it is
 * usable ELF or Breakpad's. The host must outlive the files. */
int files_open(const struct convert_host *host, int fd, const char *name, struct module_files **ret,
	       struct symd_error *err);
/* Starts from nothing but a build id, and what is known of the code. */
int files_open_build_id(const struct convert_host *host, struct bytes build_id,
			const struct code_fingerprint *code, struct module_files **ret,
			struct symd_error *err);
void files_close(struct module_files *files);
DEFINE_OWNED(module_files, files_close);

/* The GNU build id, or a hash of the file if it has none. */
struct bytes files_build_id(const struct module_files *files);
const struct code_fingerprint *files_code(const struct module_files *files);

/* Of the one file of files_open(). */
bool files_first_has_dwarf(const struct module_files *files);

/* Appends, by wanted_encode(), what the one file of files_open() needs beside it: the binary, the
 * debug file, the dwz file. It asks the host for nothing. */
void files_list_lacks(const struct module_files *files, struct buffer *out);
