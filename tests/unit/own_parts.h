/* The parts of the test program itself, which is a real binary with symbols and DWARF. */
#pragma once

#include "testing.h"

#include "convert/convert.h"

/* A host that has no files. */
struct convert_host bare_host(unsigned thread_count);

/* A file that holds the part. */
int own_part_file(enum part_kind kind, unsigned thread_count);
/* Opens and validates a part, and closes `fd`. */
struct part *part_from_file(int fd);

/* Sets the checksum of a part that the test has changed, and returns a file that holds it. */
int resealed_file(struct mapped_file *part);
