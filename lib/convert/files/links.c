#include "convert/files/links.h"

struct elf_debug_link links_find_debug(const struct image *binary)
{
	const struct image_section *section =
		binary ? image_find_section(binary, ".gnu_debuglink") : NULL;
	if (!section)
		return (struct elf_debug_link){.name = ""};
	return elf_parse_debug_link(cursor_over(section->stored, binary->big_endian));
}

/* dwz stores the section plainly, as it is too short to gain by compression. */
bool links_read_supplement(const struct image *image, bool is_supplement, struct wanted *ret)
{
	const struct image_section *section = image_find_section(image, ".debug_sup");
	if (!section)
		return false;

	struct cursor c = cursor_from(section->stored, 2, image->big_endian); /* the version */
	bool matches = cursor_u8(&c) == is_supplement;
	ret->name = cursor_string(&c);
	ret->id = cursor_bytes(&c, cursor_uleb(&c));
	return matches && !c.overrun;
}

bool links_find_dwz(const struct image *image, struct wanted *ret)
{
	*ret = (struct wanted){.role = ROLE_DWZ, .directory = ""};
	const struct image_section *link = image_find_section(image, ".gnu_debugaltlink");
	if (!link)
		return links_read_supplement(image, false, ret);

	struct cursor c = cursor_over(link->stored, image->big_endian);
	ret->name = cursor_string(&c);
	ret->id = cursor_bytes(&c, MIN(cursor_left(&c), BUILD_ID_MAX_SIZE));
	return true;
}
