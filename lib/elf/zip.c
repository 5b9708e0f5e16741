/* The records are those of PKWARE's APPNOTE.TXT, section 4.3.
 * libzip takes 100 times as long to list 5,000 members, and does not say where one starts. */
#include "elf/zip.h"

#include "base/sort.h"

enum {
	LOCAL_HEADER = 0x04034b50,
	DIRECTORY_ENTRY = 0x02014b50,
	DIRECTORY_END = 0x06054b50,
	DIRECTORY_END_64 = 0x06064b50,
	LOCATOR_64 = 0x07064b50,
};

enum {
	LOCAL_HEADER_SIZE = 30,
	END_SIZE = 22,
	END_64_SIZE = 56,
	LOCATOR_SIZE = 20
};

#define EXTRA_64 1
#define ENCRYPTED 1

void zip_clear(struct zip *zip)
{
	free(zip->members.items);
	arena_clear(&zip->names);
}

struct directory {
	uint64_t size;
	uint64_t offset;
};

static struct directory read_end_64(struct symd_memory file, uint64_t offset)
{
	uint8_t end[END_64_SIZE];
	if (!memory_read(&file, offset, end, sizeof(end)) || load_u32(end) != DIRECTORY_END_64)
		return (struct directory){0};
	return (struct directory){.size = load_u64(end + 40), .offset = load_u64(end + 48)};
}

/* A comment of up to 64 KiB may follow the last record. */
static int find_directory(struct symd_memory file, uint64_t file_size, struct directory *ret)
{
	size_t size = MIN(file_size, LOCATOR_SIZE + END_SIZE + UINT16_MAX);
	AUTO_FREE uint8_t *tail = malloc(size + 1);
	if (!tail)
		return -ENOMEM;
	if (size < END_SIZE || !memory_read(&file, file_size - size, tail, size))
		return -ENOEXEC;

	for (size_t at = size - END_SIZE + 1; at-- > 0;) {
		const uint8_t *end = tail + at;
		if (load_u32(end) != DIRECTORY_END ||
		    load_u32(end + 18) >> 16 != size - END_SIZE - at)
			continue;
		if (at >= LOCATOR_SIZE && load_u32(end - LOCATOR_SIZE) == LOCATOR_64)
			*ret = read_end_64(file, load_u64(end - LOCATOR_SIZE + 8));
		else
			*ret = (struct directory){load_u32(end + 12), load_u32(end + 16)};
		return ret->size <= MIN(file_size, ZIP_MAX_DIRECTORY_SIZE) ? 0 : -ENOEXEC;
	}
	return -ENOEXEC;
}

/* A number that 32 bits cannot hold is in an extra field. Those come in this order. */
static void widen(struct cursor extras, uint64_t *const numbers[3])
{
	while (cursor_left(&extras)) {
		uint16_t kind = cursor_u16(&extras);
		struct cursor field = cursor_slice(&extras, cursor_u16(&extras));
		for (size_t i = 0; kind == EXTRA_64 && i < 3; i++)
			if (*numbers[i] == UINT32_MAX)
				*numbers[i] = cursor_u64(&field);
	}
}

static int read_entry(struct cursor *c, struct zip *zip)
{
	uint32_t signature = cursor_u32(c);
	cursor_skip(c, 4);
	uint16_t flags = cursor_u16(c), method = cursor_u16(c);
	cursor_skip(c, 8);
	uint64_t packed_size = cursor_u32(c), size = cursor_u32(c);
	uint16_t name_size = cursor_u16(c), extra_size = cursor_u16(c);
	uint16_t comment_size = cursor_u16(c);
	cursor_skip(c, 8);
	uint64_t offset = cursor_u32(c);
	struct bytes name = cursor_bytes(c, name_size);
	widen(cursor_slice(c, extra_size), (uint64_t *const[]){&size, &packed_size, &offset});
	cursor_skip(c, comment_size);
	if (c->overrun || signature != DIRECTORY_ENTRY)
		return -ENOEXEC;

	struct zip_member member = {
		.header_offset = offset,
		.size = packed_size,
		.name = arena_string(&zip->names, name.data, name.size),
		.is_stored = method == 0 && !(flags & ENCRYPTED),
	};
	return member.name && array_push(&zip->members, member) ? 0 : -ENOMEM;
}

int zip_read(struct symd_memory file, uint64_t size, struct zip *ret)
{
	struct directory directory;
	int r = find_directory(file, size, &directory);
	if (r < 0)
		return r;
	AUTO_FREE uint8_t *entries = malloc(directory.size + 1);
	if (!entries)
		return -ENOMEM;
	if (!memory_read(&file, directory.offset, entries, directory.size))
		return -ENOEXEC;

	for (struct cursor c = cursor_over(bytes_of(entries, directory.size), false);
	     cursor_left(&c);)
		if ((r = read_entry(&c, ret)) < 0)
			return r;
	return sort_by_key(ret->members.items, ret->members.count, sizeof(struct zip_member))
		       ? 0
		       : -ENOMEM;
}

/* The padding that aligns a member is in its local header alone. */
uint64_t zip_contents_offset(struct symd_memory file, const struct zip_member *member)
{
	uint8_t header[LOCAL_HEADER_SIZE];
	if (!member->is_stored ||
	    !memory_read(&file, member->header_offset, header, sizeof(header)) ||
	    load_u32(header) != LOCAL_HEADER)
		return 0;
	uint32_t sizes = load_u32(header + 26); /* of the name and the extra fields */
	return member->header_offset + sizeof(header) + (sizes & 0xffff) + (sizes >> 16);
}
