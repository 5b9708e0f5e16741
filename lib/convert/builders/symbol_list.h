/* The symbols of a module, gathered from any number of tables and then put in order once. */
#pragma once

#include "base/arena.h"
#include "base/intern.h"
#include "base/spans.h"
#include "index/symbols.h"

/* Its strings are borrowed until the list is cleared. */
struct symbol {
	uint64_t start;
	uint64_t size; /* while gathering, of a sizeless symbol: the most that it may reach over */
	const char *name;    /* need not end where `name_length` does */
	const char *version; /* or NULL */
	uint32_t name_length;
	uint32_t flags; /* enum symbol_flag */
};

/* Zero is an empty list. */
struct symbol_list {
	ARRAY(struct symbol) symbols;
	struct arena names; /* for those that are made up */
	span_array spans;   /* once finished: the index of the symbol that each range goes to */
};

void symbol_list_clear(struct symbol_list *list);

/* Sorts by address and preference, merges duplicates, gives sizeless symbols their ends and
 * resolves nesting. False when memory ran out. */
bool symbol_list_finish(struct symbol_list *list);

/* The first of the `*ret_count` aliases that start at `elf_addr`, in a finished list. */
const struct symbol *symbol_list_aliases(const struct symbol_list *list, uint64_t elf_addr,
					 size_t *ret_count);

/* Writes the chunks of a finished list. The part's strings are `strings` and then the names. */
void symbol_list_write(const struct symbol_list *list, struct interner *strings,
		       struct part_writer *writer);
/* Adds the symbols of a part; unless `with_symtab`, not those that only .symtab had. False when
 * memory ran out. */
bool symbol_list_add_part(struct symbol_list *list, const struct symbols_part *part,
			  bool with_symtab);
