/* Names and lines for a stripped Go binary, from the table that its runtime keeps. */
#pragma once

#include "convert/go/go_table.h"
#include "convert/line_draft.h"
#include "convert/symbol_list.h"

/* Both do nothing unless go_table_expected(binary), and note in `writer` what they cannot read. */

/* False when memory ran out. */
bool go_symbols_add(const struct image *binary, struct symbol_list *list,
		    struct part_writer *writer);
/* Adds a piece of rank 0 for each function. */
void go_lines_add(const struct image *binary, struct line_draft *draft, struct part_writer *writer);
