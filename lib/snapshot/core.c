#include "snapshot/core.h"

#include <inttypes.h>
#include <signal.h>

#include "base/sort.h"
#include "elf/notes.h"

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
	struct elf_file elf;
	uint64_t file_size;
	uint64_t whole_size;   /* as the headers have it */
	uint64_t notes_size;   /* read so far */
	uint64_t headers_addr; /* the program's */
	uint64_t vdso_addr;
	region_array *files; /* from NT_FILE */
};

/* ---- Notes ---- */

static uint64_t number_at(struct bytes body, size_t offset, size_t size)
{
	struct cursor c = cursor_from(body, offset, false);
	return cursor_uint(&c, size);
}

/* Each of these returns false when memory ran out, and passes over a malformed note. */

static bool read_status(struct core *core, struct bytes body)
{
	struct snapshot *snapshot = core->snapshot;
	struct cursor c = cursor_from(body, core->layout->status_registers, false);
	struct snapshot_thread thread = {
		.tid = (uint32_t)number_at(body, core->layout->status_tid, 4)};
	if (!arch_import_registers(snapshot->arch, LAYOUT_THREAD, UINT64_MAX,
				   bytes_of(c.at, cursor_left(&c)), &thread.registers))
		return true;

	/* A core that gdb takes of a healthy process shows the signal that stopped it. */
	uint32_t signal = (uint32_t)number_at(body, STATUS_SIGNAL_OFFSET, 2);
	if (snapshot->threads.count == 0 && signal && signal != SIGSTOP) {
		snapshot->signal = signal;
		thread.crashed = true;
	}
	return array_push(&snapshot->threads, thread);
}

static bool read_process_info(struct core *core, struct bytes body)
{
	struct snapshot *snapshot = core->snapshot;
	struct cursor c = cursor_from(body, core->layout->info_arguments, false);
	const char *arguments = (const char *)c.at;
	size_t length = strnlen(arguments, MIN(cursor_left(&c), PSARGS_SIZE));
	while (length && arguments[length - 1] == ' ')
		length--;
	snapshot->pid = (uint32_t)number_at(body, core->layout->info_pid, 4);
	snapshot->command = arena_string(&core->snapshot->arena, arguments, length);
	return snapshot->command != NULL;
}

/* gdb writes one for each thread, after its status. */
static bool read_siginfo(struct core *core, struct bytes body)
{
	struct snapshot *snapshot = core->snapshot;
	uint64_t signal = number_at(body, 0, 4);
	if (snapshot->has_signal_code || signal != snapshot->signal || !signal)
		return true;

	snapshot->has_signal_code = true;
	snapshot->signal_code = (int32_t)number_at(body, 8, 4);
	snapshot->has_fault_addr = signal_has_fault_addr(snapshot->signal, snapshot->signal_code);
	if (snapshot->has_fault_addr)
		snapshot->fault_addr =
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
			core->snapshot->entry_addr = value;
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
		if (!region.path || !array_push(core->files, region))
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
	if (!memory_read(&core->elf.memory, segment->p_offset, notes, size))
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

	struct memory_block block = {
		.start = segment->p_vaddr, .size = held, .file_offset = segment->p_offset};
	struct region region = {.start = segment->p_vaddr,
				.end = add_saturating(segment->p_vaddr, segment->p_memsz),
				.executable = segment->p_flags & PF_X};
	if (segment->p_type != PT_LOAD || region.start == region.end)
		return 0;
	if (!array_push(&core->snapshot->regions, region) ||
	    (held && !array_push(&core->snapshot->blocks, block)))
		return fail_memory(err, "reading a core's segments");
	return 0;
}

static int read_header(struct core *core, struct symd_error *err)
{
	struct snapshot *snapshot = core->snapshot;
	const struct elf_file *elf = &core->elf;
	if (elf_read_header(memory_of_file(&snapshot->dump_fd), 0, &core->elf) < 0)
		return fail(err, ENOEXEC, "not a core file");
	if (elf->big_endian)
		return fail(err, ENOTSUP, "cannot unwind a big-endian machine");
	if (elf->header.e_type != ET_CORE)
		return fail(err, ENOEXEC, "not a core file, but a program or a library");

	int r = snapshot_set_machine(snapshot, elf->header.e_machine, err);
	if (r < 0)
		return r;
	if (elf->word_size != snapshot->arch->word_size)
		return fail(err, ENOTSUP, "cannot unwind the %u-bit variant of %s",
			    8U * elf->word_size, snapshot->arch->name);
	core->layout = elf->word_size == 8 ? &layout_64 : &layout_32;
	return 0;
}

