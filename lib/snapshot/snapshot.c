#include "snapshot/snapshot.h"

#include <signal.h>

#include "base/sort.h"

struct snapshot *snapshot_new(void)
{
	struct snapshot *snapshot = calloc(1, sizeof(*snapshot));
	if (snapshot)
		snapshot->dump_fd = -1;
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	if (!snapshot)
		return;
	ARRAY_FOREACH(module, &snapshot->modules)
		elf_identity_clear(&module->identity);
	free(snapshot->modules.items);
	free(snapshot->regions.items);
	free(snapshot->warnings.items);
	arena_clear(&snapshot->arena);
	free(snapshot->threads.items);
	free(snapshot->blocks.items);
	close_owned(&snapshot->dump_fd);
	free(snapshot);
}

int snapshot_set_machine(struct snapshot *snapshot, uint32_t machine, struct symd_error *err)
{
	snapshot->arch = arch_find(machine);
	if (snapshot->arch)
		return 0;
	return fail(err, ENOTSUP,
		    "cannot unwind ELF machine %u; only x86-64, AArch64, i386, ARM and RISC-V 64",
		    machine);
}

int snapshot_warn(struct snapshot *snapshot, struct symd_error *err, const char *format, ...)
{
	SCOPED(buffer) text = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);
	const char *warning = arena_string(&snapshot->arena, text.data, text.size);
	if (text.failed || !warning || !array_push(&snapshot->warnings, warning))
		return fail_memory(err, "taking a snapshot");
	return 0;
}

bool signal_has_fault_addr(uint32_t signal, int32_t code)
{
	bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
			signal == SIGFPE || signal == SIGTRAP;
	return is_fault && code > 0 && code != SI_KERNEL;
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH". The path points into the line. */
static struct region parse_region(const char *line)
{
	char *at;
	struct region region = {.start = strtoull(line, &at, 16)};
	region.end = strtoull(at + (*at == '-'), &at, 16);
	if (strlen(at) < strlen(" rwxp "))
		return (struct region){0};

	region.writable = at[2] == 'w';
	region.executable = at[3] == 'x';
	region.file_offset = strtoull(at + strlen(" rwxp "), &at, 16);
	at += strspn(at, " ");
	region.inode = strtoull(at + strcspn(at, " "), &at, 10);
	at += strspn(at, " ");
	region.path = *at ? at : NULL;
	return region;
}

bool regions_parse(char *maps, region_array *regions)
{
	for (const char *line; (line = strsep(&maps, "\n"));) {
		struct region region = parse_region(line);
		if (region.start < region.end && !array_push(regions, region))
			return false;
	}
	return true;
}

struct region *snapshot_find_region(const struct snapshot *snapshot, uint64_t runtime_addr)
{
	size_t count = count_keys_up_to(snapshot->regions.items, snapshot->regions.count,
					sizeof(struct region), runtime_addr);
	struct region *region = count ? &snapshot->regions.items[count - 1] : NULL;
	return region && runtime_addr < region->end ? region : NULL;
}

struct symd_memory snapshot_dump(const struct snapshot *snapshot)
{
	return snapshot->dump_bytes.data ? memory_of_bytes(snapshot->dump_bytes)
					 : memory_of_file(&snapshot->dump_fd);
}

static int read_blocks(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	const struct snapshot *snapshot = context;
	struct symd_memory dump = snapshot_dump(snapshot);
	for (size_t done = 0, piece; done < size; done += piece) {
		size_t count = count_keys_up_to(snapshot->blocks.items, snapshot->blocks.count,
						sizeof(struct memory_block), runtime_addr + done);
		const struct memory_block *block =
			count ? &snapshot->blocks.items[count - 1] : NULL;
		uint64_t offset = block ? runtime_addr + done - block->start : 0;
		if (!block || offset >= block->size)
			return -EFAULT;

		piece = MIN(size - done, block->size - offset);
		if (block->copy)
			memcpy((uint8_t *)to + done, block->copy + offset, piece);
		else if (!memory_read(&dump, block->file_offset + offset, (uint8_t *)to + done,
				      piece))
			return -EIO;
	}
	return 0;
}

struct symd_memory snapshot_memory(struct snapshot *snapshot)
{
	return (struct symd_memory){.read = read_blocks, .context = snapshot};
}

void snapshot_order_threads(struct snapshot *snapshot)
{
	struct snapshot_thread *threads = snapshot->threads.items;
	for (size_t i = 1; i < snapshot->threads.count && !threads[0].crashed; i++) {
		if (threads[i].tid == snapshot->pid) {
			struct snapshot_thread main_thread = threads[i];
			memmove(threads + 1, threads, i * sizeof(*threads));
			threads[0] = main_thread;
		}
	}
}
