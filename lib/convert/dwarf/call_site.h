/* The calls that a function makes (DWARF 5, 3.4; and GNU's forms of it, for DWARF 4). Only for a
 * builder that keeps calls. */
#pragma once

#include "convert/dwarf/declaration.h"

/* Starts on the function `die`. */
struct built_caller caller_begin(const struct line_builder *builder, Dwarf_Die *die,
				 struct declaration *declaration, uint64_t entry_addr);

/* Adds the call site `die` to the reader's builder. */
int call_site_read(struct declaration_reader *reader, struct unit *unit, Dwarf_Die *die,
		   struct symd_error *err);
