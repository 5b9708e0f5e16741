/* Other names of a module than its build id. Its symbols part lists them. */
#pragma once

#include "index/part.h"

#define CHUNK_ALIASES "aliases"

/* An alias is its kind, and then a name of that kind. */
#define ALIAS_GO "go:"
/* This kind follows from the build id, and so no part lists it. */
#define ALIAS_DEBUG_ID "debug:"

/* For cursor_string(). */
static inline struct cursor part_aliases(const struct part *part)
{
	return cursor_over(container_chunk(&part->container, CHUNK_ALIASES), false);
}
