/* A sample profile, in LLVM's text format or gcc's. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const show[] = {"autofdo", "show", "--binary", FUZZ_MODULE, "-", NULL};
	static const char *const merge[] = {"autofdo",        "merge", "--format", "gcov",
					    "--gcov-version", "3",     "-",        NULL};
	run_command(&autofdo_command, show, bytes_of(data, size));
	run_command(&autofdo_command, merge, bytes_of(data, size));
	return 0;
}
