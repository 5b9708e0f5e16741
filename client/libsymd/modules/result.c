#include "libsymd/modules/result.h"

struct symd_result *symd_result_new(void)
{
	return calloc(1, sizeof(struct symd_result));
}

bool result_hold_new(struct symd_result *result, struct part *part)
{
	uint64_t *position = int_map_at(&result->part_positions, (uintptr_t)part);
	if (!position || !array_push(&result->parts, part))
		return false;
	part_ref(part);
	*position = result->parts.count;
	return true;
}

static void release_parts(struct symd_result *result)
{
	if (result->parts.count)
		int_map_reset(&result->part_positions);
	while (result->parts.count)
		part_unref(result->parts.items[--result->parts.count]);
}

void symd_result_free(struct symd_result *result)
{
	if (!result)
		return;
	release_parts(result);
	free(result->parts.items);
	int_map_clear(&result->part_positions);
	free(result->modules.items);
	free(result->matches.items);
	listing_clear(&result->listing);
	free(result->listed_rules.items);
	answers_clear(&result->answers);
	arena_clear(&result->arena);
	free(result);
}

static void forget_answer(struct symd_result *result)
{
	arena_reset(&result->arena);
	result->modules.count = result->matches.count = 0;
	result->elf_addrs = NULL;
}

void result_reset(struct symd_result *result)
{
	release_parts(result);
	forget_answer(result);
}

void result_reset_for(struct symd_result *result, const struct symd *symd)
{
	if (result->client != (uintptr_t)symd || result->epoch != symd->epoch) {
		release_parts(result);
		result->client = (uintptr_t)symd;
		result->epoch = symd->epoch;
	}
	forget_answer(result);
}

const uint64_t *symd_result_elf_addrs(const struct symd_result *result,
				      const struct symd_answer *answers)
{
	return result->elf_addrs ? result->elf_addrs + (answers - result->first_answer) : NULL;
}
