/* The cache on disk, which several daemons may share. These functions block.
 *
 *   CACHE/v1/OWNER/BUILD_ID/KIND      a part; OWNER is "shared", "uid-N" or "tenant-HASH"
 *   CACHE/v1/OWNER/BUILD_ID/KIND-HASH one of other code; see variants.h
 *   CACHE/v1/OWNER/BUILD_ID/KIND.log  which files went into it
 *   CACHE/v1/shared/BUILD_ID/debuginfo, executable: downloaded files
 *   CACHE/v1/tmp/                     drafts
 *   CACHE/v1/lock                     one byte of it is locked for each part that is being built */
#pragma once

#include "daemon/cache/disk/stored_part.h"
#include "daemon/common/globals.h"
#include "index/wanted.h"

#define STORE_DRAFT_DIR "/tmp"
/* In the bucket or the state directory; and below that, in the latter. */
#define UPLOADS_ROOT "uploads/v1/"
#define UPLOADS_DRAFT_DIR "tmp"

#define MAX_SOURCES_BYTES (64 * KIB)

/* Whether a failure is for lack of descriptors or memory, and so says nothing about a file. */
static inline bool is_shortage(int r)
{
	return r == -EMFILE || r == -ENFILE || r == -ENOMEM;
}

/* Appends "CACHE/v1" and `below`, and returns the text of `out`. */
const char *store_root_path(const struct globals *globals, const char *below, struct buffer *out);

/* Appends "CACHE/v1/OWNER/BUILD_ID". */
void store_module_path(const struct config *config, owner_id owner, struct bytes build_id,
		       struct buffer *out);
/* Appends the BUILD_ID of a path: hex, and shortened by a hash if it would not fit a file name. */
void store_append_id(struct buffer *out, struct bytes build_id);
/* Appends where a binary, debug file or dwz file lies once it is downloaded. */
void store_download_path(const struct config *config, const struct wanted *wanted,
			 struct buffer *out);
/* The inverse of a path's OWNER. */
bool store_parse_owner(const char *name, owner_id *ret);

/* Appends the build id of the module in `folder`, which has parts of `kinds`. False on failure. */
bool store_read_build_id(const char *folder, uint32_t kinds, struct buffer *out);

#define STORE_FOUND_DAMAGE 1

/* Gives the part on disk, or NULL if there is none. If it is `known`, which may be NULL, it is not
 * validated again. A damaged one is set aside, and the result is then STORE_FOUND_DAMAGE. Fails
 * only for lack of descriptors or memory. */
int store_open(struct globals *globals, const struct part_key *key, struct stored_part *known,
	       struct stored_part **ret, struct symd_error *err);

/* Sets the time of the part's folder, which tells a sweep when the module was last used. */
void store_note_use(struct globals *globals, const struct part_key *key);

#define STORE_LOCK_BUSY 1

/* Claims the building of a part. `ret_fd` holds the lock until it is closed; it is -1 if the cache
 * cannot be written. Returns STORE_LOCK_BUSY if another job still holds the lock at the deadline.
 * Fails with ECANCELED. */
int store_lock(struct globals *globals, const struct part_key *key, uint64_t deadline_ms,
	       int *ret_fd, struct symd_error *err);

/* Likewise claims the downloading of a module's files, but does without the lock at the deadline.
 */
int store_lock_downloads(struct globals *globals, owner_id owner, struct bytes build_id,
			 uint64_t deadline_ms, int *ret_fd, struct symd_error *err);

/* The byte of the lock file that stands for a part. All releases must agree on it. */
off_t store_lock_offset(const struct part_key *key);

/* An empty file in which to write a part. */
struct draft {
	int write_fd;
	int read_fd;
	struct buffer path; /* empty for a draft in memory */
};

#define DRAFT_NONE ((struct draft){.write_fd = -1, .read_fd = -1})

/* The draft is in memory if `in_memory`, or if the cache cannot be written. */
int draft_open(struct globals *globals, bool in_memory, struct draft *draft,
	       struct symd_error *err);
/* On disk, in a folder that is swept. Returns 0, or -1 and sets errno. */
int draft_open_in(const char *folder, struct draft *draft);
void draft_clear(struct draft *draft);

/* Validates what was written, once nobody else can write any more. */
int draft_validate(struct draft *draft, const struct part_key *key, struct stored_part **ret,
		   struct symd_error *err);

/* Puts the validated draft in place of any earlier part. A failure is logged, and
 * costs only the part's survival once it is closed. */
void draft_save(struct globals *globals, struct draft *draft, const struct part_key *key,
		const struct stored_part *stored);

/* Makes a folder's entries durable. Returns 0, or -1 and sets errno. */
int store_sync_folders(int folder);

/* Deletes a module's folder and the files in it. One that is absent is no failure. */
int store_remove_folder(const char *path, struct symd_error *err);
