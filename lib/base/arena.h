/* Memory that is allocated piece by piece and released at once. Zero is an empty arena. */
#pragma once

#include "base/bytes.h"

struct arena {
	struct arena_block *newest;
	size_t allocated;
	size_t limit; /* on `allocated`; 0 for none */
};

/* Uninitialized and aligned for any type. NULL when memory ran out or the limit is reached. */
void *arena_alloc(struct arena *arena, size_t size);
void *arena_array(struct arena *arena, size_t count, size_t item_size);
/* Zeroed. */
void *arena_calloc(struct arena *arena, size_t count, size_t item_size);
/* A copy with a NUL after it. */
char *arena_string(struct arena *arena, const void *text, size_t length);
PRINTF(2) char *arena_printf(struct arena *arena, const char *format, ...);

/* Ends every allocation but keeps memory, so that like work allocates nothing next time. */
void arena_reset(struct arena *arena);
void arena_clear(struct arena *arena);
