#include "libsymd/process/snapshot.h"

#include "elf/header.h"

struct snapshot *snapshot_new(void)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	if (snapshot)
		snapshot->core_fd = -1;
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	symd_space_free(snapshot->api.space);
	arena_clear(&snapshot->arena);
	free(snapshot->threads.items);
	free(snapshot->blocks.items);
	close_owned(&snapshot->core_fd);
	free(snapshot);
}

void symd_snapshot_free(struct symd_snapshot *snapshot)
{
	if (snapshot)
		snapshot_free(CONTAINER_OF(snapshot, struct snapshot, api));
}

static int read_blocks(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	const struct snapshot *snapshot = context;
	struct symd_memory core = memory_of_file(&snapshot->core_fd);
	for (size_t done = 0, piece; done < size; done += piece) {
		size_t count = count_keys_up_to(snapshot->blocks.items, snapshot->blocks.count,
						sizeof(struct block), runtime_addr + done);
		const struct block *block = count ? &snapshot->blocks.items[count - 1] : NULL;
		uint64_t offset = block ? runtime_addr + done - block->start : 0;
		if (!block || offset >= block->size)
			return -EFAULT;

		piece = MIN(size - done, block->size - offset);
		if (block->copy)
			memcpy((uint8_t *)to + done, block->copy + offset, piece);
		else if (!memory_read(&core, block->file_offset + offset, (uint8_t *)to + done,
				      piece))
			return -EIO;
	}
	return 0;
}

struct symd_memory snapshot_memory(struct snapshot *snapshot)
{
	return (struct symd_memory){.read = read_blocks, .context = snapshot};
}

/* The main thread leads, unless one has crashed: that is the first already. */
static void order_threads(struct snapshot *snapshot)
{
	struct captured_thread *threads = snapshot->threads.items;
	for (size_t i = 1; i < snapshot->threads.count && !threads[0].thread.crashed; i++) {
		if (threads[i].thread.tid == snapshot->api.pid) {
			struct captured_thread main_thread = threads[i];
			memmove(threads + 1, threads, i * sizeof(*threads));
			threads[0] = main_thread;
		}
	}
}

static bool export_threads(struct snapshot *snapshot)
{
	size_t count = snapshot->threads.count;
	struct symd_thread *threads = arena_array(&snapshot->arena, count, sizeof(*threads));
	struct symd_sample *samples = arena_array(&snapshot->arena, count, sizeof(*samples));
	if (!threads || !samples)
		return false;

	order_threads(snapshot);
	for (size_t i = 0; i < count; i++) {
		const struct captured_thread *captured = &snapshot->threads.items[i];
		threads[i] = captured->thread;
		samples[i] = (struct symd_sample){
			.space = snapshot->api.space,
			.registers = &captured->registers,
			.memory = {.read = read_blocks, .context = snapshot},
		};
	}
	snapshot->api.threads = threads;
	snapshot->api.samples = samples;
	snapshot->api.thread_count = count;
	return true;
}

int snapshot_finish(struct snapshot *snapshot, struct symd *symd, struct regions *regions,
		    struct symd_error *err)
{
	int r = regions_to_space(regions, symd, snapshot->arch->machine, &snapshot->api.space, err);
	if (r < 0)
		return r;

	size_t count = regions->warnings.count;
	const char **warnings = arena_calloc(&snapshot->arena, count + 1, sizeof(char *));
	if (!warnings || !export_threads(snapshot))
		return fail_memory(err, "listing a process's threads");
	for (size_t i = 0; i < count; i++)
		warnings[i] = regions->warnings.items[i];
	snapshot->api.warnings = warnings;
	return 0;
}
