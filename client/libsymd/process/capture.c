/* The snapshot of a live process. It is stopped only while its registers, mappings and stacks are
 * copied; its files are opened afterwards.
 *
 * A chain can lead to a second stack, as from a signal handler's or a coroutine's. Only a walk can
 * tell, and no walk runs while the process waits; so then the snapshot is taken again. */
#include <elf.h>

#include "base/cursor.h"
#include "base/spans.h"
#include "libsymd/process/process.h"
#include "libsymd/process/tracer.h"

/* Below a stack pointer lies the red zone; below a return address, the registers saved with it. */
#define MARGIN_BELOW (4 * KIB)
/* A stack whose region goes on for longer lies in a heap; of that, less is copied. */
#define MAX_OWN_STACK (64 * MIB)
#define HEAP_STACK_COPY (256 * KIB)
/* The way from Go's system stack to a goroutine's leads through three structures. */
#define MAX_TAKES 6
#define PROBE_FRAME_LIMIT 16384

typedef ARRAY(uint64_t) address_array;

struct capture {
	struct snapshot *snapshot;
	struct snapshot_origin *process;
	const address_array *other_stacks; /* addresses that an earlier snapshot lacked */
};

/* ---- While it is stopped ---- */

static bool want_stack(const struct snapshot *snapshot, uint64_t from, span_array *wanted)
{
	const struct region *region = snapshot_find_region(snapshot, from);
	if (!region || !region->writable)
		return true;
	uint64_t start = from - MIN(MARGIN_BELOW, from - region->start);
	uint64_t end = region->end - from <= MAX_OWN_STACK ? region->end : from + HEAP_STACK_COPY;
	return array_push(wanted, (struct span){.start = start, .end = end});
}

static bool copy_block(struct capture *capture, uint64_t start, size_t size)
{
	struct snapshot *snapshot = capture->snapshot;
	uint8_t *copy = arena_alloc(&snapshot->arena, size);
	struct symd_memory memory = memory_of_file(&capture->process->memory_fd);
	struct memory_block block = {.start = start, .size = size, .copy = copy};
	return copy &&
	       (!memory_read(&memory, start, copy, size) || array_push(&snapshot->blocks, block));
}

static bool copy_stacks(struct capture *capture)
{
	const struct snapshot *snapshot = capture->snapshot;
	AUTO_FREE span_array wanted = {0};
	size_t sp = snapshot->arch->sp;
	bool ok = true;
	ARRAY_FOREACH(thread, &snapshot->threads)
		ok = ok && want_stack(snapshot, thread->registers.values[sp], &wanted);
	ARRAY_FOREACH(address, capture->other_stacks)
		ok = ok && want_stack(snapshot, *address, &wanted);

	AUTO_FREE span_array pieces = {0};
	ok = ok && spans_flatten(&wanted, &pieces);
	ARRAY_FOREACH(piece, &pieces)
		ok = ok && copy_block(capture, piece->start, piece->end - piece->start);
	return ok;
}

static int add_thread(struct capture *capture, const struct tracee *tracee, struct symd_error *err)
{
	struct snapshot *snapshot = capture->snapshot;
	struct snapshot_thread thread = {.tid = tracee->tid};
	bool has_registers = tracee_read_registers(tracee, snapshot->arch, &thread.registers);
	if (has_registers && !array_push(&snapshot->threads, thread))
		return fail_memory(err, "listing a process's threads");
	if (tracee->state == TRACEE_STOPPED || tracee->state == TRACEE_GONE)
		return 0;

	const char *cause = tracee->state == TRACEE_REFUSED ? "is traced already" : "did not stop";
	const char *effect = has_registers ? "few of its registers are known" : "it is left out";
	return snapshot_warn(snapshot, err, "thread %u %s, so %s", tracee->tid, cause, effect);
}

static int copy_process(void *context, const tracee_array *tracees, struct symd_error *err)
{
	/* If the main thread has ended, /proc shows the memory only under the others. */
	struct capture *capture = context;
	const struct tracee *living = tracees->items;
	while (!tracee_is_held(living))
		living++;
	capture->process->live_pid = living->tid;

	int r = process_read(capture->process, capture->snapshot, err);
	for (size_t i = 0; r == 0 && i < tracees->count; i++)
		r = add_thread(capture, &tracees->items[i], err);
	if (r == 0 && !copy_stacks(capture))
		return fail_memory(err, "copying a process's stacks");
	return r;
}

/* ---- Afterwards ---- */

/* The file's text on one line; NULL if it has none. */
static const char *read_words(struct arena *arena, uint32_t pid, const char *name)
{
	SCOPED(buffer) text = {0};
	if (proc_read(pid, name, &text, NULL) < 0 || text.size <= 1)
		return NULL;
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = text.data[i] ? text.data[i] : ' ';
	return arena_string(arena, text.data, text.size - 1);
}

