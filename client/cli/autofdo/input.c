#include "cli/autofdo/input.h"

#include <elf.h>
#include <inttypes.h>

#include "base/sort.h"
#include "base/text.h"
#include "cli/autofdo/recording.h"

#define BATCH_PAIRS 2048
#define DEFAULT_MIN_INSIDE "25"
#define QUIET_INSIDE 0.9

void input_clear(struct input *input)
{
	free(input->code.items);
	samples_clear(&input->samples);
	free(input->ran.items);
	free(input->functions.items);
}

double parse_percent(struct cli *cli, const char *option, const char *text)
{
	char *end;
	double percent = strtod(text, &end);
	if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		cli_usage_error(cli, "%s takes a percentage from 0 to 100, not '%s'", option, text);
	return percent / 100;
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
		    uint32_t flags, const struct symd_answer **ret, struct error *err)
{
	struct symd_address addresses[2 * BATCH_PAIRS];
	count = MIN(count, BATCH_PAIRS);
	for (size_t i = 0; i < count; i++) {
		addresses[2 * i] = (struct symd_address){input->module, pairs[i].from, 0};
		addresses[2 * i + 1] = (struct symd_address){input->module, pairs[i].to, 0};
	}
	int r = symd_symbolize(input->cli->symd, addresses, 2 * count, flags, input->cli->result,
			       ret, api_error(err));
	return r < 0 ? r : (int)count;
}

static void check_options(struct cli *cli, const struct input_options *options, uint64_t *ret_base)
{
	if (!options->binary || !options->ranges == !options->perf)
		cli_usage_error(cli, "expected --binary, and either --ranges or --perf");
	if (options->ranges ? options->name || options->event : options->base != NULL)
		cli_usage_error(cli,
				"--base goes with --ranges; --name and --event go with --perf");

	*ret_base = 0;
	if (options->base && !text_parse_address(options->base, strlen(options->base), ret_base))
		cli_usage_error(cli, "--base takes an address in hex, not '%s'", options->base);
}

static int open_binary(struct input *input, struct error *err)
{
	const struct symd_segment *segments;
	size_t count;
	int r = cli_open_module(input->cli, input->options->binary, 0, &input->module, err);
	if (r < 0 || (r = symd_list_segments(input->module, input->cli->result, &segments, &count,
					     api_error(err))) < 0)
		return r;

	for (size_t i = 0; i < count; i++)
		if ((segments[i].flags & PF_X) && !array_push(&input->code, segments[i]))
			return fail_memory(err, "listing segments");
	return input->code.count ? 0 : fail(err, ENOEXEC, "%s has no code", input->options->binary);
}

static bool is_code(const struct input *input, uint64_t elf_addr)
{
	ARRAY_FOREACH(segment, &input->code)
		if (elf_addr - segment->elf_addr < segment->memory_size)
			return true;
	return false;
}

/* Code that runs straight through stays in its function. A range that does not is of another
 * build, or joins two branch records that did not follow each other. */
static bool keep_if_inside(struct input *input, struct counted_pair pair,
			   const struct symd_answer ends[2])
{
	if (!ends[0].symbol_name || !ends[1].symbol_name || pair.from > pair.to ||
	    ends[0].symbol_start != ends[1].symbol_start || !is_code(input, pair.from))
		return true;

	uint64_t end = add_saturating(ends[0].symbol_start, MAX(ends[0].symbol_size, 1));
	return array_push(&input->ran, pair) &&
	       array_push(&input->functions, (struct symd_range){ends[0].symbol_start, end});
}

static int place_samples(struct input *input, const struct pair_counts *counts, struct error *err)
{
	for (size_t done = 0; done < counts->pairs.count;) {
		const struct counted_pair *pairs = counts->pairs.items + done;
		const struct symd_answer *answers;
		int taken = input_symbolize(input, pairs, counts->pairs.count - done, SYMD_NO_LINES,
					    &answers, err);
		if (taken < 0)
			return taken;
		for (size_t i = 0; i < (size_t)taken; i++, done++)
			if (!keep_if_inside(input, pairs[i], &answers[2 * i]))
				return fail_memory(err, "placing samples");
	}
	return ranges_settle(&input->functions) ? 0 : fail_memory(err, "placing samples");
}

static double sum_counts(const struct counted_pair *pairs, size_t count)
{
	double sum = 0;
	for (size_t i = 0; i < count; i++)
		sum += (double)pairs[i].count;
	return sum;
}

static int fail_outside(const struct input *input, const struct pair_counts *counts, double share,
			struct error *err)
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
		    100 * share, input->options->binary, lowest, highest,
		    input->code.items[0].elf_addr, last->elf_addr + last->memory_size,
		    input->options->ranges ? "at another base address (see --base), " : "");
}

static int keep_inside(struct input *input, double min_share, struct error *err)
{
	const struct samples *samples = &input->samples;
	const struct pair_counts *counts =
		samples->ranges.pairs.count ? &samples->ranges : &samples->addresses;
	if (counts->pairs.count == 0)
		return fail(err, ENODATA, "there are no samples of %s", input->options->binary);
	int r = place_samples(input, counts, err);
	if (r < 0)
		return r;

	double share = sum_counts(input->ran.items, input->ran.count) /
		       sum_counts(counts->pairs.items, counts->pairs.count);
	if (input->ran.count == 0 || share < min_share)
		return fail_outside(input, counts, share, err);
	if (share < QUIET_INSIDE)
		cli_warn(input->cli,
			 "left out %.1f%% of the samples, which fall inside no function of %s",
			 100 * (1 - share), input->options->binary);
	return 0;
}

int input_load(struct input *input, struct cli *cli, const struct input_options *options,
	       struct error *err)
{
	uint64_t base;
	check_options(cli, options, &base);
	double min_share =
		parse_percent(cli, "--min-inside",
			      options->min_inside ? options->min_inside : DEFAULT_MIN_INSIDE);
	input->cli = cli;
	input->options = options;

	AUTO_CLOSE int fd = cli_open_input(options->perf ? options->perf : options->ranges, err);
	int r = fd < 0 ? fd : open_binary(input, err);
	if (r < 0)
		return r;
	r = options->perf ? recording_read(input, fd, err)
			  : samples_read_text(&input->samples, fd, options->ranges, base, err);
	return r < 0 ? r : keep_inside(input, min_share, err);
}
