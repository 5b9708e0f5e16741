/* What is known of one module: the parts that are ready, and why any other is not. */
#pragma once

#include "index/part.h"

/* A module as lookups see it, and so what a symd_address points to. libsymd and the daemon each
 * embed it in a struct of their own. It borrows its parts and its reason, and so do the answers
 * that come of it. */
struct symd_module {
	/* NULL when not ready. A companion must accompany the parent beside it. */
	struct part *parts[PART_KIND_COUNT];
	/* What an address gets, with all that is ready, when it needs a part that is missing. */
	enum symd_status status;
	const char *reason;
	/* The load segments of the very file or process that file offsets come from. With none, a
	 * part's own translate them, and those are of whichever copy it was built from. */
	const struct symd_segment *segments;
	size_t segment_count;
};

/* The status and reason for an address that cannot be answered at all without a missing part. */
enum symd_status index_lacks_part(const struct symd_module *module, const char **ret_reason);

/* The ELF address that `address` asks about. If the status is not OK there is none, and
 * `ret_reason` may say why. An ELF address needs no part, and is not checked against the load
 * segments. */
enum symd_status address_resolve(const struct symd_address *address, uint64_t *ret_elf_addr,
				 const char **ret_reason);
/* `address` itself as an ELF address, or SYMD_NO_ADDRESS. */
uint64_t address_to_elf_addr(const struct symd_address *address);

/* Whether a call instruction ends at `address`. */
enum symd_call_verdict index_find_call(const struct symd_address *address);
/* Answers as symd_find_call_sites() does, with sites in `arena`. False when memory ran out. */
bool index_find_call_sites(const struct symd_address *address, struct arena *arena,
			   struct symd_call_sites *ret);

/* The ELF address at which `size` bytes start that are mapped as code from `file_offset` on.
 * SYMD_NO_ADDRESS if they hold no code, or the module has neither segments nor an unwind part. */
uint64_t index_place_code(const struct symd_module *module, uint64_t file_offset, uint64_t size);

static inline bool segments_hold(const struct symd_segment *segments, size_t count,
				 uint64_t elf_addr)
{
	for (size_t i = 0; i < count; i++)
		if (elf_addr - segments[i].elf_addr < segments[i].memory_size)
			return true;
	return false;
}

/* False unless a segment holds `file_offset`. */
static inline bool segments_offset_to_addr(const struct symd_segment *segments, size_t count,
					   uint64_t file_offset, uint64_t *ret_elf_addr)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t within = file_offset - segments[i].file_offset;
		if (within < segments[i].file_size) {
			*ret_elf_addr = segments[i].elf_addr + within;
			return true;
		}
	}
	return false;
}
