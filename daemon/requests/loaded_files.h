/* The files that one connection has loaded, for a client that names them by their build ids. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "base/hash.h"

struct loaded_files {
	struct int_map positions; /* by the hash of a build id: its place in `keys`, plus 1 */
	ARRAY(struct bytes) keys;
	struct arena bytes;
	size_t size; /* of all the keys */
};

/* False when memory ran out. */
bool loaded_files_add(struct loaded_files *files, struct bytes key);
/* The key of the last file that was added with this build id, or else the build id. It lasts until
 * the next is added. */
struct bytes loaded_files_key(const struct loaded_files *files, struct bytes build_id);
void loaded_files_clear(struct loaded_files *files);
