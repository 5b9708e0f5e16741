/* The files that tenants have uploaded. A key says all that is needed to choose among them, and
 * stands for one content, so writers need no lock. These functions block.
 *
 *   SPACE/files/AB/ID-KIND-HASH-CODE   SPACE is "tenants/NAME" or "common"; AB starts the ID
 *   SPACE/units/DWO_ID-ID              empty: the package with that ID has the unit */
#pragma once

#include "daemon/helpers/inspect.h"
#include "daemon/uploads/objects.h"

#define MAX_FILES_OF_MODULE 24

struct upload {
	struct object object;
	enum file_kind kind;
	struct bytes id; /* lasts as the object's key does */
	uint64_t hash;   /* of its contents */
	struct code_fingerprint code;
	bool is_common;
};

typedef ARRAY(struct upload) upload_array;

/* Such as "debug". */
const char *file_kind_name(enum file_kind kind);

static inline bool upload_is_side_file(const struct upload *upload)
{
	return upload->kind >= FILE_DWZ;
}

/* Appends the upload that an object is, if it is one. Its key must last. */
int catalog_parse(struct objects *objects, struct object object, upload_array *out);

/* Appends the tenant's files whose id, in hex, starts with `start`. */
int catalog_search(struct objects *objects, const char *tenant, const char *start,
		   upload_array *out);
/* Appends those of one id, oldest first, and any symbol file that has only its start. */
int catalog_find(struct objects *objects, const char *tenant, struct bytes id, upload_array *out);
/* Appends the files of the first `limit` ids above `after`, which may be empty, in their order.
 * Returns whether there are more. */
int catalog_list(struct objects *objects, const char *tenant, struct bytes after, size_t limit,
		 upload_array *out);
/* Appends the ids of packages that have a unit among their lowest. */
int catalog_find_packages(struct objects *objects, const char *tenant, uint64_t dwo_id,
			  struct buffer *ids);

/* Stores the draft, whose contents have that hash, and announces it. Fails with EEXIST if the
 * module has too many files, or files of other code. */
int catalog_add(struct objects *objects, const char *tenant, const struct file_report *report,
		uint64_t hash, struct draft *draft);
/* Deletes the files of one id, appends them, and announces that even if there were none. */
int catalog_remove(struct objects *objects, const char *tenant, struct bytes id, upload_array *out);

/* Whether the files could all be of one piece of code. Completes `code` from those that match it.
 */
bool uploads_agree(const struct upload *uploads, size_t count, struct code_fingerprint *code);
