/* A profile of pprof's, plain or compressed. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const args[] = {"pprof", "--sysroot", FUZZ_ROOT, "-", NULL};
	run_command(&pprof_command, args, bytes_of(data, size));
	return 0;
}
