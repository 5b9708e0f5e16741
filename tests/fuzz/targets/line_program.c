/* A .debug_line section. */

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	convert_with_section(".debug_line", bytes_of(data, size), PART_BIT(PART_LINES));
	return 0;
}
