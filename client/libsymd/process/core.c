/* Core files as Linux and gdb write them. They are read, never mapped: one may shrink under us. */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>

#include "elf/header.h"
#include "libsymd/process/snapshot.h"

#define MAX_NOTES_SIZE (1024 * MIB)
#define PSARGS_SIZE 80

/* Offsets into elf_prstatus, elf_prpsinfo and siginfo_t. */
struct note_layout {
	size_t status_tid;
	size_t status_registers;
	size_t info_pid;
	size_t info_arguments;
	size_t fault_addr;
};

static const struct note_layout layout_32 = {24, 72, 12, 44, 12};
static const struct note_layout layout_64 = {32, 112, 24, 56, 16};
#define STATUS_SIGNAL_OFFSET 12

struct core {
	struct snapshot *snapshot;
	const struct note_layout *layout;
	struct symd_memory file;
	uint64_t file_size;
	uint64_t whole_size; /* as the headers have it */
	uint64_t notes_size; /* read so far */
	const char *executable;
	uint64_t entry_addr;
	uint64_t headers_addr; /* the program's */
	uint64_t vdso_addr;
	bool has_siginfo;
	region_array files; /* from NT_FILE */
	struct regions regions;
};

static void core_clear(struct core *core)
{
	free(core->files.items);
	regions_clear(&core->regions);
}

/* ---- Notes ---- */

static struct cursor field_at(struct bytes body, size_t offset)
{
	struct cursor c = cursor_over(body, false);
	cursor_skip(&c, offset);
	return c;
}

static uint64_t number_at(struct bytes body, size_t offset, size_t size)
{
	struct cursor c = field_at(body, offset);
	return cursor_uint(&c, size);
}

/* Each of these returns false when memory ran out, and passes over a malformed note. */

static bool read_status(struct core *core, struct bytes body)
{
	struct snapshot *snapshot = core->snapshot;
	struct cursor c = field_at(body, core->layout->status_registers);
	struct captured_thread captured = {
		.thread.tid = (uint32_t)number_at(body, core->layout->status_tid, 4)};
	if (!arch_import_registers(snapshot->arch, LAYOUT_THREAD, UINT64_MAX,
				   bytes_of(c.at, cursor_left(&c)), &captured.registers))
		return true;

	/* A core that gdb takes of a healthy process shows the signal that stopped it. */
	uint32_t signal = (uint32_t)number_at(body, STATUS_SIGNAL_OFFSET, 2);
	if (snapshot->threads.count == 0 && signal && signal != SIGSTOP) {
		snapshot->api.signal = signal;
		captured.thread.crashed = true;
	}
	return array_push(&snapshot->threads, captured);
}

static bool read_process_info(struct core *core, struct bytes body)
{
	struct symd_snapshot *api = &core->snapshot->api;
	struct cursor c = field_at(body, core->layout->info_arguments);
	const char *arguments = (const char *)c.at;
	size_t length = strnlen(arguments, MIN(cursor_left(&c), PSARGS_SIZE));
	while (length && arguments[length - 1] == ' ')
		length--;
	api->pid = (uint32_t)number_at(body, core->layout->info_pid, 4);
	api->command = arena_string(&core->snapshot->arena, arguments, length);
	return api->command != NULL;
}

/* gdb writes one for each thread, after its status. */
static bool read_siginfo(struct core *core, struct bytes body)
{
	struct symd_snapshot *api = &core->snapshot->api;
	uint64_t signal = number_at(body, 0, 4);
	if (core->has_siginfo || signal != api->signal || !signal)
		return true;

	int32_t code = (int32_t)number_at(body, 8, 4);
	bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
			signal == SIGFPE || signal == SIGTRAP;
	core->has_siginfo = true;
	api->signal_code = code;
	api->has_fault_addr = is_fault && code > 0 && code != SI_KERNEL;
	if (api->has_fault_addr)
		api->fault_addr =
			number_at(body, core->layout->fault_addr, core->snapshot->arch->word_size);
	return true;
}

static bool read_auxv(struct core *core, struct bytes body)
{
	size_t word_size = core->snapshot->arch->word_size;
	for (struct cursor c = cursor_over(body, false); cursor_left(&c);) {
		uint64_t type = cursor_uint(&c, word_size);
		uint64_t value = cursor_uint(&c, word_size);
		if (type == AT_ENTRY)
			core->entry_addr = value;
		if (type == AT_PHDR)
			core->headers_addr = value;
		if (type == AT_SYSINFO_EHDR)
			core->vdso_addr = value;
	}
	return true;
}

