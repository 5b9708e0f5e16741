#include "index/index.h"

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

	const struct part *part = address->module->parts[PART_SYMBOLS];
	if (!part)
		return index_lacks_part(address->module, ret_reason);
	if (!(part->header->inputs & INPUT_BINARY)) {
		*ret_reason = "file offsets need the binary, and only its debug file is known";
		return SYMD_NEEDS_FILE;
	}
	bool is_inside = segments_offset_to_addr(
		part->symbols.segments, part->symbols.segment_count, *ret_elf_addr, ret_elf_addr);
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
