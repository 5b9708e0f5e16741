#include "index/container.h"

#include <inttypes.h>

#include "base/hash.h"

static int check_header(struct bytes file, struct symd_error *err)
{
	const struct part_header *header = (const void *)file.data;
	if (file.size < sizeof(*header) || memcmp(header->magic, PART_MAGIC, 8) != 0)
		return fail(err, EBADMSG, "not a symd part");
	if (header->format != PART_FORMAT)
		return fail(err, EPROTONOSUPPORT, "the part has format %u, and this symd reads %u",
			    header->format, PART_FORMAT);
	if (header->size != file.size)
		return fail(err, EBADMSG, "the part has %zu bytes instead of %" PRIu64, file.size,
			    header->size);
	if (header->kind >= PART_KIND_COUNT)
		return fail(err, EBADMSG, "unknown kind of part %u", header->kind);
	if (header->chunk_count > PART_MAX_CHUNKS ||
	    header->chunk_table_offset % PART_CHUNK_ALIGNMENT ||
	    !bytes_hold(file, header->chunk_table_offset,
			header->chunk_count * sizeof(struct part_chunk)))
		return fail(err, EBADMSG, "the chunk table lies outside the part");
	return 0;
}

int container_open(struct container *container, struct bytes file, struct symd_error *err)
{
	int r = check_header(file, err);
	if (r < 0)
		return r;

	container->header = (const void *)file.data;
	container->chunks = (const void *)(file.data + container->header->chunk_table_offset);
	for (uint32_t i = 0; i < container->header->chunk_count; i++) {
		const struct part_chunk *chunk = &container->chunks[i];
		if (chunk->offset % PART_CHUNK_ALIGNMENT ||
		    !bytes_hold(file, chunk->offset, chunk->size))
			return fail(err, EBADMSG, "chunk %u lies outside the part", i);
	}
	return 0;
}

int container_verify(const struct container *container, struct symd_error *err)
{
	const struct part_header *header = container->header;
	OWNED(hasher) hasher = hasher_new();
	if (!hasher)
		return fail_memory(err, "checking a part");

	hasher_add(hasher, header + 1, header->size - sizeof(*header));
	hasher_add(hasher, header, offsetof(struct part_header, checksum));
	if (hasher_digest(hasher) != header->checksum)
		return fail(err, EBADMSG, "the checksum does not match");
	return 0;
}

struct bytes container_chunk(const struct container *container, const char *id)
{
	for (uint32_t i = 0; i < container->header->chunk_count; i++) {
		const struct part_chunk *chunk = &container->chunks[i];
		if (strncmp(chunk->id, id, sizeof(chunk->id)) == 0)
			return bytes_of((const uint8_t *)container->header + chunk->offset,
					chunk->size);
	}
	return (struct bytes){0};
}

bool part_reader_require(struct part_reader *reader, bool is_sound, const char *id,
			 const char *what)
{
	if (!is_sound && !reader->failure)
		reader->failure = fail_damaged(reader->err, id, what);
	return is_sound;
}

const void *part_reader_struct(struct part_reader *reader, const char *id, size_t size)
{
	struct bytes chunk = container_chunk(reader->container, id);
	part_reader_require(reader, chunk.size >= size, id, "it is missing or too short");
	return chunk.data;
}

const void *part_reader_array(struct part_reader *reader, const char *id, size_t item_size,
			      size_t *ret_count)
{
	struct bytes chunk = container_chunk(reader->container, id);
	part_reader_require(reader, chunk.size % item_size == 0, id, "it ends inside a record");
	*ret_count = chunk.size / item_size;
	return chunk.data;
}

struct bytes part_reader_strings(struct part_reader *reader, const char *id)
{
	struct bytes chunk = container_chunk(reader->container, id);
	if (chunk.size == 0)
		return bytes_of("", 1);
	part_reader_require(reader, chunk.data[0] == '\0' && chunk.data[chunk.size - 1] == '\0', id,
			    "it does not start and end with a NUL");
	return chunk;
}
