/* What one thread has gathered for the lines part. Drafts are merged into a part whose bytes do
 * not depend on how the work was shared out. A failed allocation sticks until then. */
#pragma once

#include "base/array.h"
#include "base/intern.h"
#include "index/lines.h"

/* Paths and strings are given by the numbers that draft_path() and draft_string() return.
 * Everywhere, 0 is unknown. */
struct source_position {
	uint32_t path;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

/* Laid out by enum function_field. */
struct source_function {
	uint32_t name;
	uint32_t path;
	uint32_t line;
	uint32_t compiler; /* enum symd_compiler */
	uint32_t problem;
};

/* Laid out by enum scope_field. */
struct draft_scope {
	uint32_t depth;
	uint32_t parent;
	uint32_t call;
	uint32_t function;
};

struct draft_row {
	uint64_t start;
	uint32_t scope;
	uint32_t position;
};

/* A range of code. Its rows end where the next piece's begin. */
struct draft_piece {
	uint64_t start;
	uint64_t end;
	uint64_t rank;
	size_t first_row;
};

struct line_draft {
	struct interner strings;
	struct interner paths;
	struct interner functions; /* struct source_function */
	struct interner positions; /* laid out by enum position_field */
	ARRAY(struct draft_scope) scopes;
	ARRAY(struct draft_row) rows;
	ARRAY(struct draft_piece) pieces;
	bool failed;
};

void line_draft_init(struct line_draft *draft);
void line_draft_clear(struct line_draft *draft);
bool line_draft_failed(const struct line_draft *draft);

/* Both accept NULL. */
uint32_t draft_string(struct line_draft *draft, const char *text);
uint32_t draft_path(struct line_draft *draft, const char *path);
uint32_t draft_function(struct line_draft *draft, const struct source_function *function);

/* An instance of `function`: a physical one if `parent` is 0, and otherwise one that was inlined
 * into that scope at `call`. Past LINES_MAX_DEPTH the result is 0. */
uint32_t draft_scope(struct line_draft *draft, uint32_t function, uint32_t parent,
		     const struct source_position *call);

/* Starts a piece. Where pieces overlap the highest rank wins; ranks that meet must differ. */
void draft_piece(struct line_draft *draft, uint64_t start, uint64_t end, uint64_t rank);
/* Adds a row to the last piece. Rows ascend, and the first starts where the piece does. */
void draft_row(struct line_draft *draft, uint64_t start, uint32_t scope,
	       const struct source_position *position);
/* Takes back all but the first `piece_count` pieces. */
void draft_truncate(struct line_draft *draft, size_t piece_count);

/* Writes the chunks of a lines part. */
void line_drafts_write(const struct line_draft *drafts, size_t count, struct part_writer *writer);
