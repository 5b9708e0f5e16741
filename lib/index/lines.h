/* The lines part: for each address its source position and its chain of inlined calls.
 *
 * A row names its innermost scope and a position in it. A scope is one instance of a function; it
 * names its parent, and the position in the parent from which it was inlined. Record 0 of each
 * table stands for "unknown". */
#pragma once

#include "index/address_map.h"
#include "index/table.h"

#define CHUNK_LINE_MAP "map"
#define CHUNK_LINE_ROWS "rows"
#define CHUNK_SCOPES "scopes"
#define CHUNK_FUNCTIONS "funcs"
#define CHUNK_POSITIONS "places"
#define CHUNK_PATHS "paths"

#define LINES_MAX_DEPTH 1023
#define LINES_MAX_QUALIFIERS 256

enum row_field {
	ROW_SCOPE,
	ROW_POSITION,
	ROW_FIELD_COUNT,
};

enum scope_field {
	SCOPE_DEPTH, /* 0 for a physical function, which has no parent and no call */
	SCOPE_PARENT,
	SCOPE_CALL,
	SCOPE_FUNCTION,
	SCOPE_FIELD_COUNT,
};

enum function_field {
	FUNCTION_NAME,
	FUNCTION_FILE, /* of its declaration: an offset in the paths */
	FUNCTION_LINE,
	FUNCTION_COMPILER,
	FUNCTION_PROBLEM, /* a string: what the answers in it lack */
	/* The rest is for demangling alone. */
	FUNCTION_LANGUAGE,
	FUNCTION_QUALIFIER,    /* the record of what it is declared in, if its name does not say */
	FUNCTION_IS_QUALIFIER, /* it is such a record: a namespace, a class or an outer function */
	FUNCTION_FIELD_COUNT,
};

/* Those that decide how a name is read. */
enum language {
	LANGUAGE_OTHER,
	LANGUAGE_C,
	LANGUAGE_CXX,
	LANGUAGE_FORTRAN,
	LANGUAGE_ADA,
	LANGUAGE_COUNT,
};

/* Most positions are told relative to their function's declaration, so that few are distinct. */
enum position_field {
	POSITION_FILE, /* an offset in the paths plus 1; or 0, for the function's file */
	POSITION_LINE, /* in the function's file, counted from the function's line */
	POSITION_COLUMN,
	POSITION_DISCRIMINATOR,
	POSITION_FIELD_COUNT,
};

struct lines_part {
	struct address_map map;
	struct table rows;
	struct table scopes;
	struct table functions;
	struct table positions;
	struct bytes strings;
	struct bytes paths;
};

/* For its row in part.c. */
void lines_part_open(void *contents, struct part_reader *reader);
int lines_part_validate(const void *contents, struct symd_error *err);

static inline enum language function_language(const struct lines_part *part, uint32_t function)
{
	uint64_t language = table_get(&part->functions, function, FUNCTION_LANGUAGE);
	return language < LANGUAGE_COUNT ? (enum language)language : LANGUAGE_OTHER;
}
