#include "autofdo/recording.h"

#include <inttypes.h>

#include "autofdo/placement.h"
#include "base/text.h"

/* A recording has other binaries too. With less than this, ours is hardly the one meant. */
#define LEAST_SHARE 0.01

struct tally {
	uint64_t sample_count; /* of the chosen events */
	uint64_t inside_count; /* of those, with an address in the binary */
};

/* Between two records, code ran straight from the older one's target to the newer one's source. */
static bool count_branches(struct samples *samples, const struct symd_space *space,
			   const struct perf_sample *sample)
{
	uint64_t newer_from = ELSEWHERE;
	for (size_t i = 0; i < sample->branch_count; i++) {
		uint64_t from = elf_addr_in(space, sample->branches[i].from);
		uint64_t to = elf_addr_in(space, sample->branches[i].to);
		if (to != ELSEWHERE && !pair_counts_add(&samples->branches, from, to, 1))
			return false;
		if (to <= newer_from && newer_from != ELSEWHERE &&
		    !pair_counts_add(&samples->ranges, to, newer_from, 1))
			return false;
		newer_from = from;
	}
	return true;
}

/* "cycles" also chooses "cycles:u". */
static bool is_chosen(const char *chosen, const char *name)
{
	return !chosen || (name && starts_with(name, chosen) &&
			   (name[strlen(chosen)] == '\0' || name[strlen(chosen)] == ':'));
}

/* Records of only some branches, such as calls, say nothing of the code between them. */
static bool has_every_branch(const struct perf_event_attr *attr)
{
	return attr->branch_sample_type & PERF_SAMPLE_BRANCH_ANY;
}

static bool touches_binary(const struct symd_space *space, const struct perf_sample *sample)
{
	for (size_t i = 0; i < sample->branch_count; i++)
		if (symd_space_find(space, sample->branches[i].to))
			return true;
	return symd_space_find(space, sample->ip) != NULL;
}

static bool count_sample(struct samples *samples, const struct placement *placement,
			 const struct perf_record *record, struct tally *tally)
{
	const struct perf_event *event = &placement->facts->events.items[record->sample.event];
	if (!is_chosen(placement->input->event, event->name))
		return true;

	tally->sample_count++;
	const struct symd_space *space = placement_space(placement, record->pid);
	if (!space)
		return true;
	uint64_t elf_addr = elf_addr_in(space, record->sample.ip);
	tally->inside_count += touches_binary(space, &record->sample);
	return (elf_addr == ELSEWHERE ||
		pair_counts_add(&samples->addresses, elf_addr, elf_addr, 1)) &&
	       (!has_every_branch(&event->attr) || count_branches(samples, space, &record->sample));
}

static int conclude(const struct placement *placement, const struct tally *tally,
		    struct symd_error *err)
{
	const struct input *input = placement->input;
	if (placement->facts->cut_short)
		console_warn(input->console, "%s is cut short; using the samples that it has",
			     input->perf);
	if (tally->sample_count == 0)
		return fail(err, ENODATA, "%s has no samples%s%s", input->perf,
			    input->event ? " of the event " : "", input->event ? input->event : "");
	if (!placement->found)
		return fail(err, ENOENT, "no samples of %s fall inside %s: %s", input->perf,
			    input->binary,
			    placement->near_miss.code
				    ? placement->near_miss.message
				    : "no process mapped its build id or its name (see --name)");
	if (!input->trusts_fit &&
	    (double)tally->inside_count < LEAST_SHARE * (double)tally->sample_count)
		return fail(err, ERANGE,
			    "only %" PRIu64 " of the %" PRIu64 " samples fall inside %s; "
			    "if it is the right binary, pass --min-inside 25",
			    tally->inside_count, tally->sample_count, input->binary);
	return 0;
}

int recording_read(struct input *input, struct symd_error *err)
{
	OWNED(perf_data) data = NULL;
	int r = perf_data_open(input->fd, input->perf, &data, err);
	if (r < 0)
		return r;

	SCOPED(placement) placement = {.input = input, .facts = perf_data_facts(data)};
	struct tally tally = {0};
	const struct perf_record *record;
	while ((r = perf_data_next(data, &record, err)) > 0) {
		if (record->kind != PERF_IS_SAMPLE)
			r = placement_follow(&placement, record, err);
		else if (!count_sample(&input->samples, &placement, record, &tally))
			r = fail_memory(err, "counting samples");
		if (r < 0)
			return r;
	}
	return r < 0 ? r : conclude(&placement, &tally, err);
}
