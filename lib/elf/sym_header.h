/* What identifies a Breakpad symbol file, which stands in for an ELF file:
 *
 *   MODULE Linux x86_64 DEBUG_ID NAME
 *   INFO CODE_ID BUILD_ID                 not in older files
 */
#pragma once

#include "base/debug_id.h"
#include "base/error.h"
#include "model/model.h"

/* Those lines need not come first, but must lie within this much. */
#define SYM_HEADER_MAX_SIZE (64 * KIB)
/* The file does not say where its module ends, so that is taken to be with a page. */
#define SYM_PAGE_SIZE (4 * KIB)

struct sym_header {
	uint16_t machine; /* the ELF e_machine, or EM_NONE */
	uint8_t address_size;
	struct debug_id debug_id;
	uint8_t build_id[BUILD_ID_MAX_SIZE]; /* the debug id's bytes if the file has no more */
	size_t build_id_size;
	size_t offset; /* of the MODULE line */
};

/* Returns 1, or 0 if `file` has no such line. Fails with ENOEXEC if it is of another system. */
int sym_read_header(struct bytes file, struct sym_header *ret, struct symd_error *err);
/* Likewise from a descriptor. */
int sym_read_file_header(int fd, struct sym_header *ret, struct symd_error *err);

static inline struct bytes sym_build_id(const struct sym_header *header)
{
	return bytes_of(header->build_id, header->build_id_size);
}
