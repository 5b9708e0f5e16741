#include "autofdo/working_set.h"

#include <inttypes.h>

#include "autofdo/formats/counts.h"
#include "autofdo/sweep.h"
#include "base/hash.h"
#include "base/sort.h"
#include "render/json.h"

#define STEP_COUNT 128

/* All the code that ran equally often. */
struct level {
	uint64_t count;
	uint64_t size;
};

struct histogram {
	struct sweep sweep;
	struct int_map positions; /* in `levels` plus 1, by count */
	ARRAY(struct level) levels;
	uint64_t total; /* of the counts of all bytes */
};

static void histogram_clear(struct histogram *histogram)
{
	sweep_clear(&histogram->sweep);
	int_map_clear(&histogram->positions);
	free(histogram->levels.items);
}

static bool add_stretch(struct histogram *histogram, struct stretch stretch)
{
	uint64_t *position = int_map_at(&histogram->positions, stretch.count);
	if (!position ||
	    (!*position && !array_push(&histogram->levels, (struct level){stretch.count, 0})))
		return false;
	if (!*position)
		*position = histogram->levels.count;
	histogram->levels.items[*position - 1].size += stretch.size;
	count_add(&histogram->total, multiply_saturating(stretch.count, stretch.size));
	return true;
}

static int add_rows(void *context, const struct symd_rows *rows, struct symd_error *err)
{
	struct histogram *histogram = context;
	for (const struct symd_row *row = rows->rows; row < rows->rows + rows->count; row++) {
		for (uint64_t elf_addr = row->start; elf_addr < row->end;) {
			struct stretch stretch = sweep_next(&histogram->sweep, elf_addr, row->end);
			if (stretch.count && !add_stretch(histogram, stretch))
				return fail_memory(err, "counting bytes");
			elf_addr += stretch.size;
		}
	}
	return 0;
}

static uint64_t divide_up(uint64_t a, uint64_t b)
{
	return a / b + (a % b != 0);
}

static void print_step(struct buffer *out, bool json, unsigned step, struct level set)
{
	if (!json) {
		buffer_printf(out, "%4u %7.2f%% %12" PRIu64 " %14" PRIu64 "\n", step,
			      100.0 * step / STEP_COUNT, set.size, set.count);
		return;
	}
	json_open(out, NULL, '{');
	json_number(out, "step", step);
	json_number(out, "bytes", set.size);
	json_number(out, "min_count", set.count);
	json_close(out, "}\n");
}

/* The levels are sorted, so the hottest is the last. */
static void print_steps(struct buffer *out, bool json, const struct histogram *histogram)
{
	uint64_t total = histogram->total, hotter_size = 0, hotter_weight = 0;
	unsigned step = 1;
	for (size_t i = histogram->levels.count; i--;) {
		struct level level = histogram->levels.items[i];
		uint64_t weight =
			add_saturating(hotter_weight, multiply_saturating(level.count, level.size));
		for (; step <= STEP_COUNT; step++) {
			uint64_t goal = total / STEP_COUNT * step +
					divide_up(total % STEP_COUNT * step, STEP_COUNT);
			if (goal > weight)
				break;
			uint64_t size = hotter_size + divide_up(goal - hotter_weight, level.count);
			print_step(out, json, step, (struct level){level.count, size});
		}
		hotter_size += level.size;
		hotter_weight = weight;
	}
}

int working_set_write(const struct input *input, bool json, struct buffer *out,
		      struct symd_error *err)
{
	SCOPED(histogram) histogram = {0};
	if (!sweep_begin(&histogram.sweep, input))
		return fail_memory(err, "sorting samples");
	int r = visit_rows(input, add_rows, &histogram, err);
	if (r < 0)
		return r;
	if (!sort_by_key(histogram.levels.items, histogram.levels.count, sizeof(struct level)))
		return fail_memory(err, "sorting counts");

	if (!json)
		buffer_printf(out, "%4s %8s %12s %14s\n", "step", "share", "bytes", "min-count");
	print_steps(out, json, &histogram);
	return 0;
}
