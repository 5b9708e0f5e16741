/* The names that compilers give to their copies and pieces of a function. */
#pragma once

#include "base/compiler.h"

enum clone_trait {
	CLONE_IS_BLOCKS = 1 << 0, /* code that was moved away, which its function jumps to */
	CLONE_IS_PART = 1 << 1,   /* the body of a function, which its first lines call */
};

struct original {
	size_t length;   /* of the start of the name that is the original's */
	uint32_t traits; /* enum clone_trait */
};

/* Reads suffixes such as ".isra.0.cold". clang's ".__uniq.N" is part of the original name. */
struct original original_of(const char *name);

bool have_one_original(const char *a, const char *b);
