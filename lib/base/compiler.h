/* The GNU extensions that symd uses, and the scope guards built on them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define CACHE_LINE 64
#define PREFETCH(pointer) __builtin_prefetch(pointer)
#define UNREACHABLE() __builtin_unreachable()
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define UNUSED __attribute__((unused))
#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define VPRINTF(format_index) __attribute__((format(printf, format_index, 0)))
#define TYPEOF(expression) __typeof__(expression)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Parts and frames are little-endian and are used where they lie. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "symd needs a little-endian host");

/* `value` must not be 0. */
static inline unsigned trailing_zeros(uint64_t value)
{
	return (unsigned)__builtin_ctzll(value);
}

static inline unsigned count_bits(uint64_t value)
{
	return (unsigned)__builtin_popcountll(value);
}

/* How many bits it takes to write `value`; none for 0. */
static inline unsigned bit_width(uint64_t value)
{
	return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

/* `alignment` must be a power of two. */
static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
	return (value + alignment - 1) & ~(alignment - 1);
}

#define CLEANUP(function) __attribute__((cleanup(function)))

/* OWNED(x) declares a `struct x *` that is released when it leaves scope, by the destructor
 * that DEFINE_OWNED names. Destructors accept NULL. */
#define OWNED(type) CLEANUP(type##_release_owned) struct type *
#define DEFINE_OWNED(type, destructor)                                                             \
	static inline UNUSED void type##_release_owned(struct type **owner)                        \
	{                                                                                          \
		destructor(*owner);                                                                \
	}                                                                                          \
	struct type

/* SCOPED(x) declares a `struct x` on which x_clear() runs when it leaves scope. */
#define SCOPED(type) CLEANUP(type##_clear) struct type

#define AUTO_FREE CLEANUP(free_owned)
#define AUTO_CLOSE CLEANUP(close_owned)

/* Hands over a pointer or a descriptor, leaving nothing for its guard to release. */
#define MOVE(pointer)                                                                              \
	__extension__({                                                                            \
		TYPEOF(pointer) moved_ = (pointer);                                                \
		(pointer) = NULL;                                                                  \
		moved_;                                                                            \
	})
#define MOVE_FD(fd) take_fd(&(fd))

static inline int take_fd(int *owner)
{
	int fd = *owner;
	*owner = -1;
	return fd;
}

/* `owner` points to a pointer of any type. */
static inline void free_owned(void *owner)
{
	void *pointer;
	__builtin_memcpy(&pointer, owner, sizeof(pointer));
	free(pointer);
}

static inline void close_owned(int *owner)
{
	if (*owner >= 0)
		close(take_fd(owner));
}
