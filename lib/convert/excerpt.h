/* The few symbols that a question is about, as a part, so that only their names are demangled. */
#pragma once

#include "convert/files/host.h"

/* Writes to the empty file `fd` a symbols part that answers for the question's addresses as the
 * validated part `whole` does. It is good for nothing else. */
int convert_excerpt(const struct part *whole, const struct question *question, int fd,
		    struct symd_error *err);
