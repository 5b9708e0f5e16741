/* Builds the symbols part. */
#pragma once

#include "convert/sources.h"

/* The INPUT_ bits that the part would have from these files alone. */
uint32_t symbols_inputs(struct sources *sources);

/* `previous` is a part whose contents are to be kept, or NULL. */
int convert_symbols(struct sources *sources, const struct part *previous,
		    struct part_writer *writer, struct symd_error *err);
