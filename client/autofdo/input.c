#include "autofdo/input.h"

#include <elf.h>

#include "autofdo/fit.h"
#include "autofdo/recording.h"
#include "base/sort.h"
#include "base/text.h"

#define DEFAULT_MIN_INSIDE "25"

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
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err)
{
	struct symd_address addresses[2 * BATCH_PAIRS];
	count = MIN(count, BATCH_PAIRS);
	for (size_t i = 0; i < count; i++) {
		addresses[2 * i] = (struct symd_address){input->module, pairs[i].from, 0};
		addresses[2 * i + 1] = (struct symd_address){input->module, pairs[i].to, 0};
	}
	int r = symd_symbolize(input->cli->symd, addresses, 2 * count, flags, input->cli->result,
			       ret, err);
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
	if (!options->base)
		return;
	const char *digits = options->base + (*options->base == '-');
	if (!text_parse_address(digits, strlen(digits), ret_base))
		cli_usage_error(cli, "--base takes an address in hex, not '%s'", options->base);
	if (digits != options->base)
		*ret_base = -*ret_base;
}

static int open_binary(struct input *input, struct symd_error *err)
{
	const struct symd_segment *segments;
	size_t count;
	int r = cli_open_module(input->cli, input->options->binary, 0, &input->module, err);
	if (r < 0 ||
	    (r = symd_list_segments(input->module, input->cli->result, &segments, &count, err)) < 0)
		return r;

	for (size_t i = 0; i < count; i++)
		if ((segments[i].flags & PF_X) && !array_push(&input->code, segments[i]))
			return fail_memory(err, "listing segments");
	return input->code.count ? 0 : fail(err, ENOEXEC, "%s has no code", input->options->binary);
}

int input_load(struct input *input, struct cli *cli, const struct input_options *options,
	       struct symd_error *err)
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
	return r < 0 ? r : fit_samples(input, min_share, err);
}
