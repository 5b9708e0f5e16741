/* What a tenant's folder in the cache holds of a module's uploads. These functions block.
 *
 *   uploads        the listing that everything else in the folder was made from, and its stamp
 *   upload-HASH    a copy of a file in the bucket
 *
 * A listing that differs empties the folder. So no part outlives a file that went into it. */
#pragma once

#include "daemon/uploads/catalog.h"

/* One tenant's view of the uploads: its own, and after them the common ones. */
struct upload_view {
	struct objects objects;
	const char *tenant;
};

void upload_view_clear(struct upload_view *view);

/* Of a listing; 0 for an empty one. */
uint64_t uploads_digest(const upload_array *uploads);

/* Fills `out` with the module's files, if it can be sure of them without asking the store, and
 * returns whether it could. While the store is down it gives the last listing, or fails. */
int copies_recall(struct upload_view *view, struct bytes build_id, upload_array *out);
/* Fills `out` with the module's files in any case. */
int copies_list(struct upload_view *view, struct bytes build_id, upload_array *out);
/* After parts were made from a listing: empties the folder if it is now for another. */
void copies_confirm(struct upload_view *view, struct bytes build_id, uint64_t digest);
/* Empties it in any case. */
void copies_delete(const struct upload_view *view, struct bytes build_id);

/* Returns a descriptor of the file. */
int copies_open(struct upload_view *view, const struct upload *upload);

/* Appends the path of a file in the folder, and returns the text of `out`. */
const char *copies_path(const struct upload_view *view, struct bytes build_id, const char *name,
			struct buffer *out);
/* Small files in the folder. One that cannot be read is empty, and writing may fail unnoticed. */
void copies_read(const struct upload_view *view, struct bytes build_id, const char *name,
		 struct buffer *out);
void copies_write(const struct upload_view *view, struct bytes build_id, const char *name,
		  struct bytes contents);
