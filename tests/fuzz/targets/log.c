/* A log with the frames of every kind that `filter` expands. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const args[] = {"filter", "--sysroot", FUZZ_ROOT, NULL};
	run_command(&filter_command, args, bytes_of(data, size));
	return 0;
}
