#include "daemon/helpers/inspect.h"

#include <endian.h>

#include "base/hash.h"
#include "base/sort.h"
#include "convert/dwarf/reader/split.h"
#include "convert/elf/fingerprint.h"

static bool has_loaded_section(const struct image *image)
{
	ARRAY_FOREACH(section, &image->sections)
		if ((section->header.sh_flags & SHF_ALLOC) && section->header.sh_size &&
		    section->header.sh_type != SHT_NOTE)
			return true;
	return false;
}

static enum file_kind kind_of(const struct image *image)
{
	bool has_dwarf = image_has_dwarf(image), is_loaded = has_loaded_section(image);
	if (image->sym)
		return FILE_BREAKPAD;
	if (image_find_section(image, ".debug_cu_index"))
		return FILE_DWP;
	/* With -gsplit-dwarf=single, an object is its own .dwo file. */
	if (image_find_section(image, ".debug_info.dwo") && (!is_loaded || !image->build_id.size))
		return FILE_DWO;
	if (!is_loaded && (has_dwarf || image_find_section(image, ".debug_str")))
		return FILE_DWZ;
	if (image->is_binary)
		return has_dwarf ? FILE_UNSTRIPPED : FILE_BINARY;
	return has_dwarf ? FILE_DEBUG : FILE_SYMBOLS;
}

static int set_id(struct file_report *report, struct bytes id, struct symd_error *err)
{
	if (id.size == 0)
		return fail(err, ENOEXEC, "it has no build id, so no binary could find it");
	if (id.size > REPORT_MAX_ID_SIZE)
		return fail(err, ENOEXEC, "its build id has %zu bytes; the limit is %d", id.size,
			    REPORT_MAX_ID_SIZE);
	memcpy(report->id, id.data, id.size);
	report->id_size = (uint32_t)id.size;
	return 0;
}

static int report_units(const struct image *image, struct file_report *report,
			struct symd_error *err)
{
	AUTO_FREE dwo_id_array ids = {0};
	int r = split_file_list_ids(image, &ids, err);
	if (r < 0)
		return r == -ENOMEM ? r : fail_within(err, -ENOEXEC, "its split DWARF");
	if (ids.count == 0)
		return fail(err, ENOEXEC, "it holds no split unit");
	if (!sort_by_key(ids.items, ids.count, sizeof(*ids.items)))
		return fail_memory(err, "listing split units");

	uint64_t sum = 0;
	ARRAY_FOREACH(id, &ids)
		sum += *id;
	sum = htobe64(sum);
	if (report->kind == FILE_DWP || ids.count > 1)
		report->unit_count = MIN(ids.count, REPORT_MAX_UNITS);
	memcpy(report->units, ids.items, report->unit_count * sizeof(*ids.items));
	return set_id(report, bytes_of(&sum, sizeof(sum)), err);
}

int inspect_file(int fd, struct file_report *ret, struct symd_error *err)
{
	OWNED(image) image = NULL;
	int r = image_open(fd, &image, err);
	if (r < 0)
		return r;
	if (image->allocation && !image->sym)
		return fail(err, ENOEXEC, "it is compressed as a whole, and gdb could not read it");

	*ret = (struct file_report){.kind = kind_of(image)};
	if (ret->kind == FILE_DWZ)
		return set_id(ret, dwz_file_id(image), err);
	if (ret->kind > FILE_DWZ)
		return report_units(image, ret, err);

	uint8_t digest[HASH_WIDE_SIZE];
	ret->code = image_fingerprint(image);
	return set_id(ret, image->is_binary ? module_id(image, digest) : image->build_id, err);
}
