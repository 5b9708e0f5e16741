/* Memory for composing one reply. It is reused, so that similar requests allocate nothing. */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/intern.h"
#include "index/symbolize.h"
#include "proto/frame.h"

#define WORKSPACE_COLUMN_COUNT 6
#define MAX_SPARE 8 /* of each thing that is kept for reuse */

struct workspace {
	struct answers answers;
	struct buffer columns[WORKSPACE_COLUMN_COUNT]; /* for those whose length is not known */
	struct interner strings;                       /* the reply's */
	struct int_map string_offsets;                 /* by where a string lies in its part */

	bool large;
};

/* Emptying one takes time in proportion to the largest reply that it has seen, so small replies
 * have their own. For any thread: one is borrowed only while a reply is being composed, so there
 * are no more of them than threads that compose. */
struct workspaces {
	pthread_mutex_t mutex;
	struct workspace *spare[2][MAX_SPARE];
	size_t spare_counts[2];
};

/* An empty one, or NULL when memory ran out. */
struct workspace *workspace_borrow(struct workspaces *workspaces, bool large);
/* Accepts NULL. */
void workspace_give_back(struct workspaces *workspaces, struct workspace *workspace);
void workspaces_clear(struct workspaces *workspaces);

uint32_t workspace_add_string(struct workspace *workspace, const char *text);

/* The offset of `text`, which must not change meanwhile, among the reply's strings; 0 for NULL. A
 * failure sticks in `strings.data.failed`. */
static inline uint32_t workspace_string(struct workspace *workspace, const char *text)
{
	if (!text)
		return 0;
	uint64_t offset = int_map_get(&workspace->string_offsets, (uintptr_t)text);
	return offset ? (uint32_t)offset : workspace_add_string(workspace, text);
}

/* Gives the reply's `strings`, or the failure that stuck. */
int workspace_finish_strings(struct workspace *workspace, ProtobufCBinaryData *ret,
			     struct symd_error *err);

#define fail_reply_memory(err) fail_memory(err, "composing a reply")
#define fail_reply_size(err)                                                                       \
	fail(err, E2BIG, "the reply would be past the limit of %zu bytes; ask for less at once",   \
	     MAX_REPLY_BYTES)
