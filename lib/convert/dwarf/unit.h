/* A unit, and what it takes to make sense of its attributes. A split unit finds its strings,
 * addresses and ranges in two files, which libdw 0.188 would only open by path; so it is this, and
 * not libdw, that resolves them. */
#pragma once

#include "convert/dwarf/entry.h"
#include "convert/dwarf/form.h"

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

/* Entry `index` of .debug_addr. False if there is none. */
bool unit_indexed_address(const struct unit *unit, uint64_t index, uint64_t *ret);
/* False if it is no address, or an index of none. */
bool unit_address(const struct unit *unit, struct value value, uint64_t *ret);