static int read_segments(struct core *core, struct symd_error *err)
{
	int r = read_header(core, err);
	for (uint32_t i = 0; r == 0 && i < core->elf.segment_count; i++) {
		Elf64_Phdr segment;
		if (!elf_read_segment(&core->elf, i, &segment))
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

static bool sort_regions(region_array *regions)
{
	return sort_by_key(regions->items, regions->count, sizeof(*regions->items));
}

/* Gives the regions the paths of `files`, which it spoils. gdb writes no segment for what it can
 * read from a file again, which is where the code is; such files become regions of their own. */
static bool name_regions(struct snapshot *snapshot, region_array *files)
{
	size_t omitted = 0;
	if (!sort_regions(&snapshot->regions))
		return false;

	ARRAY_FOREACH(file, files) {
		struct region *region = snapshot_find_region(snapshot, file->start);
		file->executable = !region || region->executable;
		if (region && region->start == file->start)
			*region = *file;
		else
			files->items[omitted++] = *file;
	}
	for (size_t i = 0; i < omitted; i++)
		if (!array_push(&snapshot->regions, files->items[i]))
			return false;
	return sort_regions(&snapshot->regions);
}

int core_read(struct snapshot *snapshot, uint64_t file_size, struct symd_error *err)
{
	AUTO_FREE region_array files = {0};
	struct core core = {.snapshot = snapshot, .file_size = file_size, .files = &files};
	int r = read_segments(&core, err);
	if (r < 0)
		return r;
	if (!sort_by_key(snapshot->blocks.items, snapshot->blocks.count,
			 sizeof(struct memory_block)) ||
	    !name_regions(snapshot, &files))
		return fail_memory(err, "reading a core's segments");
	struct region *vdso =
		core.vdso_addr ? snapshot_find_region(snapshot, core.vdso_addr) : NULL;
	if (vdso)
		vdso->path = VDSO_PATH;

	struct symd_memory memory = snapshot_memory(snapshot);
	snapshot->truncated = core.whole_size > file_size;
	snapshot->lacks_paths = files.count == 0;
	/* coredump_filter keeps the headers of all files or of none. */
	snapshot->has_elf_headers =
		!snapshot->truncated && memory_read(&memory, core.headers_addr, &(uint8_t){0}, 1);

	if (snapshot->truncated)
		r = snapshot_warn(snapshot, err,
				  "the core is truncated: it has %" PRIu64 " of %" PRIu64 " bytes",
				  file_size, core.whole_size);
	if (r == 0 && snapshot->lacks_paths)
		r = snapshot_warn(snapshot, err, "the core does not say which files were mapped");
	return r < 0 ? r : snapshot_list_modules(snapshot, memory, err);
}

int core_place_program(struct snapshot *snapshot, int fd, const char *path, struct symd_error *err)
{
	struct elf_file program;
	if (elf_read_header(memory_of_file(&fd), 0, &program) < 0)
		return fail(err, ENOEXEC, "cannot use %s: not an ELF file", path);

	AUTO_FREE region_array files = {0};
	uint64_t load_bias = snapshot->entry_addr - program.header.e_entry;
	struct region region = {.path = arena_string(&snapshot->arena, path, strlen(path))};
	Elf64_Phdr segment;
	for (uint32_t i = 0; i < program.segment_count && elf_read_segment(&program, i, &segment);
	     i++) {
		region.start = segment.p_vaddr + load_bias;
		region.end = region.start + segment.p_filesz;
		region.file_offset = segment.p_offset;
		if (segment.p_type == PT_LOAD && region.start < region.end &&
		    !array_push(&files, region))
			return fail_memory(err, "reading a core's segments");
	}
	if (!region.path || !name_regions(snapshot, &files))
		return fail_memory(err, "reading a core's segments");
	return snapshot_list_modules(snapshot, snapshot_memory(snapshot), err);
}
