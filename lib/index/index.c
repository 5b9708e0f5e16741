#include "index/index.h"

#include <elf.h>

#include "base/sort.h"

enum symd_status index_lacks_part(const struct symd_module *module, const char **ret_reason)
{
	*ret_reason = module->reason;
	return module->status == SYMD_OK ? SYMD_UNKNOWN_MODULE : module->status;
}

enum symd_status address_resolve(const struct symd_address *address, uint64_t *ret_elf_addr,
				 const char **ret_reason)
{
	*ret_elf_addr = address->address - !!(address->flags & SYMD_RETURN_ADDRESS);
	*ret_reason = NULL;
	if (!(address->flags & SYMD_FILE_OFFSET))
		return SYMD_OK;

	const struct symd_segment *segments = address->module->segments;
	size_t count = address->module->segment_count;
	if (count == 0) {
		const struct part *part = address->module->parts[PART_SYMBOLS];
		if (!part)
			return index_lacks_part(address->module, ret_reason);
		if (!(part->header->inputs & INPUT_BINARY)) {
			*ret_reason =
				"file offsets need the binary, and only its debug file is known";
			return SYMD_NEEDS_FILE;
		}
		segments = part->symbols.segments;
		count = part->symbols.segment_count;
	}
	bool is_inside = segments_offset_to_addr(segments, count, *ret_elf_addr, ret_elf_addr);
	return is_inside ? SYMD_OK : SYMD_OUTSIDE_MODULE;
}

uint64_t address_to_elf_addr(const struct symd_address *address)
{
	uint64_t elf_addr;
	const char *reason;
	if (address_resolve(address, &elf_addr, &reason) != SYMD_OK)
		return SYMD_NO_ADDRESS;
	return elf_addr + !!(address->flags & SYMD_RETURN_ADDRESS);
}

enum symd_call_verdict index_find_call(const struct symd_address *address)
{
	const struct part *part = address->module->parts[PART_CALLS];
	if (!part || !part->calls.count)
		return SYMD_CALLS_UNKNOWN;
	const uint64_t *returns = part->calls.return_addrs;
	uint64_t elf_addr = address_to_elf_addr(address);
	size_t count = count_keys_up_to(returns, part->calls.count, sizeof(*returns), elf_addr);
	return count && returns[count - 1] == elf_addr ? SYMD_AFTER_CALL : SYMD_NOT_AFTER_CALL;
}

bool index_find_call_sites(const struct symd_address *address, struct arena *arena,
			   struct symd_call_sites *ret)
{
	const struct part *part = address->module->parts[PART_CALL_SITES];
	*ret = (struct symd_call_sites){
		.entry_addr = SYMD_NO_ADDRESS,
		.has_dwarf = part && (part->header->inputs & INPUT_DWARF),
	};
	uint64_t elf_addr = address_to_elf_addr(address);
	return !ret->has_dwarf || elf_addr == SYMD_NO_ADDRESS ||
	       call_sites_find(&part->call_sites, elf_addr, address->flags & SYMD_RETURN_ADDRESS,
			       arena, ret);
}

/* lld packs segments without padding, so a mapping's first page often starts in the segment
 * before its own. What counts is the executable segment that it holds most of. */
uint64_t index_place_code(const struct symd_module *module, uint64_t file_offset, uint64_t size)
{
	const struct symd_segment *segments = module->segments;
	size_t count = module->segment_count;
	if (count == 0 && module->parts[PART_UNWIND]) {
		segments = module->parts[PART_UNWIND]->unwind.segments;
		count = module->parts[PART_UNWIND]->unwind.segment_count;
	}

	uint64_t elf_addr = SYMD_NO_ADDRESS;
	uint64_t most = 0;
	for (size_t i = 0; i < count; i++) {
		const struct symd_segment *segment = &segments[i];
		uint64_t start = MAX(file_offset, segment->file_offset);
		uint64_t end = MIN(add_saturating(file_offset, size),
				   add_saturating(segment->file_offset, segment->file_size));
		if ((segment->flags & PF_X) && end > start && end - start > most) {
			most = end - start;
			elf_addr = segment->elf_addr + file_offset - segment->file_offset;
		}
	}
	return elf_addr;
}
