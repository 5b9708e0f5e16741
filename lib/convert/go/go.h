/* Symbols, lines and unwind rules from the table that Go's runtime keeps, even in a stripped
 * binary. For any other module these do nothing. */
#pragma once

#include "convert/builders/line_builder.h"
#include "convert/builders/symbol_list.h"
#include "convert/files/files.h"
#include "convert/unwind/rule_source.h"

uint32_t go_inputs(struct module_files *files);
/* Adds none if there is a .symtab. */
bool go_symbols_add(const struct convert_job *job, struct symbol_list *list);
int go_lines_add(const struct convert_job *job, struct line_builder *builders,
		 unsigned builder_count, struct symd_error *err);

/* Overrides Go's CFI, which omits the frame pointer and is wrong where stacks are switched. */
extern const struct rule_source go_rules;
