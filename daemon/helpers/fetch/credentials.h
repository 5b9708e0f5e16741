/* The keys with which requests to the bucket are signed. No message repeats one. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define CREDENTIALS_FILE_VARIABLE "AWS_SHARED_CREDENTIALS_FILE"

/* With no `id` there is no `key`, and requests are not signed. */
struct credentials {
	const char *id;
	const char *key;
	const char *token; /* of temporary keys; else NULL */
};

/* Takes the variables or systemd's credentials, or else reads the file as it is now. Fails with
 * EAGAIN if the file lacks the keys, as it may while an agent writes it. */
int credentials_find(struct arena *arena, struct credentials *ret, struct symd_error *err);

/* One profile of a file in the AWS tools' format. The result points into `text`, which is cut up.
 */
int credentials_parse(char *text, const char *profile, struct credentials *ret,
		      struct symd_error *err);
