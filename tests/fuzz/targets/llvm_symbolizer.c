/* Queries for the stand-in for llvm-symbolizer. */

#include "run_command.h"

/* The command is private to its program, whose names clash with those of fuzz.h. */
#define main unused_main
int main(int argc, char **argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
#include "cli/main/llvm-symbolizer.c" /* NOLINT(bugprone-suspicious-include) */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *style = size % 2 ? "--output-style=JSON" : "--pretty-print";
	const char *args[] = {"llvm-symbolizer", "--obj", FUZZ_MODULE, style, NULL};
	run_command(&command, args, bytes_of(data, size));
	return 0;
}
