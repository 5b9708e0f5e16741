/* The samples of one binary in a perf.data file. */
#include <inttypes.h>

#include "autofdo/input.h"
#include "base/hash.h"
#include "base/text.h"
#include "perf/reader/perf_data.h"
#include "perf/reader/perf_events.h"

/* A recording has other binaries too. With less than this, ours is hardly the one meant. */
#define LEAST_SHARE 0.01
/* The ELF address of whatever is not the binary's code. */
#define ELSEWHERE UINT64_MAX

/* Where the processes of a recording have the binary's code, and how many samples fall there. */
struct placement {
	struct input *input;
	const struct perf_facts *facts;
	const char *name; /* what the recording calls the binary */

	bool found; /* some process had the binary */
	/* Why a file of its name was not taken for it, if there was one. */
	struct symd_error near_miss;

	/* Only for the processes that map it. A mapping's file offset is its ELF address. */
	ARRAY(struct symd_space *) spaces;
	struct int_map positions; /* plus 1, by pid plus 1 */

	uint64_t sample_count; /* of the chosen events */
	uint64_t inside_count; /* of those, with an address in the binary */
};

static void placement_clear(struct placement *placement)
{
	ARRAY_FOREACH(space, &placement->spaces)
		symd_space_free(*space);
	free(placement->spaces.items);
	int_map_clear(&placement->positions);
}

static struct symd_space *space_of(const struct placement *placement, uint32_t pid)
{
	uint64_t position = int_map_get(&placement->positions, (uint64_t)pid + 1);
	return position && placement->spaces.items ? placement->spaces.items[position - 1] : NULL;
}

/* Takes over `space`, which may be NULL. */
static int set_space(struct placement *placement, uint32_t pid, struct symd_space *space,
		     struct symd_error *err)
{
	if (!space && !space_of(placement, pid))
		return 0;

	uint64_t *position = int_map_at(&placement->positions, (uint64_t)pid + 1);
	if (!position || (!*position && !array_push(&placement->spaces, NULL))) {
		symd_space_free(space);
		return fail_memory(err, "following processes");
	}
	if (!*position)
		*position = placement->spaces.count;
	symd_space_free(placement->spaces.items[*position - 1]);
	placement->spaces.items[*position - 1] = space;
	return 0;
}

/* symd_module_check() judges. Without a build id it can only rule a file out, so it is then asked
 * only about the one that the user means: that of --name, which by default is the binary's own. */
static bool is_the_binary(struct placement *placement, const struct perf_mapping *mapping)
{
	const struct input *input = placement->input;
	bool is_meant = strcmp(basename(mapping->path), basename(placement->name)) == 0;
	if (!is_meant && !mapping->build_id.size)
		return false;
	if (mapping->was_replaced) {
		if (is_meant)
			error_set(&placement->near_miss, ESTALE,
				  "its %s was replaced during the recording", mapping->path);
		return false;
	}

	/* The time of a copy says nothing of when it was built. */
	bool is_original = !input->name && strcmp(mapping->path, placement->name) == 0;
	struct symd_mapped_file file = {
		.size = sizeof(file),
		.build_id = mapping->build_id.data,
		.build_id_size = mapping->build_id.size,
		.recorded_unix_ns = is_original ? placement->facts->modified_unix_ns : 0,
	};
	if (symd_module_check(input->module, &file, NULL) == 0)
		return true;

	SCOPED(buffer) id = {0};
	text_append_hex(&id, mapping->build_id);
	if (!mapping->build_id.size)
		error_set(&placement->near_miss, ESTALE,
			  "that has changed since, and may be another build; if it is not, pass "
			  "--name");
	else if (is_meant)
		error_set(&placement->near_miss, ESTALE,
			  "its %s is another build, with build id %s", mapping->path,
			  buffer_text(&id));
	return false;
}

/* The kernel's mapping is named after a symbol, and has that symbol's address for its offset. */
static int map_kernel(const struct input *input, struct symd_space *space,
		      const struct perf_mapping *mapping, struct symd_error *err)
{
	const char *symbol = mapping->path + strlen(PERF_KERNEL_NAME);
	const struct symd_match *matches;
	size_t count;
	int r = symd_find(input->module, &symbol, 1, input->result, &matches, &count, err);
	if (r < 0)
		return r;
	if (count != 1)
		return fail(err, ENOENT, "%s lacks the symbol '%s', which places the kernel",
			    input->binary, symbol);

	struct symd_mapping code = {
		.start = mapping->start,
		.end = add_saturating(mapping->start, mapping->size),
		.file_offset = mapping->start - mapping->file_offset + matches[0].elf_addr,
	};
	return symd_space_map(space, &code, err);
}

static int map_segments(const struct input *input, struct symd_space *space,
			const struct perf_mapping *mapping, struct symd_error *err)
{
	ARRAY_FOREACH(segment, &input->code) {
		if (segment->memory_size && !segment->file_size)
			return fail(err, ENODATA,
				    "only the debug file of %s is known; placing a "
				    "recording's addresses takes the binary itself",
				    input->binary);

		uint64_t from = MAX(mapping->file_offset, segment->file_offset);
		uint64_t to = MIN(add_saturating(mapping->file_offset, mapping->size),
				  segment->file_offset + segment->file_size);
		struct symd_mapping code = {
			.start = mapping->start + (from - mapping->file_offset),
			.end = mapping->start + (to - mapping->file_offset),
			.file_offset = segment->elf_addr + (from - segment->file_offset),
		};
		int r = from < to ? symd_space_map(space, &code, err) : 0;
		if (r < 0)
			return r;
	}
	return 0;
}

