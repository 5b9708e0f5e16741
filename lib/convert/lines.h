/* Builds the lines part. */
#pragma once

#include "convert/sources.h"

/* Returns 1, or 0 if these files cannot improve on `previous`, which may be NULL. */
int convert_lines(struct sources *sources, const struct part *previous, struct part_writer *writer,
		  struct symd_error *err);
