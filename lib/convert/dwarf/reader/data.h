/* The DWARF sections of one file that lines are made from, inflated and relocated.
 *
 * libdw would inflate every section that it knows, on one thread, and cannot read zstd. So it is
 * shown a made-up ELF file in memory that holds only the entries and their abbreviations. */
#pragma once

#include "convert/elf/stream.h"

/* Roughly from the largest down, which is the order in which they are inflated. */
enum debug_section {
	DEBUG_INFO,
	DEBUG_STR,
	DEBUG_LINE,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_ABBREV,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_LINE_STR,
	DEBUG_ARANGES,
	DEBUG_CU_INDEX,
	DEBUG_SECTION_COUNT,
};

/* Zero is empty. */
struct debug_data {
	struct bytes sections[DEBUG_SECTION_COUNT]; /* DEBUG_INFO is a private, writable copy */
	bool big_endian;
	struct bytes memory; /* the made-up file, with whatever else had to be inflated */
	bool info_is_mapped;
	struct section_stream *stream; /* that is still filling DEBUG_INFO, or NULL */
	struct symd_error problem;     /* if its code is not 0: why some section was left empty */
};

/* `suffix` ends the names of the sections: "", or ".dwo". The image must outlive the data. Fails
 * if the entries or their abbreviations cannot be read. */
int debug_data_open(const struct image *image, const char *suffix, unsigned thread_count,
		    struct debug_data *data, struct symd_error *err);
/* Likewise with no suffix, but large entries may be left to `data->stream`. */
int debug_data_start(const struct image *image, unsigned thread_count, struct debug_data *data,
		     struct symd_error *err);
/* One unit's share of a package, which must outlive it. */
int debug_data_from_slices(const struct bytes slices[DEBUG_SECTION_COUNT], bool big_endian,
			   struct debug_data *data, struct symd_error *err);
void debug_data_clear(struct debug_data *data);

/* Of all sections but the entries; see substance.h. */
uint64_t debug_data_substance(const struct debug_data *data);

struct unit_extent {
	uint64_t offset;
	uint64_t size;
	uint64_t root_offset; /* of its first entry; 0 if its header is damaged */
};

typedef ARRAY(struct unit_extent) unit_list;

/* Finds the units of .debug_info. libdw goes from one header to the next, and would lose every unit
 * after a damaged one. So this also overwrites damaged headers, with ones that lead to the next
 * sound unit. It goes on from the units that are listed. False when memory ran out. */
bool unit_list_read(struct debug_data *data, unit_list *units);
/* Adds the next unit as soon as `data->stream` has inflated it. False if the stream has ended, if
 * the unit is damaged, or if memory ran out. */
bool unit_list_await(const struct debug_data *data, unit_list *units);

/* Whether the abbreviations show that no entry refers to another unit of its file. */
bool units_are_independent(const struct debug_data *data);
