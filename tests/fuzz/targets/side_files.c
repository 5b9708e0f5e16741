/* A module and then a file that it needs: its debug file, or a dwz, dwo or dwp file. */

#include <limits.h>

#include "elf/notes.h"
#include "fuzz.h"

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
	SCOPED(buffer) copy = {0};
	struct elf_file elf;
	if (elf_read_header(memory_of_file(&fd), 0, &elf) == 0) {
		assert(strlen(elf_read_debug_link(&elf, &copy).name) < PATH_MAX);
		assert(elf_build_id_in_sections(&elf, &copy).size <= module.size);
		assert(elf_build_id_in_segments(&elf, &copy).size <= module.size);
	}

	struct convert_host host = lone_host;
	host.open_file = offer_side_file;
	host.context = &side_file;
	convert_and_probe(&host, module, DWARF_PARTS);
	return 0;
}
