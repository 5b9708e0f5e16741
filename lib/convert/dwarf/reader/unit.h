/* A unit, and what it takes to make sense of its attributes. A split unit finds its strings,
 * addresses and ranges in two files, which libdw 0.188 would only open by path; so it is this, and
 * not libdw, that resolves them. */
#pragma once

#include "base/cursor.h"
#include "convert/builders/line_builder.h"
#include "convert/dwarf/reader/entry.h"

struct encoding {
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;
	bool big_endian;
};

/* Of an attribute, or a field of a line program's header (DWARF 5, 7.5.5). The form says whether
 * the number is a constant, an address, an offset or an index. */
struct value {
	uint32_t form;
	uint64_t number;
	const char *text; /* of DW_FORM_string */
};

/* Steps over a block. A form that is unknown, or never holds what we read, fails the cursor. */
struct value value_read(struct cursor *c, uint64_t form, const struct encoding *encoding);

/* Whether it is an index into .debug_addr. */
bool form_is_address_index(uint32_t form);

/* The file of the entries, and the one that dwz moved some to, which is empty if there is none. */
struct unit_files {
	const struct debug_data *own;
	const struct debug_data *shared;
};

/* line_header_read() fills it. */
struct line_header {
	bool is_read;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	struct bytes operand_counts;
	struct cursor program;

	const char *unit_directory;
	ARRAY(const char *) directories; /* by number, as are the files */
	ARRAY(struct source_file {
		const char *name;
		uint64_t directory;
		uint32_t path; /* in the builder, once it has been asked for */
	}) files;
};

/* An entry that has children. Offsets count from the unit's first entry. */
struct outline_node {
	uint64_t start;
	uint64_t end;
	uint32_t first_child; /* 0 until they have been listed */
	uint32_t child_count;
	uint32_t qualifier; /* in the builder, once it has been asked for */
};

struct unit {
	struct unit_files files;
	Dwarf_Die die;
	struct entry_attributes root;
	struct encoding encoding;
	uint64_t dwo_id;

	struct bytes string_offsets; /* each of these from the unit's base on */
	struct bytes addresses;
	struct bytes range_lists;
	uint64_t range_index_base; /* in `range_lists` */
	uint64_t base_address;

	struct unit *skeleton; /* of a split unit; it has the lines */
	struct line_header line_header;
	ARRAY(struct outline_node) outline; /* qualifier_find() fills it */
};

/* `die` is the unit's first entry. */
int unit_open(struct unit *unit, struct unit_files files, Dwarf_Die *die, struct symd_error *err);
/* Makes `unit` the split half of `skeleton`, which must outlive it. */
void unit_join(struct unit *unit, struct unit *skeleton);
void unit_clear(struct unit *unit);

/* An absent attribute has form 0 and number 0. */
struct value unit_value(const struct unit *unit, const struct entry_attributes *entry,
			enum attribute attribute);

static inline uint64_t unit_number(const struct unit *unit, const struct entry_attributes *entry,
				   enum attribute attribute)
{
	return entry_has(entry, attribute) ? unit_value(unit, entry, attribute).number : 0;
}

/* NULL if it is no string, is empty, or lies in a section or a file that is missing. */
const char *unit_string(const struct unit *unit, struct value value);

static inline const char *unit_text(const struct unit *unit, const struct entry_attributes *entry,
				    enum attribute attribute)
{
	return entry_has(entry, attribute) ? unit_string(unit, unit_value(unit, entry, attribute))
					   : NULL;
}

/* That of the unit, or `fallback` if it states none, as dwz's partial units do not. */
enum language unit_language(const struct unit *unit, enum language fallback);

/* Entry `index` of .debug_addr. False if there is none. */
bool unit_indexed_address(const struct unit *unit, uint64_t index, uint64_t *ret);
/* False if it is no address, or an index of none. */
bool unit_address(const struct unit *unit, struct value value, uint64_t *ret);

/* Appends the entry's ranges that are not empty, in their order, each with `value` as its rank and
 * its value. Those of code that the linker dropped are among them. */
int ranges_read(const struct unit *unit, const struct entry_attributes *entry, uint64_t value,
		span_array *out, struct symd_error *err);

/* Reads the header of its line program into the unit. One without a program gets an empty one. */
int line_header_read(struct unit *unit, struct symd_error *err);
/* Adds the file that is described at `c` as before DWARF 5. False when memory ran out. */
bool line_header_add_file(struct line_header *header, const char *name, struct cursor *c);

/* The builder's number for the path of the unit's file `number`; 0 if that is unknown. A unit must
 * always be asked with the same builder. */
uint32_t unit_path(struct unit *unit, uint64_t number, struct line_builder *builder);
