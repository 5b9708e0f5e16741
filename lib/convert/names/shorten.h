/* Short names: without parameters, template arguments, return types and clone suffixes. They are
 * cut from the text, since that is all that LLVM's demangler and DWARF give. */
#pragma once

#include <stdbool.h>

enum name_syntax {
	SYNTAX_PLAIN, /* there is nothing to cut */
	SYNTAX_CXX,   /* with no return type; D's names are near enough */
	SYNTAX_CXX_WITH_RETURN_TYPE,
	SYNTAX_RUST,
};

/* `out` must have room for all of `name`. Returns the end of the short name, which has no NUL; or
 * NULL if it is not certain what to cut. */
char *shorten_name(const char *name, enum name_syntax syntax, char *out);
