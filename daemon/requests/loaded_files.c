#include "daemon/requests/loaded_files.h"

#include "index/origin.h"

/* A connection that has loaded more starts afresh. */
#define MAX_KEY_BYTES MIB

static uint64_t hash_of(struct bytes build_id)
{
	return hash_bytes(build_id.data, build_id.size) | 1;
}

struct bytes loaded_files_key(const struct loaded_files *files, struct bytes build_id)
{
	uint64_t position = files->size ? int_map_get(&files->positions, hash_of(build_id)) : 0;
	return position ? files->keys.items[position - 1] : build_id;
}

bool loaded_files_add(struct loaded_files *files, struct bytes key)
{
	struct code_fingerprint code;
	struct bytes build_id = module_key_split(key, &code);
	if (bytes_equal(loaded_files_key(files, build_id), key))
		return true;
	if (files->size > MAX_KEY_BYTES)
		loaded_files_clear(files);

	struct bytes copy = bytes_of(arena_string(&files->bytes, key.data, key.size), key.size);
	uint64_t *position = int_map_at(&files->positions, hash_of(build_id));
	if (!copy.data || !position || !array_push(&files->keys, copy))
		return false;
	*position = files->keys.count;
	files->size += key.size;
	return true;
}

void loaded_files_clear(struct loaded_files *files)
{
	int_map_clear(&files->positions);
	free(files->keys.items);
	arena_clear(&files->bytes);
	*files = (struct loaded_files){0};
}
