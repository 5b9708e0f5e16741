#include "daemon/cache/disk/stored_part.h"

#include "base/hash.h"

uint64_t file_stamp(const struct stat *st)
{
	const int64_t facts[] = {st->st_size, st->st_mtim.tv_sec, st->st_mtim.tv_nsec};
	return hash_bytes(facts, sizeof(facts));
}

int stored_part_open(int fd, const struct part_key *key, struct stored_part **ret,
		     struct symd_error *err)
{
	AUTO_CLOSE int file = fd;
	struct stat st;
	if (fstat(file, &st) < 0)
		return fail_errno(err, "cannot examine a part");

	OWNED(part) part = NULL;
	int r = part_open(file, &part, err);
	if (r == 0)
		r = part_validate(part, err);
	if (r < 0)
		return r;
	if (part->header->kind != key->kind || !bytes_equal(part->build_id, key->build_id))
		return fail(err, EBADMSG, "it is a part of another kind or module");

	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return fail_memory(err, "opening a part");
	**ret = (struct stored_part){
		.references = 1,
		.part = MOVE(part),
		.fd = MOVE_FD(file),
		.shared = key->owner == SHARED_OWNER,
		.device = st.st_dev,
		.inode = st.st_ino,
		.stamp = file_stamp(&st),
	};
	return 0;
}

struct stored_part *stored_part_ref(struct stored_part *stored)
{
	if (stored)
		atomic_fetch_add_explicit(&stored->references, 1, memory_order_relaxed);
	return stored;
}

void stored_part_unref(struct stored_part *stored)
{
	if (!stored || atomic_fetch_sub_explicit(&stored->references, 1, memory_order_acq_rel) > 1)
		return;
	part_unref(stored->part);
	close(stored->fd);
	free(stored->sources);
	free(stored);
}

void stored_part_assign(struct stored_part **owner, struct stored_part *stored)
{
	struct stored_part *old = *owner;
	*owner = stored_part_ref(stored);
	stored_part_unref(old);
}

bool stored_part_is_intact(const struct stored_part *stored)
{
	struct stat st;
	return fstat(stored->fd, &st) == 0 && file_stamp(&st) == stored->stamp;
}

bool stored_part_is_orphan(const struct stored_part *stored)
{
	struct stat st;
	return fstat(stored->fd, &st) < 0 || st.st_nlink == 0;
}
