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

bool result_hold(struct symd_result *result, struct symd_module *module)
{
	if (!array_reserve(&result->parts, PART_KIND_COUNT))
		return false;
	for (size_t kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind])
			result->parts.items[result->parts.count++] = part_ref(module->parts[kind]);
	if (!module->reason)
		return true;
	module->reason = arena_string(&result->arena, module->reason, strlen(module->reason));
	return module->reason != NULL;
}
