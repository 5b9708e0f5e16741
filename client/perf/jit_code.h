/* The code that a recording's processes made at run time. A forked child refers to its parent's
 * symbols, so each file is read once, however many workers run its code. */
#pragma once

#include "perf/options.h"

/* What one process has announced since its last exec. It lives on while a child needs it. */
struct jit_code {
	size_t references;
	uint32_t pid;
	struct jit_code *parent;   /* NULL unless the process was forked since its last exec */
	struct symd_jit *jitdump;  /* or NULL */
	struct symd_jit *perf_map; /* or NULL */
	uint64_t next_search_ns;   /* for the perf map */
	unsigned open_file_count;
};

struct jit_files {
	const struct perf_options *options;
	unsigned open_count;
};

/* `parent` may be NULL. Returns NULL when memory ran out. */
struct jit_code *jit_code_new(uint32_t pid, struct jit_code *parent);
/* Accepts NULL. */
void jit_code_unref(struct jit_code *code, struct jit_files *files);

/* A file that cannot be read costs these two a warning. */

/* For the jitdump that the process has mapped at `recorded_path`. */
void jit_code_follow_jitdump(struct jit_code *code, struct jit_files *files,
			     const char *recorded_path);
/* Has `space` unwound by the rules of the jitdump, as far as that has been read. */
void jit_code_lend_rules(const struct jit_code *code, const struct jit_files *files,
			 struct symd_space *space);
/* Finds the perf maps that are due at `time_ns`, and reads as symd_jit_update() does. */
void jit_code_update(struct jit_code *code, struct jit_files *files, uint64_t time_ns,
		     uint64_t until_ns);

/* Whether it, or an ancestor, has a file of names at all. */
bool jit_code_has_names(const struct jit_code *code);

/* The process's own symbol, or else that of its nearest ancestor; or NULL. */
const struct symd_jit_symbol *jit_code_find(const struct jit_code *code, uint64_t runtime_addr);
