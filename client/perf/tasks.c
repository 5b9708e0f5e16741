#include "perf/tasks.h"

#include <stdio.h>
#include <time.h>

#include "elf/mapped_path.h"
#include "perf/reader/perf_events.h"

#define THREAD_COUNTS ((uint64_t)1 << 32)

static int out_of_memory(struct symd_error *err)
{
	return fail_memory(err, "following a recording's processes");
}

/* An exec and an exit come to the same: all that it had mapped is gone. */
static void process_empty(struct tasks *tasks, struct perf_process *process)
{
	symd_space_free(process->space);
	jit_code_unref(process->jit, &tasks->jit_files);
	*process =
		(struct perf_process){.pid = process->pid, .thread_count = process->thread_count};
}

void tasks_clear(struct tasks *tasks)
{
	ARRAY_FOREACH(process, &tasks->processes) {
		process_empty(tasks, *process);
		free(*process);
	}
	free(tasks->processes.items);
	int_map_clear(&tasks->process_positions);
	int_map_clear(&tasks->threads);
	interner_clear(&tasks->names);
}

struct perf_process *tasks_find(const struct tasks *tasks, uint32_t pid)
{
	uint64_t position = int_map_get(&tasks->process_positions, (uint64_t)pid + 1);
	return position ? tasks->processes.items[position - 1] : NULL;
}

/* NULL when memory ran out. */
static struct perf_process *find_or_add(struct tasks *tasks, uint32_t pid)
{
	uint64_t *position = int_map_at(&tasks->process_positions, (uint64_t)pid + 1);
	if (!position || *position)
		return position ? tasks->processes.items[*position - 1] : NULL;

	AUTO_FREE struct perf_process *process = calloc(1, sizeof(*process));
	if (!process || !array_push(&tasks->processes, process))
		return NULL;
	*position = tasks->processes.count;
	process->pid = pid;
	return MOVE(process);
}

/* A space for another machine than its own still says what is mapped where. */
int tasks_get(struct tasks *tasks, uint32_t pid, struct perf_process **ret, struct symd_error *err)
{
	struct perf_process *process = *ret = find_or_add(tasks, pid);
	if (!process)
		return out_of_memory(err);
	struct symd *symd = tasks->options->symd;
	int r = process->space ? 0
			       : symd_space_new(symd, tasks->facts->machine, &process->space, err);
	return r == -ENOTSUP ? symd_space_new(symd, 0, &process->space, err) : r;
}

int tasks_set_machine(struct tasks *tasks, struct perf_process *process, uint32_t machine,
		      struct symd_error *err)
{
	struct symd_space *space;
	int r = symd_space_new(tasks->options->symd, machine, &space, err);
	if (r < 0)
		return r;
	size_t count;
	const struct symd_mapping *mappings = symd_space_mappings(process->space, &count);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = symd_space_map(space, &mappings[i], err);
	symd_space_free(process->space);
	process->space = space;
	return r;
}

/* ---- Threads ---- */

uint32_t tasks_thread_name(const struct tasks *tasks, uint32_t tid)
{
	return (uint32_t)int_map_get(&tasks->threads, (uint64_t)tid + 1);
}

/* `perf record --off-cpu` writes its sums when it ends. */
static bool samples_outlast_processes(const struct perf_facts *facts)
{
	uint32_t event = perf_find_sleep_event(facts);
	return event != PERF_NO_EVENT && perf_event_is_off_cpu(&facts->events.items[event]);
}

static int set_thread(struct tasks *tasks, struct perf_process *process, uint32_t tid,
		      uint32_t name, bool is_alive, struct symd_error *err)
{
	uint64_t *thread = int_map_at(&tasks->threads, (uint64_t)tid + 1);
	if (!thread || tasks->names.data.failed)
		return out_of_memory(err);
	if (is_alive && !(*thread & THREAD_COUNTS))
		process->thread_count++;
	if (!is_alive && (*thread & THREAD_COUNTS) && process->thread_count &&
	    !--process->thread_count && !samples_outlast_processes(tasks->facts))
		process_empty(tasks, process);
	*thread = name | (is_alive ? THREAD_COUNTS : 0);
	return 0;
}

static bool make_jit(struct perf_process *process)
{
	return process->jit || (process->jit = jit_code_new(process->pid, NULL));
}

static int apply_fork(struct tasks *tasks, struct perf_process *process,
		      const struct perf_record *record, struct symd_error *err)
{
	struct perf_process *parent = tasks_find(tasks, record->fork.parent_pid);
	int r = 0;
	if (record->pid == record->tid && parent != process && !record->fork.is_synthetic) {
		process_empty(tasks, process);
		if (parent && parent->space) {
			if (!make_jit(parent) ||
			    !(process->jit = jit_code_new(process->pid, parent->jit)))
				return out_of_memory(err);
			if ((r = symd_space_copy(parent->space, &process->space, err)) == 0)
				symd_space_set_jit(process->space, NULL);
		}
	}
	uint32_t name = tasks_thread_name(tasks, record->fork.parent_tid);
	return r < 0 ? r : set_thread(tasks, process, record->tid, name, true, err);
}

