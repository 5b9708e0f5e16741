/* What one thread has gathered for the lines part. Builders are merged into a part whose bytes do
 * not depend on how the work was shared out. A failed allocation sticks until then. */
#pragma once

#include "base/array.h"
#include "base/intern.h"
#include "index/lines.h"

/* Paths and strings are given by the numbers that line_builder_path() and line_builder_string()
 * return. Everywhere, 0 is unknown. */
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
	uint32_t language; /* enum language */
	uint32_t qualifier;
	uint32_t is_qualifier;
};

/* Laid out by enum scope_field. */
struct built_scope {
	uint32_t depth;
	uint32_t parent;
	uint32_t call;
	uint32_t function;
};

struct built_row {
	uint64_t start;
	uint32_t scope;
	uint32_t position;
};

/* A range of code. Its rows end where the next piece's begin. */
struct built_piece {
	uint64_t start;
	uint64_t end;
	uint64_t rank;
	size_t first_row;
};

/* A call site. Its target has an address, a name, or neither. */
struct built_call {
	uint64_t elf_addr; /* after its instruction, unless it is exact */
	uint64_t target_addr;
	uint32_t target_name;
	bool is_exact;
	bool is_tail_call;
};

/* A function, with its pieces and its calls. */
struct built_caller {
	uint64_t entry_addr;
	size_t first_piece;
	size_t piece_end;
	size_t first_call;
	size_t call_end;
	bool is_external; /* other units can call it by name */
	bool has_all_tail_calls;
};

struct line_builder {
	struct interner strings;
	struct interner paths;
	struct interner functions; /* struct source_function */
	struct interner positions; /* laid out by enum position_field */
	ARRAY(struct built_scope) scopes;
	ARRAY(struct built_row) rows;
	ARRAY(struct built_piece) pieces;
	bool failed;

	bool keeps_calls; /* for the call-sites part */
	ARRAY(struct built_caller) callers;
	ARRAY(struct built_call) calls;
};

void line_builder_init(struct line_builder *builder);
void line_builder_clear(struct line_builder *builder);
bool line_builder_failed(const struct line_builder *builder);

/* Both accept NULL. */
uint32_t line_builder_string(struct line_builder *builder, const char *text);
uint32_t line_builder_path(struct line_builder *builder, const char *path);
uint32_t line_builder_function(struct line_builder *builder,
			       const struct source_function *function);

/* An instance of `function`: a physical one if `parent` is 0, and otherwise one that was inlined
 * into that scope at `call`. Past LINES_MAX_DEPTH the result is 0. */
uint32_t line_builder_scope(struct line_builder *builder, uint32_t function, uint32_t parent,
			    const struct source_position *call);

/* Starts a piece. Where pieces overlap the highest rank wins; ranks that meet must differ. */
void line_builder_piece(struct line_builder *builder, uint64_t start, uint64_t end, uint64_t rank);
/* Adds a row to the last piece. Rows ascend, and the first starts where the piece does. */
void line_builder_row(struct line_builder *builder, uint64_t start, uint32_t scope,
		      const struct source_position *position);
/* Ends a function, which has the pieces and calls since its first ones. */
void line_builder_caller(struct line_builder *builder, struct built_caller caller);
/* Takes back all but the first `piece_count` pieces, and the functions that they were of. */
void line_builder_truncate(struct line_builder *builder, size_t piece_count);

/* Writes the chunks of a lines part. */
void line_builders_write(const struct line_builder *builders, size_t count,
			 struct part_writer *writer);
/* Likewise, but with rows only for these addresses, which ascend. */
void line_builders_write_at(const struct line_builder *builders, size_t count,
			    const uint64_t *elf_addrs, size_t addr_count,
			    struct part_writer *writer);
