/* A whole ELF file: headers, symbols, relocations, compressed sections, DWARF and CFI. */

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	convert_and_probe(&lone_host, bytes_of(data, size), DWARF_PARTS | PART_BIT(PART_UNWIND));
	return 0;
}
