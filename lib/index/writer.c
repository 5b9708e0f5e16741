#include "index/writer.h"

#include <assert.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "index/wanted.h"

#define MAX_NOTES 100

void part_writer_fail(struct part_writer *writer, int r)
{
	if (!writer->failure)
		writer->failure = r;
}

static void emit(struct part_writer *writer, const void *data, size_t size)
{
	/* In pieces, so that the copy finds in the cache what the hash has just read. */
	for (size_t done = 0; done < size && !writer->failure; done += MIB) {
		const uint8_t *piece = (const uint8_t *)data + done;
		hasher_add(writer->hasher, piece, MIN(size - done, MIB));
		if (writer->fd >= 0)
			writer->failure = write_all(writer->fd, piece, MIN(size - done, MIB));
	}
	writer->header.size += size;
}

static uint64_t align(struct part_writer *writer)
{
	static const uint8_t zeros[PART_CHUNK_ALIGNMENT];
	emit(writer, zeros, align_up(writer->header.size, sizeof(zeros)) - writer->header.size);
	return writer->header.size;
}

struct part_writer part_writer_start(int fd, enum part_kind kind, struct bytes build_id)
{
	struct part_writer writer = {
		.header = {.format = PART_FORMAT,
			   .kind = kind,
			   .revision = CONVERTER_REVISION,
			   .size = sizeof(writer.header)},
		.hasher = hasher_new(),
		.fd = fd,
	};
	memcpy(writer.header.magic, PART_MAGIC, sizeof(writer.header.magic));
	if (!writer.hasher)
		writer.failure = -ENOMEM;
	else if (fd >= 0 && lseek(fd, sizeof(writer.header), SEEK_SET) < 0)
		writer.failure = -errno;
	part_writer_add(&writer, CHUNK_BUILD_ID, build_id.data, build_id.size);
	return writer;
}

void part_writer_clear(struct part_writer *writer)
{
	buffer_clear(&writer->notes);
	buffer_clear(&writer->wanted);
	free(MOVE(writer->hasher));
}

void part_writer_begin(struct part_writer *writer, const char *id)
{
	assert(writer->header.chunk_count < PART_MAX_CHUNKS);
	struct part_chunk *chunk = &writer->chunks[writer->header.chunk_count++];
	assert(strlen(id) <= sizeof(chunk->id));
	memcpy(chunk->id, id, strlen(id));
	chunk->offset = align(writer);
}

void part_writer_append(struct part_writer *writer, const void *data, size_t size)
{
	emit(writer, data, size);
	writer->chunks[writer->header.chunk_count - 1].size += size;
}

void part_writer_add(struct part_writer *writer, const char *id, const void *data, size_t size)
{
	part_writer_begin(writer, id);
	part_writer_append(writer, data, size);
}

void part_writer_add_buffer(struct part_writer *writer, const char *id, const struct buffer *buffer)
{
	if (buffer->failed)
		part_writer_fail(writer, -ENOMEM);
	part_writer_add(writer, id, buffer->data, buffer->size);
}

static void add_note(struct part_writer *writer, const char *format, va_list args)
{
	if (++writer->note_count > MAX_NOTES)
		return;
	text_vprintf_escaped(&writer->notes, format, args);
	buffer_append_char(&writer->notes, '\n');
}

void part_writer_note(struct part_writer *writer, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	add_note(writer, format, args);
	va_end(args);
}

void part_writer_damage(struct part_writer *writer, enum part_source source, const char *format,
			...)
{
	writer->origin.grades[source].damage_count++;
	va_list args;
	va_start(args, format);
	add_note(writer, format, args);
	va_end(args);
}

void part_writer_want(struct part_writer *writer, const struct wanted *wanted)
{
	wanted_encode(&writer->wanted, wanted);
	writer->header.wanted_count++;
}

int part_writer_finish(struct part_writer *writer, struct symd_error *err)
{
	struct part_header *header = &writer->header;
	if (writer->note_count > MAX_NOTES)
		buffer_printf(&writer->notes, "and %u more\n", writer->note_count - MAX_NOTES);
	part_writer_add(writer, CHUNK_ORIGIN, &writer->origin, sizeof(writer->origin));
	part_writer_add_buffer(writer, CHUNK_NOTES, &writer->notes);
	part_writer_add_buffer(writer, CHUNK_WANTED, &writer->wanted);
	header->chunk_table_offset = align(writer);
	emit(writer, writer->chunks, header->chunk_count * sizeof(*writer->chunks));

	if (!writer->failure) {
		hasher_add(writer->hasher, header, offsetof(struct part_header, checksum));
		header->checksum = hasher_digest(writer->hasher);
	}
	if (!writer->failure && writer->fd >= 0) {
		writer->failure = lseek(writer->fd, 0, SEEK_SET) < 0
					  ? -errno
					  : write_all(writer->fd, header, sizeof(*header));
	}
	errno = -writer->failure;
	return writer->failure ? fail_errno(err, "cannot write the index") : 0;
}
