/* open_memstream() takes 3.5 times as long to append 500,000 short strings. */
#include "base/buffer.h"

#include <stdio.h>

#include "base/array.h"

void buffer_clear(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
	/* One byte always stays free, for the NUL of buffer_text() and vsnprintf(). */
	size_t room = MAX(add_saturating(extra, 1), 128);
	if (!buffer->failed && !array_grow(&buffer->data, &buffer->capacity, buffer->size, room, 1))
		buffer->failed = true;
	return !buffer->failed;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
	va_list again;
	va_copy(again, args);
	int length = vsnprintf(NULL, 0, format, args);
	char *to = (char *)buffer_reserve(buffer, (size_t)length);
	if (to)
		buffer->size += (size_t)vsnprintf(to, (size_t)length + 1, format, again);
	va_end(again);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	buffer_vprintf(buffer, format, args);
	va_end(args);
}

const char *buffer_text(struct buffer *buffer)
{
	if (buffer->failed || !buffer->data)
		return "";
	buffer->data[buffer->size] = '\0';
	return (const char *)buffer->data;
}
