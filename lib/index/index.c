#include "index/index.h"

enum symd_status index_lacks_part(const struct symd_module *index, const char **ret_reason)
{
	*ret_reason = index->reason;
	return index->status == SYMD_OK ? SYMD_UNKNOWN_MODULE : index->status;
}

enum symd_status address_resolve(const struct symd_address *query, uint64_t *ret_elf_addr,
				 const char **ret_reason)
{
	*ret_elf_addr = query->address - !!(query->flags & SYMD_RETURN_ADDRESS);
	*ret_reason = NULL;
	if (!(query->flags & SYMD_FILE_OFFSET))
		return SYMD_OK;

	const struct part *part = query->module->parts[PART_SYMBOLS];
	if (!part)
		return index_lacks_part(query->module, ret_reason);
	if (!(part->header->inputs & INPUT_BINARY)) {
		*ret_reason = "file offsets need the binary, and only its debug file is known";
		return SYMD_NEEDS_FILE;
	}
	return symbols_offset_to_addr(&part->symbols, *ret_elf_addr, ret_elf_addr)
		       ? SYMD_OK
		       : SYMD_OUTSIDE_MODULE;
}

uint64_t address_to_elf_addr(const struct symd_address *address)
{
	uint64_t elf_addr;
	const char *reason;
	if (address_resolve(address, &elf_addr, &reason) != SYMD_OK)
		return SYMD_NO_ADDRESS;
	return elf_addr + !!(address->flags & SYMD_RETURN_ADDRESS);
}
