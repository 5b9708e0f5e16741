#include "autofdo/placement.h"

#include <limits.h>

#include "base/text.h"

void placement_clear(struct placement *placement)
{
	ARRAY_FOREACH(space, &placement->spaces)
		symd_space_free(*space);
	free(placement->spaces.items);
	int_map_clear(&placement->positions);
}

static struct symd_space *space_of(const struct placement *placement, uint32_t pid)
{
	uint64_t position = int_map_get(&placement->positions, (uint64_t)pid + 1);
	return position ? placement->spaces.items[position - 1] : NULL;
}

const struct symd_space *placement_space(const struct placement *placement, uint32_t pid)
{
	const struct symd_space *space = space_of(placement, pid);
	return space ? space : space_of(placement, PERF_KERNEL_PID);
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

static bool is_the_binary(struct placement *placement, const struct perf_mapping *mapping)
{
	const struct input *input = placement->input;
	struct symd_mapped_file file = {
		.size = sizeof(file),
		.build_id = mapping->build_id.data,
		.build_id_size = mapping->build_id.size,
		.recorded_unix_ns = placement->facts->modified_unix_ns,
	};
	if (mapping->build_id.size && symd_module_check(input->module, &file, NULL) == 0)
		return true;

	char resolved[PATH_MAX];
	const char *path = realpath(input->binary, resolved) ? resolved : input->binary;
	if (strcmp(basename(mapping->path), basename(input->name ? input->name : path)) != 0)
		return false;

	if (mapping->build_id.size) {
		SCOPED(buffer) id = {0};
		text_append_hex(&id, mapping->build_id);
		error_set(&placement->near_miss, ESTALE,
			  "its %s is another build, with build id %s", mapping->path,
			  buffer_text(&id));
		return false;
	}
	if (!input->name && strcmp(path, mapping->path) == 0 &&
	    symd_module_check(input->module, &file, NULL) < 0) {
		error_set(&placement->near_miss, ESTALE,
			  "that has changed since, and may be another build; if it is not, pass "
			  "--name");
		return false;
	}
	return true;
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

int placement_follow(struct placement *placement, const struct perf_record *record,
		     struct symd_error *err)
{
	switch (record->kind) {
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
