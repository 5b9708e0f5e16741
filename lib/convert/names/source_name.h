/* From a linkage name to the name in the source, for every language that symd reads. */
#pragma once

#include "base/compiler.h"
#include "index/lines.h"

#define MAX_MANGLED_SIZE (64 * KIB)
#define MAX_SOURCE_NAME_SIZE (256 * KIB)

struct name_request {
	const char *name; /* a suffix such as "@plt" is kept */
	enum language language;
	bool is_short;
	bool is_qualifier; /* of another name, so that it goes without a return type */
};

/* For a thread of guard_run(). Appends the source name, with no NUL. Where the name is not mangled,
 * or cannot be read, it appends nothing and returns false. */
bool source_name_append(const struct name_request *request, struct buffer *out);