/* ---- JIT code ---- */

const struct jit_code *tasks_jit_at(struct tasks *tasks, struct perf_process *process,
				    const struct perf_record *sample)
{
	if (!make_jit(process))
		return NULL;
	const struct perf_event_attr *attr = &tasks->facts->events.items[sample->sample.event].attr;
	bool has_clock = attr->use_clockid && attr->clockid == CLOCK_MONOTONIC;
	tasks->lacked_clock |= process->jit->jitdump && !has_clock;
	jit_code_update(process->jit, &tasks->jit_files, sample->time_ns,
			has_clock ? sample->time_ns : UINT64_MAX);
	return process->jit;
}

/* ---- Mappings ---- */

static bool is_jitdump(const char *path)
{
	int length = 0;
	const char *name = basename(path);
	return sscanf(name, "jit-%*[0-9].dump%n", &length) == 0 && length && !name[length];
}

/* Makes the recorded file the `context` of `mapping`. */
static int name_binary(struct tasks *tasks, const struct perf_record *record,
		       struct symd_mapping *mapping, struct symd_error *err)
{
	const struct perf_mapping *recorded = &record->mapping;
	AUTO_FREE char *path = strndup(recorded->path, mapped_path_length(recorded->path));
	if (!path)
		return out_of_memory(err);

	struct symd_mapped_file file = {
		.size = sizeof(file),
		.path = path,
		.build_id = recorded->build_id.data,
		.build_id_size = recorded->build_id.size,
		.pid = record->pid,
	};
	if (recorded->inode && !tasks->options->trusts_files) {
		file.inode = recorded->inode;
		file.inode_generation = recorded->inode_generation;
		file.recorded_unix_ns = tasks->facts->modified_unix_ns;
	}
	if (recorded->was_replaced && !tasks->options->forces) {
		/* Only a file that is older than the recording can be the one. */
		const struct perf_facts *facts = tasks->facts;
		file.build_id_size = 0;
		file.inode = recorded->inode;
		file.inode_generation = recorded->inode_generation;
		file.recorded_unix_ns = facts->created_unix_ns ? MIN(facts->created_unix_ns,
								     facts->modified_unix_ns)
							       : facts->modified_unix_ns;
	}
	const struct symd_binary *binary = NULL;
	int r = symd_locator_add_mapping(tasks->locator, &file, &mapping->file_offset, &binary,
					 err);
	mapping->context = (void *)binary;
	return r;
}

static int map(struct perf_process *process, struct symd_mapping *mapping, struct symd_error *err)
{
	const struct symd_binary *binary = mapping->context;
	if (binary) {
		mapping->module = binary->module;
		mapping->path = NULL;
		mapping->problem = binary->module ? NULL : "not opened";
	}
	return symd_space_map(process->space, mapping, err);
}

int tasks_attach(struct tasks *tasks, struct perf_process *process, struct symd_mapping mapping,
		 struct symd_error *err)
{
	int r = tasks_locate(tasks, mapping.context, err);
	return r < 0 ? r : map(process, &mapping, err);
}

static int apply_mapping(struct tasks *tasks, const struct perf_record *record,
			 struct symd_error *err)
{
	const struct perf_mapping *recorded = &record->mapping;
	struct symd_mapping mapping = {.start = recorded->start,
				       .end = add_saturating(recorded->start, recorded->size),
				       .file_offset = recorded->file_offset};
	struct perf_process *process;
	int r = tasks_get(tasks, record->pid, &process, err);
	if (r < 0 || mapping.start == mapping.end)
		return r;

	if (is_jitdump(recorded->path) && make_jit(process))
		jit_code_follow_jitdump(process->jit, &tasks->jit_files, recorded->path);
	if (!recorded->executable || is_jitdump(recorded->path))
		return symd_space_unmap(process->space, mapping.start, mapping.end, err);
	bool is_binary = mapped_path_is_binary(recorded->path, recorded->build_id.size);
	if (is_binary && (r = name_binary(tasks, record, &mapping, err)) < 0)
		return r;
	return map(process, &mapping, err);
}

int tasks_apply(struct tasks *tasks, const struct perf_record *record, struct symd_error *err)
{
	if (record->kind == PERF_IS_MAPPING)
		return apply_mapping(tasks, record, err);

	struct perf_process *process = find_or_add(tasks, record->pid);
	if (!process)
		return out_of_memory(err);
	if (record->kind == PERF_IS_FORK)
		return apply_fork(tasks, process, record, err);
	if (record->kind == PERF_IS_EXIT)
		return set_thread(tasks, process, record->tid,
				  tasks_thread_name(tasks, record->tid), false, err);

	if (record->comm.is_exec)
		process_empty(tasks, process);
	uint32_t name = intern_string(&tasks->names, record->comm.name, strlen(record->comm.name));
	return set_thread(tasks, process, record->tid, name, true, err);
}
