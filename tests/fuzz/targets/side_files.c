/* A module and then a file that it needs: its debug file, or a dwz, dwo or dwp file. */

#include <elf.h>

#include "fuzz.h"
#include "libsymd/modules/debug_link.h"

static int offer_side_file(void *context, UNUSED const struct wanted *wanted, unsigned index,
			   UNUSED struct buffer *name)
{
	return index ? -ENOENT : file_holding(*(struct bytes *)context);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *second = size ? memmem(data + 1, size - 1, ELFMAG, SELFMAG) : NULL;
	if (!second)
		return 0;
	struct bytes module = bytes_of(data, (size_t)(second - data));
	struct bytes side_file = bytes_of(second, size - module.size);

	AUTO_CLOSE int fd = file_holding(module);
	char link[NAME_MAX + 1];
	assert(!read_debug_link(fd, link) || strlen(link) <= NAME_MAX);

	struct convert_host host = lone_host;
	host.open_file = offer_side_file;
	host.context = &side_file;
	convert_and_probe(&host, module, PART_BIT(PART_LINES));
	return 0;
}
