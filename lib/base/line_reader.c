#include "base/line_reader.h"

#include <poll.h>

#define READ_SIZE (256 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void line_reader_clear(struct line_reader *reader)
{
	buffer_clear(&reader->buffer);
}

static void drop_given_lines(struct line_reader *reader)
{
	struct buffer *buffer = &reader->buffer;
	if (reader->start == 0)
		return;
	memmove(buffer->data, buffer->data + reader->start, buffer->size - reader->start);
	buffer->size -= reader->start;
	reader->searched -= reader->start;
	reader->start = 0;
}

/* Whoever shares the descriptor may have made it non-blocking. */
static ssize_t read_waiting(int fd, void *to, size_t size)
{
	for (;;) {
		ssize_t got = read(fd, to, size);
		if (got >= 0 || (errno != EINTR && errno != EAGAIN))
			return got;
		poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
	}
}

int line_reader_fill(struct line_reader *reader, struct symd_error *err)
{
	if (reader->at_end)
		return 0;

	drop_given_lines(reader);
	if (reader->searched >= LINE_MAX_SIZE)
		return fail(err, E2BIG, "%s, line %zu: longer than the limit of %zu MiB",
			    reader->name, reader->number + 1, LINE_MAX_SIZE / MIB);

	uint8_t *to = buffer_reserve(&reader->buffer, READ_SIZE + 1);
	if (!to)
		return fail_memory(err, "reading lines");
	ssize_t got = read_waiting(reader->fd, to, READ_SIZE);
	if (got < 0)
		return fail_errno(err, "cannot read %s", reader->name);

	reader->buffer.size += (size_t)got;
	reader->at_end = got == 0;
	return reader->buffer.size > 0;
}

bool line_reader_next_raw(struct line_reader *reader, struct bytes *ret)
{
	const struct buffer *buffer = &reader->buffer;
	if (reader->start == buffer->size)
		return false;

	const uint8_t *newline =
		memchr(buffer->data + reader->searched, '\n', buffer->size - reader->searched);
	reader->searched = newline ? (size_t)(newline + 1 - buffer->data) : buffer->size;
	size_t size = reader->searched - reader->start;
	if (!newline && !reader->at_end && !(reader->splits && size >= LINE_MAX_SIZE))
		return false;

	*ret = bytes_of(buffer->data + reader->start, size);
	reader->start = reader->searched;
	reader->number++;
	return true;
}

char *line_reader_next(struct line_reader *reader, size_t *ret_length)
{
	struct bytes raw;
	if (!line_reader_next_raw(reader, &raw))
		return NULL;

	char *line = (char *)reader->buffer.data + reader->start - raw.size;
	char *end = line + raw.size;
	end -= end[-1] == '\n';
	end -= end > line && end[-1] == '\r';
	*end = '\0';
	if (strncmp(line, BYTE_ORDER_MARK, 3) == 0)
		line += 3;
	*ret_length = (size_t)(end - line);
	return line;
}
