/* The records of .eh_frame and .debug_frame (DWARF 5, 6.4.1; LSB, "Exception Frames"). */
#pragma once

#include "base/cursor.h"
#include "convert/builders/unwind_builder.h"
#include "convert/elf/image.h"

struct cfi_section {
	struct bytes bytes;
	uint64_t elf_addr;
	enum symd_rule_source source;
	struct unwind_target target;
};

/* A frame description entry, with what its common information entry (CIE) adds. */
struct cfi_fde {
	uint64_t start;
	uint64_t end;
	struct cursor initial_instructions;
	struct cursor instructions;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint16_t return_column;
	uint8_t address_size;
	uint8_t address_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
};

/* Reads the record at `*offset`, and moves that past it: to the section's end if its length is
 * wrong. Returns 1 for an FDE, 0 for any other record, or EBADMSG. */
int cfi_read_record(const struct cfi_section *section, uint64_t *offset, struct cfi_fde *ret,
		    struct symd_error *err);

/* An address as the FDE encodes them. One that cannot be decoded fails the cursor. */
uint64_t cfi_read_address(const struct cfi_section *section, const struct cfi_fde *fde,
			  struct cursor *c);

/* Finds .eh_frame by its section header or else through PT_GNU_EH_FRAME, and sets the `bytes` and
 * `elf_addr` of `ret`, whose target is set. False if there is none. */
bool cfi_find_eh_frame(const struct image *binary, struct cfi_section *ret);

/* Runs the FDE's instructions once, and adds its rows within [start, end). If they are malformed,
 * it fails with EBADMSG, and the addresses from there on get no rule. */
int cfi_add_rows(const struct cfi_section *section, const struct cfi_fde *fde, uint64_t start,
		 uint64_t end, struct unwind_builder *builder, struct symd_error *err);
