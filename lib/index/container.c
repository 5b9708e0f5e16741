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

int container_array(const struct container *container, const char *id, size_t item_size,
		    void *ret_items, size_t *ret_count, struct symd_error *err)
{
	struct bytes chunk = container_chunk(container, id);
	if (chunk.size % item_size)
		return fail_damaged(err, id, "it ends inside a record");
	memcpy(ret_items, &chunk.data, sizeof(chunk.data));
	*ret_count = chunk.size / item_size;
	return 0;
}

int container_strings(const struct container *container, const char *id, struct bytes *ret,
		      struct symd_error *err)
{
	*ret = container_chunk(container, id);
	if (ret->size == 0)
		*ret = bytes_of("", 1);
	if (ret->data[0] != '\0' || ret->data[ret->size - 1] != '\0')
		return fail_damaged(err, id, "it does not start and end with a NUL");
	return 0;
}
