#include "convert/elf/section.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <zstd.h>

#include "base/io.h"
#include "base/text.h"

/* The gABI's value, which glibc 2.36 does not have yet. */
#define COMPRESS_TYPE_ZSTD 2
/* More than any real section needs, and less than address arithmetic can bear. */
#define MAX_SECTION_SIZE ((uint64_t)1 << 36)

int section_inspect(const struct image *image, const struct image_section *section,
		    struct packed_section *ret, struct symd_error *err)
{
	struct cursor c = cursor_over(section->stored, image->big_endian);
	*ret = (struct packed_section){.image = image, .section = section, .size = cursor_left(&c)};

	if (section->header.sh_flags & SHF_COMPRESSED) {
		uint32_t type = cursor_u32(&c);
		cursor_skip(&c, image->address_size - 4);
		ret->size = cursor_uint(&c, image->address_size);
		cursor_skip(&c, image->address_size);
		if (type != ELFCOMPRESS_ZLIB && type != COMPRESS_TYPE_ZSTD)
			return fail(err, ENOTSUP, "%s has the unknown compression type %u",
				    section->name, type);
		ret->compression = type == ELFCOMPRESS_ZLIB ? COMPRESSION_ZLIB : COMPRESSION_ZSTD;
	} else if (starts_with(section->name, ".zdebug_") && cursor_left(&c) > 4 &&
		   memcmp(c.at, "ZLIB", 4) == 0) {
		c.big_endian = true;
		cursor_skip(&c, 4);
		ret->size = cursor_u64(&c);
		ret->compression = COMPRESSION_ZLIB;
	}

	if (c.overrun)
		return fail(err, EBADMSG, "%s ends inside its compression header", section->name);
	if (ret->size > MAX_SECTION_SIZE)
		return fail(err, EBADMSG, "%s claims to inflate to %" PRIu64 " bytes",
			    section->name, ret->size);
	ret->payload = cursor_bytes(&c, cursor_left(&c));
	return 0;
}

static int inflate_zlib(const struct packed_section *packed, uint8_t *to, struct symd_error *err)
{
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	if (!inflater)
		return fail_memory(err, "inflating a section");

	enum libdeflate_result result = libdeflate_zlib_decompress(
		inflater, packed->payload.data, packed->payload.size, to, packed->size, NULL);
	libdeflate_free_decompressor(inflater);
	if (result != LIBDEFLATE_SUCCESS)
		return fail(err, EBADMSG, "%s has damaged zlib data", packed->section->name);
	return 0;
}

/* ZSTD_decompress() goes through every frame; lld writes one for each MiB. */
static int inflate_zstd(const struct packed_section *packed, uint8_t *to, struct symd_error *err)
{
	size_t size = ZSTD_decompress(to, packed->size, packed->payload.data, packed->payload.size);
	if (size != packed->size)
		return fail(err, EBADMSG, "%s has damaged zstd data: %s", packed->section->name,
			    ZSTD_isError(size) ? ZSTD_getErrorName(size) : "it ends early");
	return 0;
}

int section_unpack(const struct packed_section *packed, uint8_t *to, struct symd_error *err)
{
	int r = 0;
	if (packed->compression == COMPRESSION_ZLIB)
		r = inflate_zlib(packed, to, err);
	else if (packed->compression == COMPRESSION_ZSTD)
		r = inflate_zstd(packed, to, err);
	else if (packed->payload.data)
		memcpy(to, packed->payload.data, packed->size);
	if (r < 0)
		return r;
	if (!packed->image->allocation)
		drop_pages(packed->payload);
	return relocate(packed->image, packed->section, to, packed->size, err);
}

int section_read(const struct image *image, const struct image_section *section,
		 struct section_contents *ret, struct symd_error *err)
{
	*ret = (struct section_contents){0};
	if (!section)
		return 0;

	struct packed_section packed;
	int r = section_inspect(image, section, &packed, err);
	if (r < 0)
		return r;
	if (section_is_plain(&packed)) {
		ret->bytes = packed.payload;
		return 0;
	}

	AUTO_FREE uint8_t *inflated = malloc(packed.size + 1);
	if (!inflated)
		return fail(err, ENOMEM, "out of memory inflating %s", section->name);
	r = section_unpack(&packed, inflated, err);
	if (r < 0)
		return r;

	ret->bytes = bytes_of(inflated, packed.size);
	ret->allocation = MOVE(inflated);
	return 0;
}
