/* A validated part, with the file behind it. Any thread that holds a reference may use it. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "daemon/common/owner.h"
#include "index/part.h"

struct part_key {
	owner_id owner;
	struct bytes build_id;
	struct code_fingerprint code; /* as far as it is known */
	enum part_kind kind;
};

struct stored_part {
	atomic_uint references;
	struct part *part;
	int fd; /* read-only, for mapped clients; it stays good when the cache is deleted */
	bool shared;
	uint64_t device;
	uint64_t inode;
	uint64_t stamp;
	char *sources; /* lines of text: the files that were used, sought and refused; or NULL */
};

/* Maps and validates the file, which must hold that part of that module. Takes over `fd`. Fails
 * with EBADMSG or EPROTONOSUPPORT if the file is at fault. */
int stored_part_open(int fd, const struct part_key *key, struct stored_part **ret,
		     struct symd_error *err);

/* Both accept NULL. */
struct stored_part *stored_part_ref(struct stored_part *stored);
void stored_part_unref(struct stored_part *stored);
DEFINE_OWNED(stored_part, stored_part_unref);

/* Has `*owner` hold a new reference to `stored`, which may be NULL, in place of its old one. */
void stored_part_assign(struct stored_part **owner, struct stored_part *stored);

static inline struct part *part_of(const struct stored_part *stored)
{
	return stored ? stored->part : NULL;
}

/* Whether nobody has written to the file since it was validated. */
bool stored_part_is_intact(const struct stored_part *stored);
/* Whether the file has no name, so that only references keep its space in use. */
bool stored_part_is_orphan(const struct stored_part *stored);

/* Changes when the file is written to, though not when it is renamed or deleted. */
uint64_t file_stamp(const struct stat *st);
