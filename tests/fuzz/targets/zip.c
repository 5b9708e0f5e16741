/* A zip file, from which a process may have mapped libraries. */

#include "elf/zip.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct symd_memory file = memory_of_bytes(bytes_of(data, size));
	SCOPED(zip) zip = {0};
	if (zip_read(file, size, &zip) < 0)
		return 0;
	ARRAY_FOREACH(member, &zip.members) {
		assert(strlen(member->name) < size);
		assert(member == zip.members.items ||
		       member[-1].header_offset <= member->header_offset);
		assert(zip_contents_offset(file, member) <= size + 2 * UINT16_MAX);
	}
	return 0;
}
