#include "libsymd/modules/debug_link.h"

#include <elf.h>
#include <errno.h>

#include "base/cursor.h"

#define SECTION_NAME ".gnu_debuglink"
/* objcopy adds the section last, or just before the symbol and string tables. */
#define LAST_SECTIONS 16

struct section_table {
	int fd;
	bool big_endian;
	uint8_t word_size;
	uint64_t offset;
	uint16_t entry_size;
};

struct section {
	uint32_t name;
	uint64_t offset;
};

static struct cursor read_at(const struct section_table *table, uint64_t offset, void *to,
			     size_t size)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(table->fd, to, size, (off_t)offset));
	return cursor_over(bytes_of(to, (size_t)MAX(got, 0)), table->big_endian);
}

static struct section read_section(const struct section_table *table, size_t index)
{
	Elf64_Shdr room;
	struct cursor c =
		read_at(table, table->offset + index * table->entry_size, &room, sizeof(room));
	uint32_t name = cursor_u32(&c);
	cursor_skip(&c, 4 + 2 * table->word_size); /* sh_type, sh_flags, sh_addr */
	return (struct section){name, cursor_uint(&c, table->word_size)};
}

bool read_debug_link(int fd, char name[NAME_MAX + 1])
{
	struct section_table table = {.fd = fd};
	Elf64_Ehdr header = {0};
	struct cursor c = read_at(&table, 0, &header, sizeof(header));
	c.big_endian = table.big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
	table.word_size = header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	cursor_skip(&c, offsetof(Elf64_Ehdr, e_entry) + 2 * table.word_size);
	table.offset = cursor_uint(&c, table.word_size);
	cursor_skip(&c, 10); /* e_flags to e_phnum */
	table.entry_size = cursor_u16(&c);
	size_t count = cursor_u16(&c);
	uint64_t names = read_section(&table, cursor_u16(&c)).offset;
	if (c.overrun || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return false;

	for (size_t i = count - MIN(count, LAST_SECTIONS); i < count; i++) {
		struct section section = read_section(&table, i);
		c = read_at(&table, names + section.name, name, sizeof(SECTION_NAME));
		if (strcmp(cursor_string(&c), SECTION_NAME) != 0)
			continue;
		c = read_at(&table, section.offset, name, NAME_MAX + 1);
		return *cursor_string(&c) != '\0';
	}
	return false;
}
