/* Runs a fuzz target on the files that are named, as libFuzzer's main() would. */

#include <stdio.h>

#include "fuzz.h"

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		fprintf(stderr, "Running: %s\n", argv[i]);
		SCOPED(buffer) input = {0};
		read_file(argv[i], &input);

		/* With no room to spare, a sanitizer sees a read past the end. */
		AUTO_FREE uint8_t *exact = malloc(MAX(input.size, 1));
		assert(exact);
		LLVMFuzzerTestOneInput(memcpy(exact, input.data, input.size), input.size);
	}
	return 0;
}