static int follow_mapping(struct placement *placement, uint32_t pid,
			  const struct perf_mapping *mapping, struct symd_error *err)
{
	const struct input *input = placement->input;
	struct symd_space *space = space_of(placement, pid);
	uint64_t end = add_saturating(mapping->start, mapping->size);
	if (end == mapping->start)
		return 0;
	int r = space ? symd_space_unmap(space, mapping->start, end, err) : 0;
	if (r < 0 || !mapping->executable || !is_the_binary(placement, mapping))
		return r;

	placement->found = true;
	if (!space && ((r = symd_space_new(input->symd, 0, &space, err)) < 0 ||
		       (r = set_space(placement, pid, space, err)) < 0))
		return r;
	return (starts_with(mapping->path, PERF_KERNEL_NAME) ? map_kernel : map_segments)(
		input, space, mapping, err);
}

static int follow_fork(struct placement *placement, const struct perf_record *record,
		       struct symd_error *err)
{
	if (record->pid == record->fork.parent_pid || record->fork.is_synthetic)
		return 0;

	const struct symd_space *parent = space_of(placement, record->fork.parent_pid);
	struct symd_space *copy = NULL;
	int r = parent ? symd_space_copy(parent, &copy, err) : 0;
	return r < 0 ? r : set_space(placement, record->pid, copy, err);
}

static uint64_t elf_addr_in(const struct symd_space *space, uint64_t runtime_addr)
{
	const struct symd_mapping *mapping = symd_space_find(space, runtime_addr);
	return mapping ? runtime_addr - mapping->start + mapping->file_offset : ELSEWHERE;
}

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

static bool count_sample(struct placement *placement, const struct perf_record *record)
{
	struct samples *samples = &placement->input->samples;
	const struct perf_event *event = &placement->facts->events.items[record->sample.event];
	if (placement->input->event && !perf_event_is_named(event, placement->input->event))
		return true;

	placement->sample_count++;
	const struct symd_space *space = space_of(placement, record->pid);
	if (!space)
		space = space_of(placement, PERF_KERNEL_PID);
	if (!space)
		return true;
	uint64_t elf_addr = elf_addr_in(space, record->sample.ip);
	placement->inside_count += touches_binary(space, &record->sample);
	return (elf_addr == ELSEWHERE ||
		pair_counts_add(&samples->addresses, elf_addr, elf_addr, 1)) &&
	       (!has_every_branch(&event->attr) || count_branches(samples, space, &record->sample));
}

static int conclude(const struct placement *placement, struct symd_error *err)
{
	const struct input *input = placement->input;
	if (placement->facts->cut_short)
		console_warn(input->console, "%s is cut short; using the samples that it has",
			     input->perf);
	if (placement->sample_count == 0)
		return fail(err, ENODATA, "%s has no samples%s%s", input->perf,
			    input->event ? " of the event " : "", input->event ? input->event : "");
	if (!placement->found)
		return fail(err, ENOENT, "no samples of %s fall inside %s: %s", input->perf,
			    input->binary,
			    placement->near_miss.code
				    ? placement->near_miss.message
				    : "no process mapped its build id or its name (see --name)");
	if (!input->trusts_fit &&
	    (double)placement->inside_count < LEAST_SHARE * (double)placement->sample_count)
		return fail(err, ERANGE,
			    "only %" PRIu64 " of the %" PRIu64 " samples fall inside %s; "
			    "if it is the right binary, pass --min-inside 25",
			    placement->inside_count, placement->sample_count, input->binary);
	return 0;
}

static int follow_record(struct placement *placement, const struct perf_record *record,
			 struct symd_error *err)
{
	switch (record->kind) {
	case PERF_IS_SAMPLE:
		return count_sample(placement, record) ? 0 : fail_memory(err, "counting samples");
	case PERF_IS_MAPPING:
		return follow_mapping(placement, record->pid, &record->mapping, err);
	case PERF_IS_FORK:
		return follow_fork(placement, record, err);
	case PERF_IS_COMM:
		return record->comm.is_exec ? set_space(placement, record->pid, NULL, err) : 0;
	default:
		return 0;
	}
}

int recording_read(struct input *input, struct symd_error *err)
{
	OWNED(perf_data) data = NULL;
	int r = perf_data_open(input->fd, input->perf, &data, err);
	if (r < 0)
		return r;

	AUTO_FREE char *resolved = realpath(input->binary, NULL);
	const char *path = resolved ? resolved : input->binary;
	SCOPED(placement) placement = {.input = input,
				       .facts = perf_data_facts(data),
				       .name = input->name ? input->name : path};
	const struct perf_record *record;
	while ((r = perf_data_next(data, &record, err)) > 0)
		if ((r = follow_record(&placement, record, err)) < 0)
			return r;
	return r < 0 ? r : conclude(&placement, err);
}
