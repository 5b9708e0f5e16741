#include "convert/dwarf/reader/data.h"

#include <sys/mman.h>

#include "convert/builders/parallel.h"
#include "convert/dwarf/reader/address_offsets.h"
#include "convert/elf/section.h"
#include "convert/elf/substance.h"

/* Below these sizes a copy is cheaper than a mapping, and a thread or a huge page than its cost. */
#define MIN_MAPPED_SIZE MIB
#define MIN_LARGE_SIZE (2 * MIB)

static const char *const section_names[DEBUG_SECTION_COUNT] = {
	[DEBUG_INFO] = ".debug_info",
	[DEBUG_STR] = ".debug_str",
	[DEBUG_LINE] = ".debug_line",
	[DEBUG_RANGES] = ".debug_ranges",
	[DEBUG_RNGLISTS] = ".debug_rnglists",
	[DEBUG_ABBREV] = ".debug_abbrev",
	[DEBUG_STR_OFFSETS] = ".debug_str_offsets",
	[DEBUG_ADDR] = ".debug_addr",
	[DEBUG_LINE_STR] = ".debug_line_str",
	[DEBUG_ARANGES] = ".debug_aranges",
	[DEBUG_CU_INDEX] = ".debug_cu_index",
};

#define WRAPPER_NAMES "\0.debug_info\0.debug_abbrev"

/* The start of the made-up file. */
struct elf_wrapper {
	Elf64_Ehdr header;
	Elf64_Shdr sections[4];
	char names[sizeof(WRAPPER_NAMES)];
};

struct section_loader {
	struct debug_data *data;
	struct packed_section packed[DEBUG_SECTION_COUNT];
	bool needs_unpacking[DEBUG_SECTION_COUNT];
	struct symd_error errors[DEBUG_SECTION_COUNT];
	struct task_queue queue;
};

static void translate(void *items, size_t size, Elf_Type type, bool big_endian)
{
	Elf_Data data = {.d_buf = items, .d_type = type, .d_version = EV_CURRENT, .d_size = size};
	elf64_xlatetof(&data, &data, big_endian ? ELFDATA2MSB : ELFDATA2LSB);
}

static Elf64_Shdr describe(const struct debug_data *data, uint32_t name, enum debug_section section)
{
	return (Elf64_Shdr){.sh_name = name,
			    .sh_type = SHT_PROGBITS,
			    .sh_offset = data->sections[section].data - data->memory.data,
			    .sh_size = data->sections[section].size};
}

static void write_wrapper(struct debug_data *data)
{
	struct elf_wrapper *wrapper = (void *)data->memory.data;
	*wrapper = (struct elf_wrapper){
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
				       data->big_endian ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT},
			   .e_type = ET_DYN,
			   .e_version = EV_CURRENT,
			   .e_shoff = offsetof(struct elf_wrapper, sections),
			   .e_ehsize = sizeof(Elf64_Ehdr),
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = COUNT_OF(wrapper->sections),
			   .e_shstrndx = 1},
		.sections[1] = {.sh_type = SHT_STRTAB,
				.sh_offset = offsetof(struct elf_wrapper, names),
				.sh_size = sizeof(WRAPPER_NAMES)},
		.sections[2] = describe(data, 1, DEBUG_INFO),
		.sections[3] = describe(data, 1 + sizeof(".debug_info"), DEBUG_ABBREV),
		.names = WRAPPER_NAMES,
	};
	translate(&wrapper->header, sizeof(wrapper->header), ELF_T_EHDR, data->big_endian);
	translate(wrapper->sections, sizeof(wrapper->sections), ELF_T_SHDR, data->big_endian);
}

/* Gives pages of their own to the sections that are `placed`, whose sizes are set. Each has a page
 * to spare, so that it can be mapped from any offset of a file. */
static int place_sections(struct debug_data *data, const bool placed[DEBUG_SECTION_COUNT],
			  struct symd_error *err)
{
	size_t page_size = (size_t)getpagesize();
	size_t offsets[DEBUG_SECTION_COUNT];
	size_t size = page_size;
	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++) {
		offsets[i] = size;
		size_t room = data->sections[i].size;
		if (i == DEBUG_ABBREV)
			room = address_offsets_room(room);
		size += placed[i] ? align_up(room, page_size) + page_size : 0;
	}

	uint8_t *memory =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return fail(err, ENOMEM, "out of memory for %zu MiB of DWARF", size / MIB);
	if (size >= MIN_LARGE_SIZE)
		madvise(memory, size, MADV_HUGEPAGE);

	data->memory = bytes_of(memory, size);
	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++)
		if (placed[i])
			data->sections[i].data = memory + offsets[i];
	return 0;
}

/* An object has a section of the same name for each type unit, which is in a group or, in gcc's
 * split files, comes first. */
static const struct image_section *find_section(const struct image *image, const char *base,
						const char *suffix)
{
	char name[32];
	stpcpy(stpcpy(name, base), suffix);
	const struct image_section *found = image_find_section(image, name);
	for (const struct image_section *next = found; next && next <= array_last(&image->sections);
	     next++)
		if (!(next->header.sh_flags & SHF_GROUP) && strcmp(next->name, found->name) == 0)
			found = next;
	return found;
}

static void inspect_sections(struct section_loader *loader, const struct image *image,
			     const char *suffix)
{
	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++) {
		struct packed_section *packed = &loader->packed[i];
		const struct image_section *section =
			find_section(image, section_names[i], i == DEBUG_CU_INDEX ? "" : suffix);
		if (section && section_inspect(image, section, packed, &loader->errors[i]) < 0)
			*packed = (struct packed_section){0};

		loader->data->sections[i] = bytes_of(packed->payload.data, packed->size);
		loader->needs_unpacking[i] = i == DEBUG_INFO || i == DEBUG_ABBREV ||
					     (packed->section && !section_is_plain(packed));
	}
}

