/* Objects under $SYMD_BUCKET: http(s)://HOST/BUCKET[/PREFIX], or http(s)://BUCKET.HOST/PREFIX.
 * Requests are signed if there are credentials, and repeated after a failure that may pass. Keys
 * need no escaping. */
#pragma once

#include <curl/curl.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

/* Zero is ready, and connects when first used. */
struct s3 {
	CURL *curl;
	struct curl_slist *headers;
	struct arena strings;
	const char *bucket_url;
	const char *prefix; /* of every key; it ends with a slash unless it is empty */
	bool host_is_bucket;
	char problem[CURL_ERROR_SIZE];

	/* Of the transfer in progress. */
	int source;          /* -1 unless it is an upload */
	int sink;            /* -1 unless it is a download */
	char source_md5[32]; /* in base 64 */
	off_t offset;
	int file_error;
	struct buffer document; /* any body but an object's */
};

void s3_clear(struct s3 *s3);

/* Appends the name of each object in `folder`, which ends with a slash, and a NUL after each. */
int s3_list(struct s3 *s3, const char *folder, struct buffer *names, struct symd_error *err);
/* Appends a struct listed_object, its key and a NUL for each of the first `limit` objects whose
 * keys start with `prefix` and sort after `after`. */
int s3_browse(struct s3 *s3, const char *prefix, const char *after, size_t limit,
	      struct buffer *out, struct symd_error *err);
/* Replaces the contents of `sink`. Fails with ENOENT if there is no such object, and with
 * EREMOTEIO if the server will not give this one. */
int s3_get(struct s3 *s3, const char *key, int sink, struct symd_error *err);
/* Uploads `source`, whose offset stays as it is, with a checksum for the server to verify. */
int s3_put(struct s3 *s3, const char *key, int source, struct symd_error *err);
int s3_delete(struct s3 *s3, const char *key, struct symd_error *err);
