/* The symbols part: how a module is laid out, and what its symbol tables name. */
#pragma once

#include "index/address_map.h"
#include "index/table.h"

#define CHUNK_MODULE "module"
#define CHUNK_SECTIONS "sections"
#define CHUNK_SYMBOL_MAP "map"
#define CHUNK_SYMBOL_ROWS "rows"
#define CHUNK_SYMBOLS "symbols"
#define CHUNK_SYMBOL_BASES "bases"
#define CHUNK_NAME_BUCKETS "buckets"
#define CHUNK_NAME_ORDER "byname"
#define CHUNK_STACK_SIZES "stacks"

struct module_facts {
	uint16_t machine; /* e_machine */
	uint16_t type;    /* e_type */
	uint8_t address_size;
	uint8_t big_endian;
	uint16_t unused;
};

struct section {
	uint64_t elf_addr;
	uint64_t size;
	uint32_t name;
	uint32_t flags; /* sh_flags */
};

struct stack_size {
	uint64_t elf_addr; /* of the function */
	uint64_t size;
};

/* Symbols are in address order, and aliases in order of preference. Number 0 is no symbol. */
enum symbol_field {
	SYMBOL_BASE, /* its start is bases[SYMBOL_BASE] + SYMBOL_OFFSET */
	SYMBOL_OFFSET,
	SYMBOL_SIZE,
	SYMBOL_NAME,
	SYMBOL_VERSION,
	SYMBOL_FLAGS,
	SYMBOL_FIELD_COUNT,
};

enum symbol_flag {
	SYMBOL_IS_CODE = 1 << 0,
	SYMBOL_IS_TYPED = 1 << 1,    /* a function or an object, and not just a label */
	SYMBOL_IS_SIZELESS = 1 << 2, /* any size that it has here is the distance to the next */
	SYMBOL_IS_GLOBAL = 1 << 3,
	SYMBOL_IS_WEAK = 1 << 4,
	SYMBOL_IS_OLD_VERSION = 1 << 5,
	SYMBOL_IN_DYNSYM = 1 << 6,
	SYMBOL_IN_SYMTAB = 1 << 7,
	SYMBOL_IS_IFUNC = 1 << 8, /* its code picks the function of that name */
};

struct symbols_part {
	struct address_map map;
	struct table rows; /* one field: the symbol */
	struct table symbols;
	const uint64_t *bases;
	size_t base_count;
	struct bytes strings;

	/* `by_name` lists the symbols by the hash of their names; a bucket is its first entry. */
	struct table buckets;
	struct table by_name;

	const struct module_facts *facts;
	const struct symd_segment *segments;
	size_t segment_count;
	const struct section *sections; /* those that are loaded */
	size_t section_count;
	const struct stack_size *stack_sizes; /* in the order of the file */
	size_t stack_size_count;
};

/* For its row in part.c. */
void symbols_part_open(void *contents, struct part_reader *reader);
int symbols_part_validate(const void *contents, struct symd_error *err);

/* Which of `bucket_count` buckets lists the symbols of that name. */
uint32_t symbols_name_bucket(struct bytes name, uint32_t bucket_count);

static inline uint64_t symbol_start(const struct symbols_part *part, uint32_t symbol)
{
	return part->bases[table_get(&part->symbols, symbol, SYMBOL_BASE)] +
	       table_get(&part->symbols, symbol, SYMBOL_OFFSET);
}

/* SYMBOL_NAME or SYMBOL_VERSION; NULL if it has none. */
static inline const char *symbol_string(const struct symbols_part *part, uint32_t symbol,
					enum symbol_field field)
{
	return string_or_null(part->strings, table_get(&part->symbols, symbol, field));
}

typedef ARRAY(struct symd_match) match_array;

/* Appends, in address order, the symbols called `name`, which may end in "@VERSION" or
 * "@@VERSION"; failing that, the sections. False when memory ran out. */
bool symbols_find(const struct symbols_part *symbols, struct bytes name, size_t name_index,
		  match_array *matches);
