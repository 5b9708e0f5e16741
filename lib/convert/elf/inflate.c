#include "convert/elf/inflate.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#define MAX_INFLATED_SIZE ((uint64_t)1 << 32)
#define MAX_XZ_MEMORY (1024 * MIB) /* xz -9 needs 65 MiB */

enum outcome {
	INFLATED,
	NEEDS_ROOM,
	DAMAGED
};

/* Each inflates all of `file` into the `*size` bytes at `to`, and says how many it took. */

/* Not lzma_stream_buffer_decode(), which takes a header that is cut short for a lack of room. */
static enum outcome inflate_xz(struct bytes file, uint8_t *to, size_t *size)
{
	lzma_stream stream = {.next_in = file.data, .avail_in = file.size, .avail_out = *size};
	stream.next_out = to;
	lzma_ret result = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, LZMA_CONCATENATED);
	while (result == LZMA_OK)
		result = lzma_code(&stream, LZMA_FINISH);
	lzma_end(&stream);

	*size -= stream.avail_out;
	if (result == LZMA_STREAM_END)
		return INFLATED;
	return result == LZMA_MEM_ERROR || stream.avail_out == 0 ? NEEDS_ROOM : DAMAGED;
}

static enum outcome inflate_zstd(struct bytes file, uint8_t *to, size_t *size)
{
	*size = ZSTD_decompress(to, *size, file.data, file.size);
	if (!ZSTD_isError(*size))
		return INFLATED;
	return ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall ? NEEDS_ROOM : DAMAGED;
}

static enum outcome inflate_gzip(struct bytes file, uint8_t *to, size_t *size)
{
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	if (!inflater)
		return NEEDS_ROOM;
	enum libdeflate_result result =
		libdeflate_gzip_decompress(inflater, file.data, file.size, to, *size, size);
	libdeflate_free_decompressor(inflater);
	if (result == LIBDEFLATE_SUCCESS)
		return INFLATED;
	return result == LIBDEFLATE_INSUFFICIENT_SPACE ? NEEDS_ROOM : DAMAGED;
}

static const struct packer {
	const char *name;
	const char *magic;
	enum outcome (*inflate)(struct bytes file, uint8_t *to, size_t *size);
} packers[] = {
	{"xz", "\3757zXZ", inflate_xz},
	{"zstd", "\x28\xb5\x2f\xfd", inflate_zstd},
	{"gzip", "\x1f\x8b", inflate_gzip},
};

static const struct packer *find_packer(struct bytes file)
{
	for (const struct packer *packer = packers; packer < packers + COUNT_OF(packers); packer++)
		if (file.size > strlen(packer->magic) &&
		    memcmp(file.data, packer->magic, strlen(packer->magic)) == 0)
			return packer;
	return NULL;
}

bool is_packed_file(struct bytes file)
{
	return find_packer(file) != NULL;
}

int inflate_file(struct bytes file, struct buffer *out, struct symd_error *err)
{
	const struct packer *packer = find_packer(file);
	if (!packer)
		return fail(err, ENOEXEC, "not packed with xz, zstd or gzip");

	/* Room that is never written costs nothing, so the first guess is generous. */
	for (uint64_t room = MIN(16 * file.size + MIB, MAX_INFLATED_SIZE);;
	     room = MIN(8 * room, MAX_INFLATED_SIZE)) {
		buffer_clear(out);
		uint8_t *to = buffer_reserve(out, room);
		if (!to)
			return fail_memory(err, "inflating the file");

		size_t size = room;
		enum outcome outcome = packer->inflate(file, to, &size);
		if (outcome == INFLATED) {
			out->size = size;
			return 0;
		}
		if (outcome == DAMAGED)
			return fail(err, ENOEXEC, "its %s data is damaged or cut short",
				    packer->name);
		if (room == MAX_INFLATED_SIZE)
			return fail(err, EFBIG, "its %s data inflates to more than 4 GiB",
				    packer->name);
	}
}
