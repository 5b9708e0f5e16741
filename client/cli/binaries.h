/* The binaries that a recording, a profile or a log names. Each is opened when first needed, and
 * only if it is the very file that was running. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/hash.h"
#include "cli/cli.h"

/* What the source says of a file. Any of it may be empty or 0. */
struct binary_name {
	const char *path; /* on the profiled system; never NULL */
	struct bytes build_id;
	uint64_t inode;
	uint64_t inode_generation;
	uint32_t pid; /* of a process that had it mapped, and may still be running */
};

struct binary {
	struct binary_name name;
	uint32_t number; /* from 1, in order of first mention */
	bool tried;
	/* Once it is tried, one of these is set. */
	struct symd_module *module;
	const char *problem;
	struct stat opened; /* what lay at its path then */
};

/* Set `cli`; the next five are optional. */
struct binaries {
	struct cli *cli;
	const char *build_id_dir;    /* perf's cache of binaries; by default ~/.debug */
	struct timespec recorded_by; /* a file with no build id must not have changed since */
	bool trusts_files;           /* make no check but that of build ids */
	bool needs_lines;            /* so debug files are worth offering */
	bool same_kernel;            /* so our vdso is the profiled system's */

	struct arena arena;
	ARRAY(struct binary *) all;
	struct int_map by_name;
};

void binaries_clear(struct binaries *binaries);

/* The one entry for `name`, which is copied; NULL when memory ran out. */
struct binary *binaries_get(struct binaries *binaries, const struct binary_name *name);

/* Tries the files of --binary, the path, perf's cache, and then what the daemon knows under the
 * build id. Not finding it is no failure. */
int binary_open(struct binaries *binaries, struct binary *binary, struct symd_error *err);

/* Both of those, for a source that goes on while files are rebuilt: one that is named by its path
 * alone is opened anew when it has changed. A problem is reported the first time. */
int binaries_open_current(struct binaries *binaries, const struct binary_name *name,
			  struct binary **ret, struct symd_error *err);

/* By its time of modification, since a new link moves that of change. False if `time` is 0. */
bool has_changed_since(const struct stat *st, struct timespec time);

/* Appends the folder in which perf keeps the files of a build id. */
void append_perf_cache_entry(const struct binaries *binaries, struct bytes build_id,
			     struct buffer *out);
