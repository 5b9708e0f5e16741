/* The snapshot of a live process. It is stopped only while its registers, mappings and stacks are
 * copied; its files are opened afterwards. */
#include "base/spans.h"
#include "client/process.h"
#include "client/snapshot.h"
#include "client/tracer.h"

/* A leaf may keep values this far below the stack pointer. */
#define RED_ZONE 128
/* A stack whose region goes on for longer lies in a heap, like a coroutine's; of that, less is
 * copied. */
#define MAX_OWN_STACK (64 * MIB)
#define HEAP_STACK_COPY (256 * KIB)
#define MAX_SIGNAL_STACK (64 * MIB)

struct capture {
	struct snapshot *snapshot;
	struct process process;
	span_array wanted; /* memory to copy */
};

static void capture_clear(struct capture *capture)
{
	process_clear(&capture->process);
	free(capture->wanted.items);
}

static bool want_stack(struct capture *capture, uint64_t sp)
{
	const struct region *region = regions_find(&capture->process.regions, sp);
	if (!region || !region->writable)
		return true;
	uint64_t start = sp - MIN(RED_ZONE, sp - region->start);
	uint64_t end = region->end - sp <= MAX_OWN_STACK ? region->end : sp + HEAP_STACK_COPY;
	return array_push(&capture->wanted, (struct span){.start = start, .end = end});
}

/* All of the main stack is taken, since code that has switched stacks mostly came from there. */
static bool want_stacks(struct capture *capture)
{
	const struct arch *arch = capture->snapshot->arch;
	ARRAY_FOREACH(captured, &capture->snapshot->threads) {
		const struct registers *registers = &captured->registers;
		if (!want_stack(capture, registers->values[arch->sp]))
			return false;
	}
	ARRAY_FOREACH(region, &capture->process.regions.list)
		if (region->path && strcmp(region->path, "[stack]") == 0)
			return want_stack(capture, region->start);
	return true;
}

/* Replaces the snapshot's blocks, copying only what they lack. */
static bool copy_wanted(struct capture *capture)
{
	struct snapshot *snapshot = capture->snapshot;
	ARRAY_FOREACH(block, &snapshot->blocks)
		if (!array_push(&capture->wanted,
				(struct span){block->start, block->start + block->size, .rank = 1}))
			return false;

	AUTO_FREE span_array pieces = {0};
	if (!spans_flatten(&capture->wanted, &pieces))
		return false;
	capture->wanted.count = 0;

	ARRAY_FOREACH(piece, &pieces) {
		size_t size = piece->end - piece->start;
		if (piece->rank)
			continue;
		uint8_t *copy = arena_alloc(&snapshot->arena, size);
		if (!copy ||
		    (memory_read(&capture->process.regions.memory, piece->start, copy, size) &&
		     !array_push(&snapshot->blocks, (struct block){piece->start, size, copy, 0})))
			return false;
	}
	return sort_by_key(snapshot->blocks.items, snapshot->blocks.count, sizeof(struct block));
}

static uint64_t word_at(const struct arch *arch, const uint8_t *words, size_t index)
{
	return arch->word_size == 4 ? load_u32(words + 4 * index) : load_u64(words + 8 * index);
}

/* A handler on an alternate stack has interrupted code on another. The kernel's ucontext_t gives
 * itself away: it starts with flags, a null link, and the bounds of the very stack that it is on.
 */
