#include "gzip/gzip.h"

#include <libdeflate.h>

#include "base/cursor.h"

#define DEFLATE_MAX_RATIO 1032

DEFINE_OWNED(libdeflate_decompressor, libdeflate_free_decompressor);

/* gzip may have several members, and ends with the size of the last, modulo 4 GiB. In a file that
 * is cut short that is garbage. */
static size_t claimed_size(struct bytes packed)
{
	struct cursor c = cursor_over(packed, false);
	cursor_skip(&c, packed.size - sizeof(uint32_t));
	size_t size = cursor_u32(&c);
	return size / DEFLATE_MAX_RATIO <= packed.size ? size : 0;
}

static int inflate_members(struct bytes packed, size_t limit, const char *name, struct buffer *out,
			   struct symd_error *err)
{
	OWNED(libdeflate_decompressor) inflater = libdeflate_alloc_decompressor();
	size_t claimed = claimed_size(packed);
	size_t room = MAX(8 * packed.size, claimed <= limit ? claimed : 0);
	while (packed.size) {
		room = MIN(room, limit - out->size);
		uint8_t *to = buffer_reserve(out, room);
		if (!inflater || !to)
			return fail(err, ENOMEM, "there is no memory to inflate %s", name);
		size_t taken, made;
		enum libdeflate_result result = libdeflate_gzip_decompress_ex(
			inflater, packed.data, packed.size, to, room, &taken, &made);
		if (result == LIBDEFLATE_SUCCESS) {
			packed = bytes_of(packed.data + taken, packed.size - taken);
			out->size += made;
		} else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
			return fail(err, EBADMSG, "%s is damaged or cut short: it does not inflate",
				    name);
		} else if (room + out->size >= limit) {
			return fail(err, E2BIG, "%s is past the limit of %zu MiB", name,
				    limit / MIB);
		} else if (claimed > limit) {
			return fail(err, E2BIG, "%s is past the limit of %zu MiB, or is cut short",
				    name, limit / MIB);
		} else {
			room *= 4;
		}
	}
	return 0;
}

int gzip_inflate(struct buffer *data, size_t limit, const char *name, struct symd_error *err)
{
	if (!is_gzip(buffer_bytes(data)))
		return 0;
	struct buffer inflated = {0};
	int r = inflate_members(buffer_bytes(data), limit, name, &inflated, err);
	buffer_clear(r < 0 ? &inflated : data);
	if (r == 0)
		*data = inflated;
	return r;
}