static bool read_files(struct core *core, struct bytes body)
{
	size_t word_size = core->snapshot->arch->word_size;
	struct cursor names = cursor_over(body, false);
	uint64_t count = cursor_uint(&names, word_size);
	uint64_t page_size = cursor_uint(&names, word_size);
	struct cursor ranges = cursor_slice(&names, MIN(count, body.size) * 3 * word_size);

	while (cursor_left(&ranges)) {
		struct region region = {.start = cursor_uint(&ranges, word_size)};
		region.end = cursor_uint(&ranges, word_size);
		region.file_offset = cursor_uint(&ranges, word_size) * page_size;
		const char *path = cursor_string(&names);
		if (names.overrun || region.start >= region.end)
			continue;
		region.path = arena_string(&core->snapshot->arena, path, strlen(path));
		if (!region.path || !array_push(&core->files, region))
			return false;
	}
	return true;
}

static int read_notes(struct core *core, const Elf64_Phdr *segment, size_t size,
		      struct symd_error *err)
{
	static const struct {
		uint32_t type;
		bool (*read)(struct core *core, struct bytes body);
	} readers[] = {
		{NT_PRSTATUS, read_status}, {NT_PRPSINFO, read_process_info},
		{NT_SIGINFO, read_siginfo}, {NT_AUXV, read_auxv},
		{NT_FILE, read_files},
	};
	core->notes_size += size;
	if (core->notes_size > core->file_size)
		return fail(err, ENOEXEC, "the core is damaged: its note segments overlap");
	if (core->notes_size > MAX_NOTES_SIZE)
		return fail(err, E2BIG, "its notes are past the limit of %zu bytes",
			    MAX_NOTES_SIZE);
	AUTO_FREE uint8_t *notes = malloc(size + 1);
	if (!notes)
		return fail_memory(err, "reading a core's notes");
	if (!memory_read(&core->file, segment->p_offset, notes, size))
		return fail(err, EIO, "cannot read its notes");

	struct cursor c = cursor_over(bytes_of(notes, size), false);
	for (struct elf_note note; elf_next_note(&c, 4, &note);)
		for (size_t i = 0; i < COUNT_OF(readers); i++)
			if (note.type == readers[i].type && elf_note_is_from(&note, "CORE") &&
			    !readers[i].read(core, note.body))
				return fail_memory(err, "reading a core's notes");
	return 0;
}

/* ---- Segments ---- */

static int add_segment(struct core *core, const Elf64_Phdr *segment, struct symd_error *err)
{
	uint64_t end = add_saturating(segment->p_offset, segment->p_filesz);
	uint64_t held = MIN(end, core->file_size) - MIN(segment->p_offset, core->file_size);
	if (segment->p_filesz)
		core->whole_size = MAX(core->whole_size, end);
	if (segment->p_type == PT_NOTE)
		return read_notes(core, segment, held, err);

	struct block block = {segment->p_vaddr, held, NULL, segment->p_offset};
	struct region region = {segment->p_vaddr,
				add_saturating(segment->p_vaddr, segment->p_memsz),
				.executable = segment->p_flags & PF_X};
	if (segment->p_type != PT_LOAD || region.start == region.end)
		return 0;
	if (!array_push(&core->regions.list, region) ||
	    (held && !array_push(&core->snapshot->blocks, block)))
		return fail_memory(err, "reading a core's segments");
	return 0;
}

static int read_header(struct core *core, struct elf_header *header, struct symd_error *err)
{
	int r = elf_read_header(&core->file, 0, header);
	if (r == -ENOTSUP)
		return fail(err, ENOTSUP, "cannot unwind a big-endian machine");
	if (r == -ENODATA)
		return fail(err, ENOEXEC, "not a core file: it has only %" PRIu64 " bytes",
			    core->file_size);
	if (r < 0 || header->type != ET_CORE)
		return fail(err, ENOEXEC, "not a core file%s",
			    r < 0 ? "" : ", but a program or a library");

	if ((r = space_arch(header->machine, &core->snapshot->arch, err)) < 0)
		return r;
	if (header->word_size != core->snapshot->arch->word_size)
		return fail(err, ENOTSUP, "cannot unwind the %u-bit variant of %s",
			    8U * header->word_size, core->snapshot->arch->name);
	core->layout = header->word_size == 8 ? &layout_64 : &layout_32;
	return 0;
}

static int read_segments(struct core *core, struct symd_error *err)
{
	struct elf_header header;
	int r = read_header(core, &header, err);
	for (uint32_t i = 0; r == 0 && i < header.segment_count; i++) {
		Elf64_Phdr segment;
		if (!elf_read_segment(&core->file, 0, &header, i, &segment))
			return fail(err, ENOEXEC,
				    "the core is cut short inside its program headers");
		r = add_segment(core, &segment, err);
	}
	if (r < 0 || core->snapshot->threads.count)
		return r;
	if (core->whole_size > core->file_size)
		return fail(err, ENOEXEC,
			    "the core is cut short before its threads' registers: it has %" PRIu64
			    " of %" PRIu64 " bytes",
			    core->file_size, core->whole_size);
	return fail(err, ENOEXEC, "the core holds no thread");
}

