/* A minidump, the walk of its stacks, and its report. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const args[] = {"core", "--json", "--binary", FUZZ_MODULE, "-", NULL};
	run_command(&core_command, args, bytes_of(data, size));
	return 0;
}
