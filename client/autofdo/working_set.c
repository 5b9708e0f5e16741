/* How many bytes of the hottest code it takes to reach each share of the counts. */
#include <inttypes.h>

#include "autofdo/autofdo.h"
#include "autofdo/formats/counts.h"
#include "autofdo/sweep.h"
#include "base/hash.h"
#include "base/sort.h"
#include "render/json.h"

#define STEP_COUNT 128

/* `sizes` is an int_map: how many bytes ran so many times. */
static int add_rows(void *sizes, struct sweep *sweep, const struct symd_rows *rows,
		    struct symd_error *err)
{
	for (const struct symd_row *row = rows->rows; row < rows->rows + rows->count; row++) {
		for (uint64_t elf_addr = row->start; elf_addr < row->end;) {
			struct stretch stretch = sweep_next(sweep, elf_addr, row->end);
			elf_addr += stretch.size;
			if (!stretch.count)
				continue;
			uint64_t *size = int_map_at(sizes, stretch.count);
			if (!size)
				return fail_memory(err, "counting bytes");
			*size += stretch.size;
		}
	}
	return 0;
}

static uint64_t divide_up(uint64_t a, uint64_t b)
{
	return a / b + (a % b != 0);
}

static void print_step(struct buffer *out, bool json, unsigned step, uint64_t size, uint64_t count)
{
	if (!json) {
		buffer_printf(out, "%4u %7.2f%% %12" PRIu64 " %14" PRIu64 "\n", step,
			      100.0 * step / STEP_COUNT, size, count);
		return;
	}
	json_open(out, NULL, '{');
	json_number(out, "step", step);
	json_number(out, "bytes", size);
	json_number(out, "min_count", count);
	json_close(out, "}\n");
}

/* A level is a count and the size of the code that has it. The hottest is the last. */
static void print_steps(struct buffer *out, bool json, const struct int_map_slot *levels,
			size_t level_count)
{
	uint64_t total = 0, hotter_size = 0, hotter_weight = 0;
	for (size_t i = 0; i < level_count; i++)
		count_add(&total, multiply_saturating(levels[i].key, levels[i].value));

	unsigned step = 1;
	for (size_t i = level_count; i-- && levels[i].key;) {
		uint64_t count = levels[i].key, level_size = levels[i].value;
		uint64_t weight =
			add_saturating(hotter_weight, multiply_saturating(count, level_size));
		for (; step <= STEP_COUNT; step++) {
			uint64_t goal = total / STEP_COUNT * step +
					divide_up(total % STEP_COUNT * step, STEP_COUNT);
			if (goal > weight)
				break;
			uint64_t size = hotter_size + divide_up(goal - hotter_weight, count);
			print_step(out, json, step, size, count);
		}
		hotter_size += level_size;
		hotter_weight = weight;
	}
}

int working_set_write(const struct input *input, bool json, struct buffer *out,
		      struct symd_error *err)
{
	SCOPED(int_map) sizes = {0};
	int r = visit_rows(input, add_rows, &sizes, err);
	if (r < 0)
		return r;
	/* This ends its use as a map. The empty slots come first. */
	size_t slot_count = sizes.slots ? (size_t)1 << sizes.bits : 0;
	if (!sort_by_key(sizes.slots, slot_count, sizeof(*sizes.slots)))
		return fail_memory(err, "sorting counts");

	if (!json)
		buffer_printf(out, "%4s %8s %12s %14s\n", "step", "share", "bytes", "min-count");
	print_steps(out, json, sizes.slots, slot_count);
	return 0;
}
