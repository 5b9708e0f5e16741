/* Breakpad's symbol file as a source of symbols, lines and unwind rules. Each takes it only where
 * the ELF files have nothing of that kind. */
#pragma once

#include "convert/builders/line_builder.h"
#include "convert/builders/symbol_list.h"
#include "convert/files/files.h"
#include "convert/unwind/rule_source.h"

/* For the table of symbols.c. */
uint32_t breakpad_symbols_inputs(struct module_files *files);
bool breakpad_symbols_add(const struct convert_job *job, struct symbol_list *list);

/* For the table of lines.c. */
int breakpad_lines_add(const struct convert_job *job, struct line_builder *builders,
		       unsigned builder_count, struct symd_error *err);

/* For the table of unwind.c. */
extern const struct rule_source breakpad_rules;
