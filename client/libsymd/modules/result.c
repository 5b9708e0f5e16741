#include "libsymd/modules/result.h"

struct symd_result *symd_result_new(void)
{
	return calloc(1, sizeof(struct symd_result));
}

static void release_parts(struct symd_result *result)
{
	while (result->parts.count)
		part_unref(result->parts.items[--result->parts.count]);
}

void symd_result_free(struct symd_result *result)
{
	if (!result)
		return;
	release_parts(result);
	free(result->parts.items);
	free(result->modules.items);
	free(result->matches.items);
	listing_clear(&result->listing);
	answers_clear(&result->answers);
	arena_clear(&result->arena);
	free(result);
}

void result_reset(struct symd_result *result)
{
	release_parts(result);
	arena_reset(&result->arena);
	result->modules.count = result->matches.count = 0;
	result->elf_addrs = NULL;
}

const uint64_t *symd_result_elf_addrs(const struct symd_result *result,
				      const struct symd_answer *answers)
{
	return result->elf_addrs ? result->elf_addrs + (answers - result->first_answer) : NULL;
}
