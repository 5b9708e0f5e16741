/* A core file, plain or compressed, and the walk of its stacks. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const args[] = {"core", "--sysroot", FUZZ_ROOT, "-", NULL};
	run_command(&core_command, args, bytes_of(data, size));
	return 0;
}
