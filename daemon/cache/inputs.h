/* The files that one run of the indexer may have: those that its user has offered, and those that
 * the daemon finds in its own debug directories. These functions block. */
#pragma once

#include "base/io.h"
#include "daemon/common/globals.h"
#include "index/part.h"
#include "index/wanted.h"

/* A client's descriptor of a regular file. The indexer checks that it is what the client says. */
struct offered_file {
	int fd;
	enum file_role role;
	struct bytes id; /* may be empty */
	const char *name;
	struct file_identity identity;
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

struct file_state {
	uint64_t stamp;
	uint64_t change;
	uint64_t link_count;
};

struct lent_file {
	int fd;
	bool owned;
	struct file_state state; /* when the indexer got it */
};

struct indexer_inputs {
	const struct config *config;
	struct offered_files offered;
	struct buffer *sources; /* gets a line for each file that was sought in vain */

	ARRAY(struct lent_file) lent; /* starts empty */
};

void inputs_clear(struct indexer_inputs *inputs);

/* Gives candidate number `index` for a wanted file, as a descriptor that `inputs` keeps, or -1
 * after the last. Appends its name to `name`. */
int inputs_find(struct indexer_inputs *inputs, const struct wanted *wanted, uint64_t index,
		int *ret_fd, struct buffer *name, struct symd_error *err);

/* Notes that the indexer was given a file. `inputs` closes one that is `owned`. */
int inputs_lend(struct indexer_inputs *inputs, int fd, bool owned, struct symd_error *err);

/* Whether any file was written to since the indexer got it. */
bool inputs_has_changed(const struct indexer_inputs *inputs);

/* Appends a line to a part's sources, while they have room. */
PRINTF(2) void sources_add_line(struct buffer *sources, const char *format, ...);

/* Each sums up a set of files, and changes when they do; 0 stands for none. The second covers what
 * the debug directories hold of the module, and of the files that `part`, if not NULL, wants. */
uint64_t fingerprint_offered(struct offered_files files);
uint64_t fingerprint_local(const struct config *config, struct bytes build_id,
			   const struct part *part);
