/* usage: fallback_user yes|no FILE ADDR
 * Prints the function at the address, with or without SYMD_LOCAL_FALLBACK, after closing all. */
#include <string.h>

#include "checks.h"

int main(int argc, char **argv)
{
	EXPECT(argc == 4);
	struct symd_options options = {.size = sizeof(options),
				       .flags = strcmp(argv[1], "yes") == 0 ? SYMD_LOCAL_FALLBACK
									    : 0};
	struct symd *symd;
	struct symd_address address = {.address = strtoull(argv[3], NULL, 16)};
	struct symd_result *result = symd_result_new();
	const struct symd_answer *answer;
	EXPECT(result && symd_open(&options, &symd, NULL) == 0);
	EXPECT(symd_module_open(symd, argv[2], 0, &address.module, NULL) == 0);
	EXPECT(symd_symbolize(symd, &address, 1, 0, result, &answer, NULL) == 0);
	symd_close(symd);
	puts(answer->frame_count ? answer->frames[answer->frame_count - 1].function : "??");
	symd_result_free(result);
	return 0;
}
