/* What a function is declared in. gcc gives no linkage name to one with internal linkage, so only
 * the entries around its declaration tell its namespaces, classes and enclosing functions. */
#pragma once

#include "convert/dwarf/declaration.h"

/* The builder's record of the innermost of those; 0 if there is none, or the name needs none. */
int qualifier_find(struct declaration_reader *reader, const struct declaration *declaration,
		   uint32_t *ret, struct symd_error *err);
