/* The container: a directory of streams, whose records point to further bytes of the file. */
#include <inttypes.h>

#include "snapshot/minidump.h"

#define HEADER_SIZE 16
#define DIRECTORY_ENTRY_SIZE 12
#define MAX_STREAMS ((size_t)1 << 17)
#define MAX_STREAM_SIZE (64 * MIB)
#define MAX_STRING_SIZE (8 * KIB)

void minidump_check_memory(struct minidump *dump, bool allocated)
{
	if (!allocated && !dump->failure)
		dump->failure = fail_memory(dump->err, "reading a minidump");
}

bool minidump_check_count(struct minidump *dump, uint64_t count, size_t limit, const char *what)
{
	if (count > limit && !dump->failure)
		dump->failure =
			fail(dump->err, E2BIG, "it has %" PRIu64 " %s, past the limit of %zu",
			     count, what, limit);
	return !dump->failure;
}

uint64_t minidump_held(struct minidump *dump, uint64_t offset, uint64_t size)
{
	if (size)
		dump->whole_size = MAX(dump->whole_size, add_saturating(offset, size));
	return MIN(size, dump->file_size - MIN(offset, dump->file_size));
}

static struct cursor read_at(struct minidump *dump, uint64_t offset, uint64_t size)
{
	const struct cursor nothing = cursor_over((struct bytes){0}, false);
	size = minidump_held(dump, offset, size);
	if (!size || !minidump_check_count(dump, size, MAX_STREAM_SIZE, "bytes in one stream"))
		return nothing;
	if (size > dump->allowance) {
		dump->failure =
			fail(dump->err, ENOEXEC, "the minidump is damaged: its records overlap");
		return nothing;
	}
	dump->allowance -= size;

	struct symd_memory file = snapshot_dump(dump->snapshot);
	uint8_t *data = arena_alloc(&dump->arena, size);
	minidump_check_memory(dump, data);
	if (data && !memory_read(&file, offset, data, size))
		dump->failure = fail(dump->err, EIO, "cannot read the minidump");
	return dump->failure ? nothing : cursor_over(bytes_of(data, size), false);
}

struct cursor minidump_bytes(struct minidump *dump, struct minidump_location location)
{
	return read_at(dump, location.offset, location.size);
}

int minidump_open(struct minidump *dump)
{
	/* Breakpad gives the crashed thread and the exception the same registers. */
	dump->allowance = 3 * dump->file_size;
	struct cursor header = read_at(dump, 0, HEADER_SIZE);
	cursor_skip(&header, 8);
	uint64_t count = cursor_u32(&header);
	uint64_t offset = cursor_u32(&header);
	if (!minidump_check_count(dump, count, MAX_STREAMS, "streams"))
		return dump->failure;

	struct cursor c = read_at(dump, offset, count * DIRECTORY_ENTRY_SIZE);
	count = cursor_left(&c) / DIRECTORY_ENTRY_SIZE;
	struct minidump_stream *streams = arena_array(&dump->arena, count + 1, sizeof(*streams));
	minidump_check_memory(dump, streams);
	for (size_t i = 0; streams && i < count; i++) {
		streams[i].type = cursor_u32(&c);
		streams[i].location = cursor_location(&c);
		minidump_held(dump, streams[i].location.offset, streams[i].location.size);
	}
	dump->streams = streams;
	dump->stream_count = count;
	return dump->failure;
}

struct cursor minidump_stream(struct minidump *dump, enum stream_type type)
{
	for (size_t i = 0; i < dump->stream_count; i++)
		if (dump->streams[i].type == type)
			return minidump_bytes(dump, dump->streams[i].location);
	return read_at(dump, 0, 0);
}

struct cursor minidump_list(struct minidump *dump, enum stream_type type, size_t entry_size,
			    size_t limit, const char *what)
{
	struct cursor c = minidump_stream(dump, type);
	uint64_t count = cursor_u32(&c);
	/* Some writers align the entries to 8 bytes. */
	if (cursor_left(&c) == count * entry_size + 4)
		cursor_skip(&c, 4);
	count = MIN(count, cursor_left(&c) / entry_size);
	return cursor_slice(&c, minidump_check_count(dump, count, limit, what) ? count * entry_size
									       : 0);
}

/* A surrogate without its partner becomes U+FFFD. */
static uint32_t next_character(struct cursor *c)
{
	uint32_t unit = cursor_u16(c);
	if ((unit & 0xf800) != 0xd800)
		return unit;
	struct cursor after = *c;
	uint32_t low = cursor_u16(&after);
	if (unit >= 0xdc00 || (low & 0xfc00) != 0xdc00)
		return 0xfffd;
	*c = after;
	return 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff));
}

static char *put_utf8(char *to, uint32_t code)
{
	static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
	unsigned following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	*to++ = (char)(leads[following] | code >> 6 * following);
	while (following--)
		*to++ = (char)(0x80 | (code >> 6 * following & 0x3f));
	return to;
}

const char *minidump_string(struct minidump *dump, uint64_t offset)
{
	struct cursor c = read_at(dump, offset, offset ? 4 : 0);
	uint32_t size = cursor_u32(&c);
	c = read_at(dump, offset + 4, size <= MAX_STRING_SIZE ? size : 0);
	char *text = arena_alloc(&dump->snapshot->arena, cursor_left(&c) / 2 * 3 + 1);
	minidump_check_memory(dump, text);
	if (!text || cursor_left(&c) != size)
		return NULL;

	char *end = text;
	while (cursor_left(&c) >= 2)
		end = put_utf8(end, next_character(&c));
	*end = '\0';
	return *text ? text : NULL;
}
