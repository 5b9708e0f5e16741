/* Aliases, the other names that a symbols part gives its module. Each is recorded beside the parts
 * that it came with, and so serves the same users:
 *
 *   CACHE/v1/OWNER/alias-HASH/BUILD_ID    an empty file; a sweep evicts the folder like a module's
 *   STATE/v1/alias-HASH/BUILD_ID
 *   AREA/v1/alias-HASH/BUILD_ID           an empty object of the bucket
 *
 * Several modules may have one alias, as a stripped copy has. A record may outlast its module.
 * These functions block. */
#pragma once

#include "daemon/cache/disk/store.h"
#include "index/alias.h"

/* Appends "alias-HASH/". */
void alias_append_folder(struct buffer *out, const char *alias);

/* Records the aliases of a part in the cache, or marks them as used. A failure costs only them. */
void aliases_save(struct globals *globals, owner_id owner, const struct part *part);
/* Records them in the state directory, durably. */
int aliases_publish(struct globals *globals, const struct part *part, struct symd_error *err);
/* Deletes a module's records under `path`, which ends in "/". */
int aliases_remove(const char *path, struct bytes build_id, struct symd_error *err);

/* A debug id needs no record, since the names of its modules' folders start alike. Appends that
 * start; or returns false if `alias` is of another kind. */
bool alias_append_id_prefix(struct buffer *out, const char *alias);

/* Appends each BUILD_ID that the cache and the state directory have for a user, with a NUL. For
 * a debug id, the debug directories count too, and some may have only its start. */
void aliases_list(struct globals *globals, owner_id uid, const char *alias, struct buffer *names);
