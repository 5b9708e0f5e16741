#include "convert/dwarf/dwz.h"

/* .debug_sup is in both files. dwz stores it plainly, as it is too short to gain by compression. */
static bool read_supplement(const struct image *image, bool is_supplement, struct wanted *ret)
{
	const struct image_section *section = image_find_section(image, ".debug_sup");
	if (!section)
		return false;

	struct cursor c = cursor_over(section->stored, image->big_endian);
	cursor_skip(&c, 2); /* the version */
	bool matches = cursor_u8(&c) == is_supplement;
	ret->name = cursor_string(&c);
	ret->id = cursor_bytes(&c, cursor_uleb(&c));
	return matches && !c.overrun;
}

bool dwz_wanted_by(const struct image *image, struct wanted *ret)
{
	*ret = (struct wanted){.role = ROLE_DWZ, .directory = ""};
	const struct image_section *link = image_find_section(image, ".gnu_debugaltlink");
	if (!link)
		return read_supplement(image, false, ret);

	struct cursor c = cursor_over(link->stored, image->big_endian);
	ret->name = cursor_string(&c);
	ret->id = cursor_bytes(&c, MIN(cursor_left(&c), BUILD_ID_MAX_SIZE));
	return true;
}

static int check(const struct image *candidate, const struct wanted *wanted, UNUSED void *context,
		 struct symd_error *err)
{
	struct wanted own;
	if (read_supplement(candidate, true, &own))
		return require_id("checksum", own.id, wanted->id, err);
	return require_id("build id", candidate->build_id, wanted->id, err);
}

struct image *dwz_seek(struct sources *sources, const struct wanted *wanted)
{
	return sources_seek(sources, wanted, check, NULL);
}