static int map_entries(struct section_loader *loader, const struct image *image,
		       struct symd_error *err)
{
	const struct packed_section *packed = &loader->packed[DEBUG_INFO];
	if (packed->size < MIN_MAPPED_SIZE || !section_is_plain(packed) || image->fd < 0)
		return 0;

	struct bytes *info = &loader->data->sections[DEBUG_INFO];
	size_t offset = packed->payload.data - image->file.data;
	size_t skip = offset % (size_t)getpagesize();
	if (mmap((void *)info->data, skip + info->size, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_FIXED, image->fd, (off_t)(offset - skip)) == MAP_FAILED)
		return fail_errno(err, "cannot map %s", packed->section->name);
	info->data += skip;
	loader->data->info_is_mapped = true;
	loader->needs_unpacking[DEBUG_INFO] = false;
	return 0;
}

static void unpack_sections(void *context, UNUSED unsigned thread)
{
	struct section_loader *loader = context;
	for (size_t i; task_queue_take(&loader->queue, &i);) {
		struct bytes *section = &loader->data->sections[i];
		if (loader->needs_unpacking[i] && section->size &&
		    section_unpack(&loader->packed[i], (uint8_t *)section->data,
				   &loader->errors[i]) < 0)
			section->size = 0;
	}
}

static void start_stream(struct section_loader *loader)
{
	const struct packed_section *packed = &loader->packed[DEBUG_INFO];
	struct debug_data *data = loader->data;
	if (packed->size < MIN_LARGE_SIZE || packed->compression != COMPRESSION_ZLIB ||
	    packed->section->relocations)
		return;
	data->stream = section_stream_start(packed, (uint8_t *)data->sections[DEBUG_INFO].data);
	loader->needs_unpacking[DEBUG_INFO] = !data->stream;
}

/* False when memory ran out. Pages that were changed cannot be dropped and read again. */
static bool split_address_offsets(struct debug_data *data)
{
	int r = address_offsets_split(&data->sections[DEBUG_ABBREV], data->sections[DEBUG_INFO],
				      data->big_endian, data->stream);
	data->info_is_mapped &= r == 0;
	return r >= 0;
}

static int load_sections(const struct image *image, const char *suffix, unsigned thread_count,
			 bool may_stream, struct debug_data *data, struct symd_error *err)
{
	struct section_loader loader = {.data = data, .queue.count = DEBUG_SECTION_COUNT};
	data->big_endian = image->big_endian;
	inspect_sections(&loader, image, suffix);
	int r = place_sections(data, loader.needs_unpacking, err);
	if (r >= 0)
		r = map_entries(&loader, image, err);
	if (r < 0)
		return r;

	if (may_stream)
		start_stream(&loader);
	thread_count -= data->stream != NULL;
	run_in_parallel(data->memory.size < MIN_LARGE_SIZE ? 1
							   : MIN(thread_count, DEBUG_SECTION_COUNT),
			unpack_sections, &loader);
	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++) {
		const struct symd_error *error = &loader.errors[i];
		if (error->code && (i == DEBUG_INFO || i == DEBUG_ABBREV || error->code == ENOMEM))
			return fail(err, error->code, "%s", error->message);
		/* Each unit's first entry can stand in for .debug_aranges. */
		if (error->code && i != DEBUG_ARANGES && !data->problem.code)
			data->problem = *error;
	}
	/* A package's index has offsets into the abbreviations, so its units are split singly. */
	if (!data->sections[DEBUG_CU_INDEX].size && !split_address_offsets(data))
		return fail_memory(err, "reading the abbreviations");
	write_wrapper(data);
	return 0;
}

int debug_data_open(const struct image *image, const char *suffix, unsigned thread_count,
		    struct debug_data *data, struct symd_error *err)
{
	return load_sections(image, suffix, thread_count, false, data, err);
}

int debug_data_start(const struct image *image, unsigned thread_count, struct debug_data *data,
		     struct symd_error *err)
{
	return load_sections(image, "", thread_count, thread_count > 1, data, err);
}

int debug_data_from_slices(const struct bytes slices[DEBUG_SECTION_COUNT], bool big_endian,
			   struct debug_data *data, struct symd_error *err)
{
	static const bool placed[DEBUG_SECTION_COUNT] = {
		[DEBUG_INFO] = true, [DEBUG_ABBREV] = true};
	memcpy(data->sections, slices, sizeof(data->sections));
	data->big_endian = big_endian;
	int r = place_sections(data, placed, err);
	if (r < 0)
		return r;

	for (unsigned i = 0; i < DEBUG_SECTION_COUNT; i++)
		if (placed[i] && slices[i].size)
			memcpy((void *)data->sections[i].data, slices[i].data, slices[i].size);
	if (!split_address_offsets(data))
		return fail_memory(err, "reading the abbreviations");
	write_wrapper(data);
	return 0;
}

uint64_t debug_data_substance(const struct debug_data *data)
{
	uint64_t substance = 0;
	for (unsigned i = DEBUG_INFO + 1; i < DEBUG_SECTION_COUNT; i++)
		substance += i == DEBUG_STR || i == DEBUG_LINE_STR
				     ? text_substance(data->sections[i])
				     : bytes_substance(data->sections[i]);
	return substance;
}

void debug_data_clear(struct debug_data *data)
{
	section_stream_finish(data->stream, NULL);
	if (data->memory.data)
		munmap((void *)data->memory.data, data->memory.size);
	*data = (struct debug_data){0};
}
