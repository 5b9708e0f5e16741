/* What a part was made from: which code it describes, and how good the files were. From this
 * follows which of two parts is better. docs/format.md specifies both. */
#pragma once

#include "base/buffer.h"
#include "index/format.h"

/* Tells apart the files that share a build id but not their code. Each field is a hash that
 * stripping and patchelf leave unchanged, or 0 where the file cannot tell. */
struct code_fingerprint {
	uint64_t code;     /* the contents of the executable sections */
	uint64_t segments; /* of the executable segments, for a copy without section headers */
	uint64_t layout;   /* where the executable sections lie, which a debug file tells too */
	uint64_t rewrite;  /* BOLT's note of how it was run */
	uint64_t symbols;  /* the global functions, of a file with debug information */
};

/* Set in `code` if the sections are so large that only samples of them were hashed. */
#define CODE_IS_SAMPLED 1
/* Set in `segments` and `layout` if the first segment is not at address 0. It is not compared. */
#define CODE_HAS_BASE ((uint64_t)1 << 63)

/* The fingerprint of a Breakpad symbol file alone. Its addresses count from the module's base, so
 * it matches any code whose base is 0, and no other. */
#define CODE_OF_BREAKPAD .layout = 1

static inline bool code_is_breakpad(const struct code_fingerprint *code)
{
	return code->layout == 1;
}

/* Whether nothing shows that the two are of different code. */
bool code_matches(const struct code_fingerprint *a, const struct code_fingerprint *b);
/* Whether `code` is Breakpad's, and `other` that of ELF files whose addresses differ from its. */
bool code_gives_way(const struct code_fingerprint *code, const struct code_fingerprint *other);
bool code_is_known(const struct code_fingerprint *code);
/* Adds to `code` what only `other`, which matches it, knows. The symbols are left out once the code
 * is known: they may be those of a damaged copy, and would then shut out the intact one. */
void code_complete(struct code_fingerprint *code, const struct code_fingerprint *other);

/* A module's key names it among all with its build id: it is that id, and then the fingerprint if
 * that is known. Splitting a key gives the build id. */
void module_key_append(struct buffer *out, struct bytes build_id,
		       const struct code_fingerprint *code);
struct bytes module_key_split(struct bytes key, struct code_fingerprint *ret_code);

/* A part has up to two sources, which may come from different files. */
enum part_source {
	SOURCE_MAIN,  /* .symtab; DWARF or Go's table; .eh_frame */
	SOURCE_OTHER, /* .dynsym and the like; dwz and split DWARF; .debug_frame */
	SOURCE_COUNT,
};

struct source_grade {
	uint64_t damage_count; /* how many things could not be read */
	/* How many of its bytes say something. Thinning lowers this, and so does damage that reads
	 * as nothing. */
	uint64_t substance;
};

/* Positive if `a` is better, negative if `b` is. */
int grade_compare(const struct source_grade *a, const struct source_grade *b);

#define CHUNK_ORIGIN "origin"

struct part_origin {
	struct code_fingerprint code;
	uint64_t digest; /* of the sections that were read; 0 in a part without this chunk */
	struct source_grade grades[SOURCE_COUNT];
};

_Static_assert(sizeof(struct part_origin) == 80, "on disk");

/* All that decides between two parts of one kind. */
struct part_rank {
	uint32_t revision;
	uint32_t inputs;
	uint32_t wanted_count;
	uint64_t checksum;
	bool is_graded; /* if not, the substance is unknown */
	struct source_grade grades[SOURCE_COUNT];
	uint64_t detail; /* the size of the part's tables and strings */
};

struct part_rank rank_of(const struct part_header *header, const struct part_chunk *chunks,
			 const struct part_origin *origin);

/* `inputs`, and those that they make needless. */
uint32_t inputs_implied(uint32_t inputs);
/* Whether `inputs` has all of `others`, or what makes them needless. */
bool inputs_cover(uint32_t inputs, uint32_t others);

/* A part only ever gets better, so one that lacks an input of the other never improves on it; the
 * converter joins those. Of any other two parts that differ, exactly one improves on the other. */
bool rank_improves_on(const struct part_rank *rank, const struct part_rank *old);
