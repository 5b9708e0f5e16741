/* An .eh_frame section, and a step by each rule that comes of it. */

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	convert_with_section(".eh_frame", bytes_of(data, size), PART_BIT(PART_UNWIND));
	return 0;
}
