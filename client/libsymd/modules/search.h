/* Looks for the files that a module lacks, with the caller's access. It only finds candidates: the
 * converter checks their ids and CRCs. docs/debug-info.md lists the places, in order. */
#pragma once

#include <glob.h>

#include "base/debug_id.h"
#include "base/hash.h"
#include "index/wanted.h"
#include "libsymd/modules/module.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

struct side_search {
	struct client_module *module;
	int own_fd; /* of the module's file, borrowed; or -1 */
	/* Takes the descriptor of a regular ELF file. `path` lasts as long as the search. */
	int (*found)(void *context, int fd, const struct wanted *wanted, const char *path,
		     struct symd_error *err);
	void *context;
	struct buffer *log; /* gets a line for each place; may be NULL */

	/* The rest starts as zeros. */
	size_t found_count;
	struct arena arena;
	const char *root;            /* what absolute names are relative to; "" for our own */
	const char **debug_dirs;     /* ends with NULL */
	const char *module_paths[3]; /* as given, then as resolved; ends with NULL */
	bool is_recheck;
	bool debug_file_sought;
	ARRAY(const char *) debug_files; /* the candidates so far */
	struct int_map tried;            /* hashes of paths and of inodes */

	/* Of the current side_search_run(). A failure sticks. */
	const struct wanted *wanted;
	int failure;
	struct symd_error *err;
};

void side_search_clear(struct side_search *search);

/* Calls `found` for every candidate that this search has not given yet. */
int side_search_run(struct side_search *search, const struct wanted *wanted,
		    struct symd_error *err);

/* Likewise for the debug file, though it is not wanted, unless it has been sought already. The
 * system's own directory is left to the daemon, which watches it. */
int side_search_recheck(struct side_search *search, struct symd_error *err);

/* Appends where a symbol store keeps a file: "DIR/.build-id/ab/cdef", with ".debug" after it for
 * any but the binary. */
void append_store_path(struct buffer *out, const char *dir, enum file_role role, struct bytes id);

/* ---- breakpad.c ---- */

/* Whether `fd` is a Breakpad symbol file with the debug id of that build id. */
bool is_breakpad_file_of(int fd, struct bytes build_id);
/* Adds each DIR/NAME/DEBUG_ID/NAME.sym of the client's debug directories. */
void find_in_breakpad_stores(const struct symd *symd, const struct debug_id *id, glob_t *found);
