#include "convert/files/links.h"

#include "base/cursor.h"
#include "model/model.h"

struct debug_link links_find_debug(const struct image *binary)
{
	const struct image_section *section =
		binary ? image_find_section(binary, ".gnu_debuglink") : NULL;
	if (!section)
		return (struct debug_link){.name = ""};

	struct cursor c = cursor_over(section->stored, binary->big_endian);
	const char *name = cursor_string(&c);
	cursor_skip(&c, 3 - strlen(name) % 4);
	uint32_t crc = cursor_u32(&c);
	return (struct debug_link){c.overrun ? "" : name, crc};
}

/* dwz stores the section plainly, as it is too short to gain by compression. */
bool links_read_supplement(const struct image *image, bool is_supplement, struct wanted *ret)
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