/* 0 if it cannot be read. */
static uint64_t read_entry_addr(uint32_t pid, uint8_t word_size)
{
	SCOPED(buffer) vector = {0};
	if (proc_read(pid, "auxv", &vector, NULL) < 0)
		return 0;
	for (struct cursor c = cursor_over(buffer_bytes(&vector), false); cursor_left(&c);) {
		uint64_t type = cursor_uint(&c, word_size), value = cursor_uint(&c, word_size);
		if (type == AT_ENTRY)
			return value;
	}
	return 0;
}

static int take(struct symd *symd, uint32_t pid, const address_array *other_stacks,
		struct symd_snapshot **ret, struct symd_error *err)
{
	OWNED(snapshot) snapshot = snapshot_new();
	if (!snapshot)
		return fail_memory(err, "taking a snapshot");

	SCOPED(snapshot_origin) process = {.live_pid = pid, .memory_fd = -1};
	struct capture capture = {
		.snapshot = snapshot, .process = &process, .other_stacks = other_stacks};
	int r = tracer_hold(pid, copy_process, &capture, err);
	if (r < 0)
		return r;

	snapshot->pid = pid;
	snapshot->entry_addr = read_entry_addr(process.live_pid, snapshot->arch->word_size);
	snapshot->command = read_words(&snapshot->arena, process.live_pid, "cmdline");
	ARRAY_FOREACH(thread, &snapshot->threads)
		thread->name = read_words(&snapshot->arena, thread->tid, "comm");
	snapshot_order_threads(snapshot);

	r = snapshot_list_modules(snapshot, memory_of_file(&process.memory_fd), err);
	return r < 0 ? r : export_snapshot(symd, MOVE(snapshot), &process, ret, err);
}

/* A thread's memory, watched for what it lacks. */
struct watched_memory {
	const struct symd_memory *memory;
	uint64_t last_miss;
};

static int read_watched(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	struct watched_memory *watched = context;
	int r = watched->memory->read(watched->memory->context, runtime_addr, to, size);
	if (r < 0)
		watched->last_miss = runtime_addr;
	return r;
}

/* Adds where the chains go on that lead out of the snapshot, and says whether any does. */
static bool find_other_stacks(struct symd *symd, const struct symd_snapshot *snapshot,
			      address_array *other_stacks)
{
	const struct symd_unwind_options options = {.size = sizeof(options),
						    .frame_limit = PROBE_FRAME_LIMIT};
	size_t count = snapshot->thread_count;
	AUTO_FREE struct symd_sample *samples = calloc(count, sizeof(*samples));
	AUTO_FREE struct watched_memory *watched = calloc(count, sizeof(*watched));
	if (!samples || !watched)
		return false;
	for (size_t i = 0; i < count; i++) {
		watched[i].memory = &snapshot->samples[i].memory;
		samples[i] = snapshot->samples[i];
		samples[i].memory =
			(struct symd_memory){.read = read_watched, .context = &watched[i]};
	}

	struct symd_result *result = symd_result_new();
	const struct symd_stack *stacks;
	bool walked = result && symd_unwind_stacks(symd, samples, count, &options, result, &stacks,
						   NULL) == 0;
	size_t count_before = other_stacks->count;
	for (size_t i = 0; walked && i < count; i++)
		if (stacks[i].stop == SYMD_STACK_TRUNCATED &&
		    symd_space_find(snapshot->space, watched[i].last_miss) &&
		    !array_push(other_stacks, watched[i].last_miss))
			break;
	symd_result_free(result);
	return other_stacks->count > count_before;
}

int symd_snapshot_of_process(struct symd *symd, uint32_t pid, struct symd_snapshot **ret,
			     struct symd_error *err)
{
	pid = proc_owner(pid);
	if (pid == (uint32_t)getpid())
		return fail(err, EINVAL, "a process cannot take a snapshot of itself");

	AUTO_FREE address_array other_stacks = {0};
	struct symd_snapshot *snapshot = NULL;
	int r = take(symd, pid, &other_stacks, &snapshot, err);
	if (r < 0)
		return r;

	/* Should the process have ended meanwhile, the snapshot in hand still serves. */
	for (unsigned takes = 1; takes < MAX_TAKES; takes++) {
		struct symd_snapshot *fuller;
		if (!find_other_stacks(symd, snapshot, &other_stacks) ||
		    take(symd, pid, &other_stacks, &fuller, NULL) < 0)
			break;
		symd_snapshot_free(snapshot);
		snapshot = fuller;
	}
	*ret = snapshot;
	return 0;
}
