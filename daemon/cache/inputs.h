/* The files that the indexer may have: those that its user has offered, and those that
 * the daemon finds in its own debug directories and downloads. These functions block. */
#pragma once

#include "base/io.h"
#include "daemon/common/globals.h"
#include "index/part.h"
#include "index/wanted.h"

/* A client's descriptor of a regular file. The indexer checks that it is what the client says. */
struct offered_file {
	int fd; /* -1 for an upload that no conversion has needed yet */
	enum file_role role;
	struct bytes id; /* may be empty */
	const char *name;
	struct file_identity identity;
	bool lacks_dwarf; /* as the indexer found when it identified the file */
};

/* Oldest first. */
struct offered_files {
	const struct offered_file *const *items;
	size_t count;
};

/* A file that is known only by its build id. */
static inline struct wanted wanted_by_id(enum file_role role, struct bytes build_id)
{
	return (struct wanted){.role = role, .id = build_id, .name = "", .directory = ""};
}

/* Appends the paths where the daemon may have a file, each with its NUL. They come of the build id
 * and of what the directories list: no part of any is text that a client or a binary chose. False
 * when memory ran out. */
bool debug_dirs_list(const struct config *config, const struct wanted *wanted,
		     struct buffer *paths);

/* Appends a line to a part's sources, while they have room. */
PRINTF(2) void sources_add_line(struct buffer *sources, const char *format, ...);

/* Each sums up a set of files, and changes when they do; 0 stands for none. The second covers what
 * the debug directories hold of the module, and of the files that `part`, if not NULL, wants. */
uint64_t fingerprint_offered(struct offered_files files);
uint64_t fingerprint_local(const struct config *config, struct bytes build_id,
			   const struct part *part);
