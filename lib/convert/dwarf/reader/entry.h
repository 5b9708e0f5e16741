/* Debugging entries, through libdw. */
#pragma once

#include <elfutils/libdw.h>

#include "convert/dwarf/reader/data.h"

/* One thread's view of the entries of one file. Zero is closed. */
struct entry_reader {
	Elf *elf;
	Dwarf *dwarf; /* NULL if the file has no entries */
};

int entry_reader_open(struct entry_reader *reader, const struct debug_data *data,
		      struct symd_error *err);
void entry_reader_clear(struct entry_reader *reader);

/* Describes libdw's last failure on this thread. */
#define fail_libdw(err, what) fail(err, EBADMSG, "cannot read %s: %s", what, dwarf_errmsg(-1))

/* The attributes that lines are made from. */
enum attribute {
	AT_OTHER,
	AT_NAME,
	AT_LINKAGE_NAME,
	AT_ORIGIN, /* of a call site too */
	AT_SPECIFICATION,
	AT_DECL_FILE,
	AT_DECL_LINE,
	AT_LOW_PC,        /* or the return address of a call site */
	AT_LOW_PC_OFFSET, /* see address_offsets.h */
	AT_HIGH_PC,
	AT_RANGES,
	AT_CALL_FILE,
	AT_CALL_LINE,
	AT_CALL_COLUMN,
	AT_CALL_PC,
	AT_DISCRIMINATOR,
	AT_LANGUAGE,
	AT_PRODUCER,
	AT_DIRECTORY,
	AT_LINE_PROGRAM,
	AT_ADDR_BASE,
	AT_STR_OFFSETS_BASE,
	AT_RNGLISTS_BASE,
	AT_SPLIT_RANGES_BASE,
	AT_DWO_NAME,
	AT_DWO_ID,
	AT_COUNT,
};

struct entry_attributes {
	uint32_t present; /* a bit for each enum attribute */
	Dwarf_Attribute attributes[AT_COUNT];
};

/* Gathers them in one pass. */
int entry_read(Dwarf_Die *die, struct entry_attributes *ret, struct symd_error *err);

static inline bool entry_has(const struct entry_attributes *entry, enum attribute attribute)
{
	return entry->present >> attribute & 1;
}