static bool want_interrupted_stacks(struct capture *capture, const struct block *block)
{
	enum {
		UC_LINK = 1,
		UC_STACK_START,
		UC_STACK_FLAGS,
		UC_STACK_SIZE
	};
	const struct arch *arch = capture->snapshot->arch;
	size_t context_size = arch->layouts[LAYOUT_SIGNAL].count * arch->word_size;

	for (size_t at = 0; at + arch->mcontext_offset + context_size <= block->size;
	     at += arch->word_size) {
		const uint8_t *ucontext = block->copy + at;
		uint64_t size = word_at(arch, ucontext, UC_STACK_SIZE);
		if (size > MAX_SIGNAL_STACK || word_at(arch, ucontext, UC_LINK) ||
		    block->start + at - word_at(arch, ucontext, UC_STACK_START) >= size)
			continue;

		struct registers registers;
		arch_import_registers(arch, LAYOUT_SIGNAL, UINT64_MAX,
				      bytes_of(ucontext + arch->mcontext_offset, context_size),
				      &registers);
		uint64_t sp = registers.values[arch->sp];
		if (!want_stack(capture, sp))
			return false;
	}
	return true;
}

static bool copy_stacks(struct capture *capture)
{
	if (!want_stacks(capture) || !copy_wanted(capture))
		return false;
	ARRAY_FOREACH(block, &capture->snapshot->blocks)
		if (!want_interrupted_stacks(capture, block))
			return false;
	return copy_wanted(capture);
}

static int add_thread(struct capture *capture, const struct tracee *tracee, struct error *err)
{
	struct snapshot *snapshot = capture->snapshot;
	struct captured_thread captured = {.thread.tid = tracee->tid};
	bool has_registers = tracee_read_registers(tracee, snapshot->arch, &captured.registers);
	if (has_registers && !array_push(&snapshot->threads, captured))
		return fail_memory(err, "listing a process's threads");
	if (tracee->state != TRACEE_RUNNING)
		return 0;
	return regions_warn(&capture->process.regions,
			    arena_printf(&snapshot->arena, "thread %u did not stop, so %s",
					 tracee->tid,
					 has_registers ? "only its pc and stack pointer are known"
						       : "it is left out"),
			    err);
}

static int copy_process(void *context, const tracee_array *tracees, struct error *err)
{
	/* If the main thread has ended, /proc shows the memory only under the others. */
	struct capture *capture = context;
	const struct tracee *living = tracees->items;
	while (living->state == TRACEE_GONE)
		living++;
	capture->process.pid = living->tid;

	int r = process_read(&capture->process, &capture->snapshot->arch, err);
	for (size_t i = 0; r == 0 && i < tracees->count; i++)
		r = add_thread(capture, &tracees->items[i], err);
	if (r == 0 && !copy_stacks(capture))
		return fail_memory(err, "copying a process's stacks");
	return r;
}

/* The file's text on one line; NULL if it has none. */
static const char *read_words(struct arena *arena, uint32_t pid, const char *name)
{
	SCOPED(buffer) text = {0};
	if (proc_read(pid, name, &text) < 0 || text.size <= 1)
		return NULL;
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = text.data[i] ? text.data[i] : ' ';
	return arena_string(arena, text.data, text.size - 1);
}

int symd_snapshot_of_process(struct symd *symd, uint32_t pid, struct symd_snapshot **ret,
			     struct symd_error *api_err)
{
	struct error *err = own_error(api_err);
	if (pid == (uint32_t)getpid())
		return fail(err, EINVAL, "a process cannot take a snapshot of itself");
	OWNED(snapshot) snapshot = snapshot_new();
	if (!snapshot)
		return fail_memory(err, "taking a snapshot");

	SCOPED(capture) capture = {.snapshot = snapshot};
	process_init(&capture.process, pid, &snapshot->arena);
	int r = tracer_hold(pid, copy_process, &capture, err);
	if (r < 0)
		return r;

	snapshot->public.pid = pid;
	snapshot->public.command = read_words(&snapshot->arena, capture.process.pid, "cmdline");
	ARRAY_FOREACH(captured, &snapshot->threads)
		captured->thread.name = read_words(&snapshot->arena, captured->thread.tid, "comm");
	if ((r = snapshot_finish(snapshot, symd, &capture.process.regions, err)) == 0)
		*ret = &MOVE(snapshot)->public;
	return r;
}
