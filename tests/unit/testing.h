/* What every unit test needs: cmocka, seeded random numbers and files in memory. */
#pragma once

/* cmocka.h needs these before it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* base/error.h has a fail() of its own; cmocka's fail_msg() expands to cmocka's. */
#undef fail
#undef fail_msg
#define fail_test(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

#include "base/bytes.h"
#include "base/error.h"

/* Asserts that `r` is no failure, and shows the message of `err` if it is. */
#define assert_ok(r, err) ((r) < 0 ? fail_test("%s", (err)->message) : (void)0)
#define assert_contains(text, part)                                                                \
	(strstr(text, part) ? (void)0 : fail_test("\"%s\" lacks \"%s\"", text, part))

/* SplitMix64. `state` starts as the seed. */
uint64_t random_next(uint64_t *state);
uint64_t random_below(uint64_t *state, uint64_t limit);

/* An empty file that is gone once closed. */
int scratch_file(void);

/* A private, writable copy of a file's contents. */
struct mapped_file {
	uint8_t *data;
	size_t size;
};

struct mapped_file mapped_file_open(int fd);
void mapped_file_clear(struct mapped_file *file);
