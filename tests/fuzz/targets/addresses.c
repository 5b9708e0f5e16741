/* Addresses as people paste them. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const args[] = {"lookup", "--no-demangle", FUZZ_MODULE, NULL};
	run_command(&lookup_command, args, bytes_of(data, size));
	return 0;
}
