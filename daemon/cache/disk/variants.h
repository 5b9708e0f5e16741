/* A build id's folder, in the cache or the state directory, holds the parts of every variant: of
 * all the different code that has that id. The first to come is named KIND, and the others
 * KIND-HASH. These functions block. */
#pragma once

#include "index/part.h"

#define VARIANT_NAME_SIZE 48

struct variant {
	char name[VARIANT_NAME_SIZE]; /* of the part's file, or of a new one */
	bool exists;
	struct code_fingerprint code; /* of that part */
	bool has_rivals;              /* the folder has a part of other code */
};

/* The best part of `kind` in the folder at `path` that matches `code`. A companion is named after
 * its parent, and the other fields are the parent's. */
struct variant variant_find(const char *path, enum part_kind kind,
			    const struct code_fingerprint *code);

/* The kind of part in a file of that name, or PART_KIND_COUNT. */
enum part_kind variant_kind(const char *name);
