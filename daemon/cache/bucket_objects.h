/* The names of the bucket's objects, and storing them.
 *
 *   AREA/v1/BUILD_ID/KIND/rREVISION-iINPUTS-wWANTED-CHECKSUM
 *
 * A name says enough to pass over most poorer parts without reading them, and stands for one
 * content, so writers need no lock. The checksum of a companion's name is its parent's. */
#pragma once

#include "daemon/cache/disk/stored_part.h"
#include "daemon/cache/helper.h"

#define BUCKET_PUBLISHED "published" /* data */
#define BUCKET_CACHE "cache"         /* what daemons have built, and could build again */

void bucket_append_folder(struct buffer *out, const char *area, struct bytes build_id,
			  enum part_kind kind);
void bucket_append_alias_folder(struct buffer *out, const char *area, const char *alias);
void bucket_append_key(struct buffer *out, const char *area, struct bytes build_id,
		       const struct part_header *header);
/* Fills in as much of a header as a name within a folder tells. False if it is not a part's. */
bool bucket_parse_name(const char *name, enum part_kind kind, struct part_header *ret);
/* Each of `keys` ends with a NUL. */
bool bucket_has_key(const struct buffer *keys, const char *key);

/* fetcher_ask() about a key or a folder. `fd` is the object's file, or -1. */
int bucket_ask(struct helper *fetcher, enum packet_type type, const struct buffer *key, int fd,
	       struct buffer *ret_text, struct symd_error *err);
int bucket_put_part(struct helper *fetcher, struct globals *globals, const char *area,
		    const struct stored_part *stored, struct symd_error *err);
int bucket_put_aliases(struct helper *fetcher, const char *area, const struct part *part,
		       struct symd_error *err);
