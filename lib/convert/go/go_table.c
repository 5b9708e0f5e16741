/* The table has a section of its own in only some kinds of binary, and it no longer says where the
 * code starts. So we find the runtime's `moduledata`, which points to everything, among the data.
 */
#include "convert/go/go_table.h"

#include "convert/elf/section.h"

#define MAGIC_GO_1_18 0xfffffff0
#define MAGIC_GO_1_20 0xfffffff1

/* The words of moduledata. A slice takes three: its address, length and capacity. */
enum {
	WORD_HEADER = 0,
	WORD_NAMES = 1,
	WORD_UNIT_FILES = 4,
	WORD_PATHS = 7,
	WORD_PROGRAMS = 10,
	WORD_FUNCTIONS = 13,
	WORD_DIRECTORY = 16,
	WORD_MAX_PC = 21,
	WORD_TEXT = 22,
	/* `gofunc` is this word in Go 1.18. Later releases put more before it. */
	WORD_FIRST_EXTRAS = 38,
	WORD_COUNT = 48,
};

enum {
	MAX_HEADER_SIZE = 256,
	CALLS_TO_TRY = 64,
};

bool go_table_expected(const struct image *binary)
{
	if (!binary || binary->header.e_type == ET_REL)
		return false;
	/* Without section headers, only a search can tell. */
	struct go_table table;
	return binary->header.e_shoff ? image_find_section(binary, ".go.buildinfo") != NULL
				      : go_table_open(binary, &table, NULL) == 0;
}

static uint64_t word_at(const struct image *binary, const uint8_t *words, size_t index)
{
	size_t size = binary->address_size;
	struct cursor c = cursor_over(bytes_of(words + index * size, size), binary->big_endian);
	return cursor_uint(&c, size);
}

static struct bytes slice_at(const struct image *binary, const uint8_t *module, size_t index,
			     size_t item_size)
{
	struct bytes loaded = image_loaded_at(binary, word_at(binary, module, index));
	uint64_t count = word_at(binary, module, index + 1);
	return bytes_of(loaded.data, count <= loaded.size / item_size ? count * item_size : 0);
}

/* Whether these words are moduledata: they point to a header, and to the names just after it. */
static bool read_module(const struct image *binary, const uint8_t *module, struct go_table *ret)
{
	uint64_t header_addr = word_at(binary, module, WORD_HEADER);
	uint64_t header_size = word_at(binary, module, WORD_NAMES) - header_addr;
	if (header_size == 0 || header_size > MAX_HEADER_SIZE)
		return false;

	struct cursor c = cursor_over(image_loaded_at(binary, header_addr), binary->big_endian);
	uint32_t magic = cursor_u32(&c);
	cursor_skip(&c, 2);
	uint8_t instruction_size = cursor_u8(&c);
	uint8_t pointer_size = cursor_u8(&c);
	uint64_t function_count = cursor_uint(&c, pointer_size);
	if ((magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) || instruction_size == 0 ||
	    pointer_size != binary->address_size ||
	    function_count + 1 != word_at(binary, module, WORD_DIRECTORY + 1))
		return false;

	*ret = (struct go_table){
		.big_endian = binary->big_endian,
		.has_start_lines = magic == MAGIC_GO_1_20,
		.instruction_size = instruction_size,
		.text_addr = word_at(binary, module, WORD_TEXT),
		.function_count = function_count,
		.names = slice_at(binary, module, WORD_NAMES, 1),
		.unit_files = slice_at(binary, module, WORD_UNIT_FILES, 4),
		.paths = slice_at(binary, module, WORD_PATHS, 1),
		.programs = slice_at(binary, module, WORD_PROGRAMS, 1),
		.functions = slice_at(binary, module, WORD_FUNCTIONS, 1),
	};
	return true;
}

/* Whether the first inlined calls all have a name, and a site within their function. */
static bool calls_are_sound(const struct go_table *table)
{
	size_t tried = 0;
	bool any_site = false;
	for (size_t i = 0; i < table->function_count && tried < CALLS_TO_TRY; i++) {
		struct go_function function;
		struct go_call call;
		if (!go_function_read(table, i, &function) || function.calls == UINT32_MAX)
			continue;
		if (!go_function_call(&function, 0, &call))
			return false;
		any_site |= call.site_offset != 0;
		tried++;
	}
	return any_site || tried == 0;
}

/* moduledata changes without a new magic number, so each word that could be `gofunc` is tested. */
static void find_extras(const struct image *binary, const uint8_t *module, struct go_table *table)
{
	for (size_t word = WORD_FIRST_EXTRAS; word < WORD_COUNT; word++) {
		table->extras = image_loaded_at(binary, word_at(binary, module, word));
		if (calls_are_sound(table))
			return;
	}
	table->extras = (struct bytes){0};
}

/* An external linker may put stubs between the pieces of a very large program's code, and the
 * offsets of the functions after them then no longer count from its start. */
static int check_extent(const struct image *binary, const uint8_t *module,
			const struct go_table *table, struct symd_error *err)
{
	struct cursor c = cursor_over(table->functions, table->big_endian);
	if (table->function_count >= cursor_left(&c) / 8)
		return fail(err, EBADMSG, "Go's function table is cut short");
	cursor_skip(&c, table->function_count * 8);
	if (table->text_addr + cursor_u32(&c) != word_at(binary, module, WORD_MAX_PC))
		return fail(err, ENOTSUP,
			    "Go's function table does not describe one piece of code");
	return 0;
}

/* lld leaves the pointers of a position-independent binary as zeros, for the loader to fill. */
static void apply_relative_relocations(const struct image *binary, uint64_t elf_addr, uint8_t *data,
				       size_t size)
{
	size_t width = binary->address_size;
	ARRAY_FOREACH(section, &binary->sections) {
		if (section->header.sh_type != SHT_RELA || !(section->header.sh_flags & SHF_ALLOC))
			continue;
		struct cursor c = cursor_over(section->stored, binary->big_endian);
		for (struct relocation entry; relocation_next(binary, section, &c, &entry);) {
			uint64_t value = binary->big_endian
						 ? bswap_64(entry.addend << (64 - 8 * width))
						 : entry.addend;
			uint64_t offset = entry.offset - elf_addr;
			if (entry.symbol == 0 && bytes_hold(bytes_of(data, size), offset, width))
				memcpy(data + offset, &value, width);
		}
	}
}

/* Returns 1 if it found the table. */
static int search_segment(const struct image *binary, uint64_t elf_addr, struct go_table *ret,
			  struct symd_error *err)
{
	size_t width = binary->address_size;
	struct bytes stored = image_loaded_at(binary, elf_addr);
	if (stored.size < WORD_COUNT * width)
		return 0;
	AUTO_FREE uint8_t *data = malloc(stored.size);
	if (!data)
		return fail_memory(err, "looking for Go's function table");
	memcpy(data, stored.data, stored.size);
	apply_relative_relocations(binary, elf_addr, data, stored.size);

	for (size_t at = -elf_addr % width; at + WORD_COUNT * width <= stored.size; at += width) {
		if (!read_module(binary, data + at, ret))
			continue;
		int r = check_extent(binary, data + at, ret, err);
		if (r < 0)
			return r;
		find_extras(binary, data + at, ret);
		return 1;
	}
	return 0;
}

int go_table_open(const struct image *binary, struct go_table *ret, struct symd_error *err)
{
	ARRAY_FOREACH(segment, &binary->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		int r = search_segment(binary, segment->p_vaddr, ret, err);
		if (r != 0)
			return MIN(r, 0);
	}
	return fail(err, ENOENT, "found no function table of Go 1.18 or later");
}