/* ---- Regions ---- */

/* qemu's cores name no files; but the entry point tells where a given executable was loaded. */
static int place_executable(struct core *core, struct symd_error *err)
{
	AUTO_CLOSE int fd = open_regular(core->executable);
	struct symd_memory file = memory_of_file(&fd);
	struct elf_header header;
	if (fd < 0 || elf_read_header(&file, 0, &header) < 0)
		return fail(err, ENOEXEC, "cannot use %s: %s", core->executable,
			    fd < 0 ? file_problem(fd) : "not an ELF file");

	const char *path = arena_printf(&core->snapshot->arena, "%s", core->executable);
	Elf64_Phdr segment;
	for (uint32_t i = 0;
	     i < header.segment_count && elf_read_segment(&file, 0, &header, i, &segment); i++) {
		uint64_t start = segment.p_vaddr + core->entry_addr - header.entry;
		struct region region = {start, start + segment.p_filesz, segment.p_offset,
					.path = path};
		if (segment.p_type == PT_LOAD && region.start < region.end &&
		    (!path || !array_push(&core->files, region)))
			return fail_memory(err, "reading a core's segments");
	}
	return 0;
}

static bool sort_regions(region_array *regions)
{
	return sort_by_key(regions->items, regions->count, sizeof(*regions->items));
}

/* gdb writes no segment for what it can read from a file again, which is where the code is. */
static bool name_regions(struct core *core)
{
	struct regions *regions = &core->regions;
	size_t omitted = 0;
	if (!sort_regions(&regions->list))
		return false;

	ARRAY_FOREACH(file, &core->files) {
		struct region *region = regions_find(regions, file->start);
		file->executable = !region || region->executable;
		if (region && region->start == file->start)
			*region = *file;
		else
			core->files.items[omitted++] = *file;
	}
	for (size_t i = 0; i < omitted; i++)
		if (!array_push(&regions->list, core->files.items[i]))
			return false;
	if (!sort_regions(&regions->list))
		return false;

	struct region *vdso = core->vdso_addr ? regions_find(regions, core->vdso_addr) : NULL;
	if (vdso)
		vdso->path = VDSO_PATH;
	return true;
}

static int warn_of_gaps(struct core *core, struct symd_error *err)
{
	struct snapshot *snapshot = core->snapshot;
	snapshot->api.truncated = core->whole_size > core->file_size;
	int r = !snapshot->api.truncated
			? 0
			: regions_warn(&core->regions,
				       arena_printf(&snapshot->arena,
						    "the core is truncated: it has %" PRIu64
						    " of %" PRIu64 " bytes",
						    core->file_size, core->whole_size),
				       err);
	if (r < 0 || core->files.count)
		return r;
	return regions_warn(&core->regions, "the core does not say which files were mapped", err);
}

static int read_core(struct core *core, struct symd *symd, struct symd_error *err)
{
	struct snapshot *snapshot = core->snapshot;
	int r = read_segments(core, err);
	if (r < 0 || (r = warn_of_gaps(core, err)) < 0)
		return r;
	if (core->executable && !core->files.count && (r = place_executable(core, err)) < 0)
		return r;
	if (!sort_by_key(snapshot->blocks.items, snapshot->blocks.count, sizeof(struct block)) ||
	    !name_regions(core))
		return fail_memory(err, "reading a core's segments");

	core->regions.entry_addr = core->entry_addr;
	/* coredump_filter keeps the headers of all files or of none. */
	core->regions.has_elf_headers =
		!snapshot->api.truncated &&
		memory_read(&core->regions.memory, core->headers_addr, &(uint8_t){0}, 1);
	return snapshot_finish(snapshot, symd, &core->regions, err);
}

int symd_snapshot_of_core(struct symd *symd, int fd, const struct symd_core_options *options,
			  struct symd_snapshot **ret, struct symd_error *err)
{
	struct symd_core_options complete;
	struct file_identity identity;
	int r = options_copy(&complete, sizeof(complete), options, err);
	if (r < 0)
		return r;
	if ((r = file_identify(fd, &identity)) < 0)
		return fail(err, -r, "cannot read the core: %s", file_problem(r));

	OWNED(snapshot) snapshot = snapshot_new();
	if (!snapshot)
		return fail_memory(err, "reading a core");
	if ((snapshot->core_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
		return fail_errno(err, "cannot keep the core open");

	SCOPED(core) core = {
		.snapshot = snapshot,
		.file = memory_of_file(&snapshot->core_fd),
		.file_size = identity.size,
		.executable = complete.executable,
		.regions = {.memory = snapshot_memory(snapshot),
			    .arena = &snapshot->arena,
			    .executable = complete.executable},
	};
	if ((r = read_core(&core, symd, err)) == 0)
		*ret = &MOVE(snapshot)->api;
	return r;
}
