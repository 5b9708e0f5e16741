/* Counted ranges, addresses and branches, as text. */

#include "fuzz.h"
#include "run_command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const create[] = {"autofdo",  "create", "--binary", FUZZ_MODULE,
					     "--ranges", "-",      NULL};
	static const char *const working_set[] = {
		"autofdo", "working-set", "--binary", FUZZ_MODULE, "--ranges", "-", NULL};
	run_command(&autofdo_command, size % 2 ? working_set : create, bytes_of(data, size));
	return 0;
}
