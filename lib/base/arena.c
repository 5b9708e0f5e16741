/* An obstack is as fast (4 ns an allocation), but cannot return NULL when memory runs out. */
#include "base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

/* Small enough for malloc's per-thread cache. */
#define FIRST_BLOCK_SIZE 960

struct arena_block {
	struct arena_block *older;
	size_t size;
	size_t used;
	alignas(max_align_t) uint8_t data[];
};

static bool add_block(struct arena *arena, size_t size)
{
	struct arena_block *block = malloc(sizeof(*block) + size);
	if (!block)
		return false;
	*block = (struct arena_block){.older = arena->newest, .size = size};
	ASAN_POISON_MEMORY_REGION(block->data, size);
	arena->newest = block;
	return true;
}

static size_t padded(size_t size)
{
	return align_up(size, alignof(max_align_t));
}

static void *take(struct arena *arena, size_t size)
{
	struct arena_block *block = arena->newest;
	void *memory = block->data + block->used;
	ASAN_UNPOISON_MEMORY_REGION(memory, size);
	block->used += padded(size);
	arena->allocated += padded(size);
	return memory;
}

/* Apart, so that the common case saves no registers. */
static __attribute__((noinline)) void *grow_and_take(struct arena *arena, size_t size)
{
	size_t block_size = MAX(padded(size), MAX(arena->allocated, FIRST_BLOCK_SIZE));
	return add_block(arena, block_size) ? take(arena, size) : NULL;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	size_t limit = arena->limit ? arena->limit : SIZE_MAX / 4;
	if (size > limit || arena->allocated > limit - size)
		return NULL;

	const struct arena_block *block = arena->newest;
	bool has_room = block && block->size - block->used >= padded(size);
	return LIKELY(has_room) ? take(arena, size) : grow_and_take(arena, size);
}

void *arena_array(struct arena *arena, size_t count, size_t item_size)
{
	return count <= SIZE_MAX / item_size ? arena_alloc(arena, count * item_size) : NULL;
}

void *arena_calloc(struct arena *arena, size_t count, size_t item_size)
{
	void *memory = arena_array(arena, count, item_size);
	return memory ? memset(memory, 0, count * item_size) : NULL;
}

char *arena_string(struct arena *arena, const void *text, size_t length)
{
	char *copy = arena_alloc(arena, length + 1);
	if (!copy)
		return NULL;
	if (length)
		memcpy(copy, text, length);
	copy[length] = '\0';
	return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, args) + 1;
	va_end(args);

	char *text = arena_alloc(arena, size);
	if (text) {
		va_start(args, format);
		vsnprintf(text, size, format, args);
		va_end(args);
	}
	return text;
}

void arena_reset(struct arena *arena)
{
	struct arena_block *block = arena->newest;
	if (block && block->older) {
		/* One block for all that was needed. Failing here only defers the allocation. */
		size_t needed = arena->allocated;
		arena_clear(arena);
		add_block(arena, needed + needed / 2);
	} else if (block) {
		ASAN_POISON_MEMORY_REGION(block->data, block->size);
		block->used = 0;
	}
	arena->allocated = 0;
}

void arena_clear(struct arena *arena)
{
	while (arena->newest) {
		struct arena_block *older = arena->newest->older;
		free(arena->newest);
		arena->newest = older;
	}
	arena->allocated = 0;
}
