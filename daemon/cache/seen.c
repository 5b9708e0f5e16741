#include "daemon/cache/seen.h"

#include <fcntl.h>

#include "base/hash.h"

/* A list that is full starts afresh. */
#define MAX_ENTRIES 512

typedef ARRAY(uint64_t) hash_array;

static const char *list_path(const struct build *build, struct buffer *out)
{
	store_module_path(build->globals->config, build->uid, buffer_bytes(&build->build_id), out);
	buffer_append_text(out, "/seen");
	return buffer_text(out);
}

static bool add_if_absent(struct bytes list, const struct part *part, uint64_t file,
			  hash_array *absent)
{
	const uint64_t pair[] = {part->header->checksum, file};
	uint64_t entry = hash_bytes(pair, sizeof(pair));
	return (list.size && memmem(list.data, list.size, &entry, sizeof(entry))) ||
	       array_push(absent, entry);
}

/* False when memory ran out. */
static bool list_absent(const struct build *build, const struct part *part, uint64_t local,
			hash_array *absent, bool *ret_is_full)
{
	SCOPED(buffer) path = {0};
	uint64_t entries[MAX_ENTRIES];
	AUTO_CLOSE int fd = open_regular(list_path(build, &path));
	ssize_t size = fd < 0 ? 0 : read(fd, entries, sizeof(entries));
	*ret_is_full = size == sizeof(entries);
	struct bytes list = bytes_of(entries, size < 0 || *ret_is_full ? 0 : (size_t)size);

	bool ok = !local || add_if_absent(list, part, local, absent);
	for (size_t i = 0; ok && i < build->offered.count; i++) {
		const struct offered_file *file = build->offered.items[i];
		if (file->role <= ROLE_DEBUG)
			ok = add_if_absent(list, part,
					   hash_bytes(&file->identity, sizeof(file->identity)),
					   absent);
	}
	return ok;
}

bool seen_has_all(const struct build *build, const struct part *part, uint64_t local)
{
	AUTO_FREE hash_array absent = {0};
	bool is_full;
	return list_absent(build, part, local, &absent, &is_full) && absent.count == 0;
}

void seen_add_all(const struct build *build, const struct part *part, uint64_t local)
{
	AUTO_FREE hash_array absent = {0};
	bool is_full;
	if (!list_absent(build, part, local, &absent, &is_full) || absent.count == 0)
		return;

	SCOPED(buffer) folder = {0};
	SCOPED(buffer) path = {0};
	store_module_path(build->globals->config, build->uid, buffer_bytes(&build->build_id),
			  &folder);
	make_directories(buffer_text(&folder));
	int flags = O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC;
	AUTO_CLOSE int fd = open(list_path(build, &path), flags | (is_full ? O_TRUNC : 0), 0600);
	if (fd >= 0)
		write_all(fd, absent.items, absent.count * sizeof(*absent.items));
}
