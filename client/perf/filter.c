#include "perf/filter.h"

#define BILLION 1000000000ULL
#define WHOLE (100 * BILLION)

void perf_filter_clear(struct perf_filter *filter)
{
	free(filter->pids.items);
	free(filter->tids.items);
	free(filter->cpus.items);
	free(filter->times_ns.items);
	free(filter->time_shares.items);
}

/* ---- Parsing. Each step moves `*at` past what it takes. ---- */

static bool take(const char **at, char c)
{
	bool is_there = **at == c;
	*at += is_there;
	return is_there;
}

static bool is_digit(const char *at)
{
	return *at >= '0' && *at <= '9';
}

static bool take_number(const char **at, uint64_t *ret)
{
	const char *start = *at;
	for (*ret = 0; is_digit(*at) && *ret <= UINT32_MAX; (*at)++)
		*ret = *ret * 10 + (uint64_t)(**at - '0');
	return *at > start && *ret <= UINT32_MAX;
}

static bool take_billionths(const char **at, uint64_t *ret)
{
	if (!take_number(at, ret))
		return false;
	*ret *= BILLION;
	if (take(at, '.'))
		for (uint64_t place = BILLION / 10; place && is_digit(*at); place /= 10, (*at)++)
			*ret += place * (uint64_t)(**at - '0');
	return true;
}

static bool take_numbers(const char **at, struct filter_range *ret)
{
	if (!take_number(at, &ret->first))
		return false;
	ret->last = ret->first;
	return !take(at, '-') || take_number(at, &ret->last);
}

/* Either end may be left out. */
static bool take_seconds(const char **at, struct filter_range *ret)
{
	*ret = (struct filter_range){0, UINT64_MAX};
	if (**at != ',' && !take_billionths(at, &ret->first))
		return false;
	return !take(at, ',') || !is_digit(*at) || take_billionths(at, &ret->last);
}

/* "10%/2" is the second tenth. */
static bool take_shares(const char **at, struct filter_range *ret)
{
	uint64_t share, slice = 1;
	if (!take_billionths(at, &share) || !take(at, '%'))
		return false;
	if (take(at, '-')) {
		ret->first = share;
		return take_billionths(at, &ret->last) && take(at, '%') && ret->last <= WHOLE;
	}
	if ((take(at, '/') && !take_number(at, &slice)) || !slice || share > WHOLE / slice)
		return false;
	*ret = (struct filter_range){share * (slice - 1), share * slice};
	return true;
}

static bool parse_list(const char *at, char separator,
		       bool (*take_range)(const char **at, struct filter_range *ret),
		       filter_ranges *ranges)
{
	do {
		struct filter_range range;
		at += strspn(at, " ");
		if (!take_range(&at, &range) || range.first > range.last ||
		    !array_push(ranges, range))
			return false;
	} while (at[strspn(at, " \r\n")] && take(&at, separator));
	return !at[strspn(at, " \r\n")];
}

bool filter_parse_numbers(const char *text, filter_ranges *ranges)
{
	return parse_list(text, ',', take_numbers, ranges);
}

bool filter_parse_times(const char *text, struct perf_filter *filter)
{
	return strchr(text, '%') ? parse_list(text, ',', take_shares, &filter->time_shares)
				 : parse_list(text, ' ', take_seconds, &filter->times_ns);
}

/* ---- Applying ---- */

int filter_check(const struct perf_filter *filter, const struct perf_facts *facts,
		 const struct perf_event *event, struct symd_error *err)
{
	uint64_t fields = event->attr.sample_type;
	if (filter->cpus.count && !(fields & PERF_SAMPLE_CPU))
		return fail(err, ENODATA, "the samples have no CPU; record with --sample-cpu");
	if ((filter->times_ns.count || filter->time_shares.count) && !(fields & PERF_SAMPLE_TIME))
		return fail(err, ENODATA, "the samples have no time; record with --timestamp");
	if (filter->time_shares.count && facts->first_sample_ns >= facts->last_sample_ns)
		return fail(err, ENODATA,
			    "the recording does not say how long it is; give --time in seconds, or "
			    "record to a file with --timestamp-boundary");
	return 0;
}

static bool holds(const filter_ranges *ranges, uint64_t value)
{
	ARRAY_FOREACH(range, ranges)
		if (value >= range->first && value <= range->last)
			return true;
	return ranges->count == 0;
}

static uint64_t time_at_share(const struct perf_facts *facts, uint64_t share)
{
	uint64_t span_ns = facts->last_sample_ns - facts->first_sample_ns;
	double offset_ns = (double)span_ns * ((double)share / WHOLE) + 0.5;
	return facts->first_sample_ns +
	       (offset_ns < (double)span_ns ? (uint64_t)offset_ns : span_ns);
}

/* A share ends just before the next begins. */
static bool shares_hold(const filter_ranges *shares, const struct perf_facts *facts,
			uint64_t time_ns)
{
	ARRAY_FOREACH(share, shares)
		if (time_ns >= time_at_share(facts, share->first) &&
		    (share->last == WHOLE || time_ns < time_at_share(facts, share->last)))
			return true;
	return shares->count == 0;
}

static bool is_listed(const char *list, const char *name)
{
	for (const char *at = list; *at; take(&at, ',')) {
		size_t length = strcspn(at, ",");
		if (strncmp(at, name, length) == 0 && !name[length])
			return true;
		at += length;
	}
	return false;
}

bool filter_passes(const struct perf_filter *filter, const struct perf_facts *facts,
		   const struct perf_record *sample, const char *thread_name)
{
	return holds(&filter->pids, sample->pid) && holds(&filter->tids, sample->tid) &&
	       holds(&filter->cpus, sample->sample.cpu) &&
	       holds(&filter->times_ns, sample->time_ns) &&
	       shares_hold(&filter->time_shares, facts, sample->time_ns) &&
	       (!filter->thread_names || is_listed(filter->thread_names, thread_name));
}
