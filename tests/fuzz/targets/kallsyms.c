/* The kernel's list of its symbols. */

#include "libsymd/kernel/kallsyms.h"

#include <stdio.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(bytes_of(data, size));
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	SCOPED(kallsyms) list = {0};
	if (kallsyms_read(&list, path, NULL) < 0)
		return 0;
	for (size_t i = 1; i < list.symbols.count; i++)
		assert(list.symbols.items[i - 1].address <= list.symbols.items[i].address);
	kallsyms_address_of(&list, "_stext");
	return 0;
}
