#include "autofdo/input.h"

#include <elf.h>
#include <inttypes.h>

#include "autofdo/names.h"
#include "base/sort.h"

/* With a smaller share of the samples inside, the user is told. */
#define QUIET_INSIDE 0.9
/* So many branches between functions are enough to judge by; this share must reach an entry. */
#define LEAST_CROSSINGS 20
#define LEAST_ENTERING 0.1

#define fail_fit_memory(err) fail_memory(err, "placing samples")

void input_clear(struct input *input)
{
	free(input->code.items);
	samples_clear(&input->samples);
	free(input->ran.items);
	free(input->functions.items);
}

bool ranges_settle(range_array *ranges)
{
	if (!sort_by_key(ranges->items, ranges->count, sizeof(*ranges->items)))
		return false;

	size_t kept = 0;
	ARRAY_FOREACH(range, ranges) {
		if (kept && range->start < ranges->items[kept - 1].end)
			ranges->items[kept - 1].end = MAX(ranges->items[kept - 1].end, range->end);
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
	return true;
}

int input_symbolize(const struct input *input, const struct counted_pair *pairs, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err)
{
	struct symd_address addresses[2 * BATCH_PAIRS];
	count = MIN(count, BATCH_PAIRS);
	for (size_t i = 0; i < count; i++) {
		addresses[2 * i] = (struct symd_address){input->module, pairs[i].from, 0};
		addresses[2 * i + 1] = (struct symd_address){input->module, pairs[i].to, 0};
	}
	int r = symd_symbolize(input->symd, addresses, 2 * count, flags, input->result, ret, err);
	return r < 0 ? r : (int)count;
}

static bool is_code(const struct input *input, uint64_t elf_addr)
{
	ARRAY_FOREACH(segment, &input->code)
		if (elf_addr - segment->elf_addr < segment->memory_size)
			return true;
	return false;
}

enum fit {
	OUTSIDE,
	IN_ONE_SYMBOL,
	IN_TWO_PIECES, /* of one function */
};

/* Code that runs straight through stays in its function. A range that does not is of another
 * build, or joins two branch records that did not follow each other. */
static enum fit fit_of(const struct input *input, struct counted_pair pair,
		       const struct symd_answer ends[2])
{
	if (!ends[0].symbol_name || !ends[1].symbol_name || pair.from > pair.to ||
	    !is_code(input, pair.from))
		return OUTSIDE;
	if (ends[0].symbol_start == ends[1].symbol_start)
		return IN_ONE_SYMBOL;
	return have_one_original(ends[0].symbol_name, ends[1].symbol_name) ? IN_TWO_PIECES
									   : OUTSIDE;
}

/* A range, and the symbols that it lies in. */
struct placed_range {
	struct counted_pair pair;
	struct symd_range code;
};

typedef ARRAY(struct placed_range) placed_array;

static struct placed_range place(struct counted_pair pair, const struct symd_answer ends[2])
{
	uint64_t end = add_saturating(ends[1].symbol_start, MAX(ends[1].symbol_size, 1));
	return (struct placed_range){pair, {ends[0].symbol_start, end}};
}

static bool keep(struct input *input, struct placed_range range)
{
	return array_push(&input->ran, range.pair) && array_push(&input->functions, range.code);
}

/* With basic block sections, code falls from one piece of a function into the next. It does not
 * fall through another function, or into a clone. */
static int keep_if_adjacent(struct input *input, struct placed_range range, struct symd_error *err)
{
	const struct symd_symbol *symbols;
	size_t count;
	struct symd_range later = {range.code.start + 1, range.code.end};
	int r = symd_list_symbols(input->module, &later, 1, 0, input->result, &symbols, &count,
				  err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < count; i++)
		if (!(original_of(symbols[i].name).traits & CLONE_IS_BLOCKS) ||
		    !have_one_original(symbols[i].name, symbols[0].name))
			return 0;
	return keep(input, range) ? 0 : fail_fit_memory(err);
}

static int place_samples(struct input *input, const struct pair_counts *counts,
			 struct symd_error *err)
{
	AUTO_FREE placed_array straddling = {0};
	for (size_t done = 0; done < counts->pairs.count;) {
		const struct counted_pair *pairs = counts->pairs.items + done;
		const struct symd_answer *ends;
		int taken = input_symbolize(input, pairs, counts->pairs.count - done, SYMD_NO_LINES,
					    &ends, err);
		if (taken < 0)
			return taken;
		for (int i = 0; i < taken; i++, done++, ends += 2) {
			enum fit fit = fit_of(input, pairs[i], ends);
			if ((fit == IN_ONE_SYMBOL && !keep(input, place(pairs[i], ends))) ||
			    (fit == IN_TWO_PIECES &&
			     !array_push(&straddling, place(pairs[i], ends))))
				return fail_fit_memory(err);
		}
	}
	ARRAY_FOREACH(range, &straddling) {
		int r = keep_if_adjacent(input, *range, err);
		if (r < 0)
			return r;
	}
	return ranges_settle(&input->functions) ? 0 : fail_fit_memory(err);
}

static double sum_counts(const struct counted_pair *pairs, size_t count)
{
	double sum = 0;
	for (size_t i = 0; i < count; i++)
		sum += (double)pairs[i].count;
	return sum;
}

static int fail_outside(const struct input *input, const struct pair_counts *counts, double share,
			struct symd_error *err)
{
	uint64_t lowest = UINT64_MAX, highest = 0;
	ARRAY_FOREACH(pair, &counts->pairs) {
		lowest = MIN(lowest, pair->from);
		highest = MAX(highest, pair->to);
	}
	const struct symd_segment *last = array_last(&input->code);
	return fail(err, ERANGE,
		    "only %.1f%% of the samples fall inside the functions of %s: they lie from "
		    "0x%" PRIx64 " to 0x%" PRIx64 ", and its code from 0x%" PRIx64 " to 0x%" PRIx64
		    ". Is it another build, %sor stripped and without its debug file?",
		    100 * share, input->binary, lowest, highest, input->code.items[0].elf_addr,
		    last->elf_addr + last->memory_size,
		    input->ranges ? "at another base address (see --base), " : "");
}

/* Branches into the PLT tell nothing: it is an even row of entries, in the same place in most
 * builds. */
static bool crosses_functions(const struct symd_answer ends[2])
{
	return ends[0].symbol_name && ends[1].symbol_name &&
	       ends[0].symbol_start != ends[1].symbol_start && !strstr(ends[1].symbol_name, "@plt");
}

/* Addresses of another build, or off by a page, may still lie in functions. But about half of all
 * branches between functions are calls, and those then miss the entries. */
static int check_entries(const struct input *input, struct symd_error *err)
{
	const struct pair_counts *branches = &input->samples.branches;
	struct counted_pair drawn[BATCH_PAIRS];
	size_t count = MIN(branches->pairs.count, BATCH_PAIRS);
	if (count < LEAST_CROSSINGS)
		return 0;
	for (size_t i = 0; i < count; i++)
		drawn[i] = branches->pairs.items[i * branches->pairs.count / count];

	const struct symd_answer *ends;
	int r = input_symbolize(input, drawn, count, SYMD_NO_LINES, &ends, err);
	if (r < 0)
		return r;

	size_t crossing_count = 0, entry_count = 0;
	for (size_t i = 0; i < count; i++, ends += 2) {
		if (!crosses_functions(ends))
			continue;
		crossing_count++;
		entry_count += ends[1].symbol_start == drawn[i].to;
	}
	if (crossing_count < LEAST_CROSSINGS ||
	    (double)entry_count >= LEAST_ENTERING * (double)crossing_count)
		return 0;
	return fail(err, ERANGE,
		    "the samples do not fit %s: of %zu branches between its functions, only %zu "
		    "reach an entry. Is it another build%s? If not, pass --min-inside 25",
		    input->binary, crossing_count, entry_count,
		    input->ranges ? ", or at another base address (see --base)" : "");
}

static int fit_samples(struct input *input, struct symd_error *err)
{
	const struct samples *samples = &input->samples;
	const struct pair_counts *counts =
		samples->ranges.pairs.count ? &samples->ranges : &samples->addresses;
	if (counts->pairs.count == 0)
		return fail(err, ENODATA, "there are no samples of %s", input->binary);
	int r = place_samples(input, counts, err);
	if (r < 0)
		return r;

	double share = sum_counts(input->ran.items, input->ran.count) /
		       sum_counts(counts->pairs.items, counts->pairs.count);
	if (input->ran.count == 0 || share < input->min_share)
		return fail_outside(input, counts, share, err);
	if (!input->trusts_fit && (r = check_entries(input, err)) < 0)
		return r;
	if (share < QUIET_INSIDE)
		console_warn(input->console,
			     "left out %.1f%% of the samples, which fall inside no function of %s",
			     100 * (1 - share), input->binary);
	return 0;
}

int input_load(struct input *input, struct symd_error *err)
{
	const struct symd_segment *segments;
	size_t count;
	int r = symd_list_segments(input->module, input->result, &segments, &count, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++)
		if ((segments[i].flags & PF_X) && !array_push(&input->code, segments[i]))
			return fail_memory(err, "listing segments");
	if (!input->code.count)
		return fail(err, ENOEXEC, "%s has no code", input->binary);

	r = input->perf ? recording_read(input, err)
			: samples_read_text(&input->samples, input->fd, input->ranges, input->base,
					    err);
	return r < 0 ? r : fit_samples(input, err);
}
