/* A Breakpad symbol file: its symbols, lines, inlined calls and rules. */

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	convert_and_probe(&lone_host, bytes_of(data, size),
			  PART_BIT(PART_LINES) | PART_BIT(PART_UNWIND));
	return 0;
}
