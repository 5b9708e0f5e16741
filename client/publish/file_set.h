/* The files that `publish` is given, sorted by what they are, so that they can be paired. Only
 * their headers are read: the indexer decides whether two files belong together. */
#pragma once

#include <symd.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/hash.h"

enum given_kind {
	GIVEN_BINARY, /* also an operand that is no ELF file, and so may be a build id */
	GIVEN_DEBUG,
	GIVEN_DWZ,
	GIVEN_DWO,
	GIVEN_DWP,
	GIVEN_OBJECT, /* in a folder, with no build id: at most its own .dwo file */
};

struct given_file {
	const char *path;
	enum given_kind kind;
	struct bytes build_id;  /* may be empty */
	const char *debug_link; /* may be empty */
	bool in_folder;         /* and not named itself */
	bool has_dwarf;
	bool has_symtab;
	bool is_done; /* for the caller */
};

typedef ARRAY(struct given_file *) given_array;

/* Zero is empty. */
struct file_set {
	given_array files;
	struct arena arena;
	struct int_map seen;  /* by device and inode */
	struct int_map lists; /* by the hash of a name or an id: 1 + the last entry's position */
	ARRAY(struct file_set_entry {
		struct given_file *file;
		size_t previous;
	}) entries;

	const struct given_file *subject; /* whose side files are asked for */
	given_array candidates;
};

void file_set_clear(struct file_set *set);

/* Adds a file, or the ELF files under a folder, of which there must be one. Within a folder, links
 * to files are followed, but not those to folders. */
int file_set_add(struct file_set *set, const char *path, struct symd_error *err);

/* Lists `file`, and then the files that share its build id or that its debug link names. False
 * when memory ran out. */
bool file_set_relatives(const struct file_set *set, struct given_file *file, given_array *out);

/* The `side_file` of struct symd_options. */
const char *file_set_side_file(void *context, const struct symd_side_file *wanted, size_t index);
