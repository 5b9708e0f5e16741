#include "base/line_reader.h"

#include <poll.h>

#define READ_SIZE (256 * KIB)
#define SEARCH_SIZE 256
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A piece at a time, or each line of a file without LF would cost a search to the file's end. */
size_t line_length(struct bytes text)
{
	for (size_t at = 0; at < text.size; at += SEARCH_SIZE) {
		const uint8_t *piece = text.data + at;
		size_t size = MIN(text.size - at, SEARCH_SIZE);
		const uint8_t *lf = memchr(piece, '\n', size);
		const uint8_t *cr = memchr(piece, '\r', lf ? (size_t)(lf - piece) : size);
		if (cr || lf)
			return (size_t)((cr ? cr : lf) - text.data);
	}
	return text.size;
}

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

/* Moves `searched` past the next line ending and returns true, or else as far as it can. */
static bool find_line_end(struct line_reader *reader)
{
	const uint8_t *data = reader->buffer.data;
	size_t size = reader->buffer.size, at = reader->searched;
	at += line_length(bytes_of(data + at, size - at));
	reader->searched = at;
	if (at == size || (data[at] == '\r' && at + 1 == size && !reader->at_end))
		return false;
	reader->searched += data[at] == '\r' && at + 1 < size && data[at + 1] == '\n' ? 2 : 1;
	return true;
}

bool line_reader_next_raw(struct line_reader *reader, struct bytes *ret)
{
	const struct buffer *buffer = &reader->buffer;
	if (reader->start == buffer->size)
		return false;

	bool is_whole = find_line_end(reader) || reader->at_end;
	size_t size = reader->searched - reader->start;
	if (!is_whole && !(reader->splits && size >= LINE_MAX_SIZE))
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
