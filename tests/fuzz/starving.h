/* Makes one allocation fail. Include it in one file of a program that is linked with --wrap. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

/* The linker sends our own code's calls here; those of other libraries are not touched. */
static atomic_long allocations_left;

#define STARVE(type, name, failure, parameters, arguments)                                         \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return --allocations_left ? __real_##name arguments : (errno = ENOMEM, failure);   \
	}

/* clang-format off */
STARVE(void *, malloc, NULL, (size_t size), (size))
STARVE(void *, calloc, NULL, (size_t count, size_t size), (count, size))
STARVE(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
STARVE(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
STARVE(char *, strdup, NULL, (const char *text), (text))
STARVE(char *, strndup, NULL, (const char *text, size_t size), (text, size))
STARVE(void *, mmap64, MAP_FAILED,
       (void *at, size_t size, int protection, int flags, int fd, off_t offset),
       (at, size, protection, flags, fd, offset))
STARVE(int, pthread_create, EAGAIN,
       (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context),
       (thread, attributes, run, context))
/* clang-format on */
