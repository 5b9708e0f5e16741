/* A jitdump or a perf map, which grows while it is being followed. */

#include <stdio.h>

#include "base/io.h"
#include "cli/cli.h"
#include "fuzz.h"

static void look_up(const struct symd_jit *jit, uint64_t runtime_addr)
{
	const struct symd_jit_symbol *symbol = symd_jit_find(jit, runtime_addr);
	if (!symbol)
		return;
	assert(runtime_addr - symbol->start < symbol->size && strlen(symbol->name) < 32 * MIB);
	const struct symd_jit_line *line = symd_jit_line_at(symbol, runtime_addr);
	assert(!line || !line->file || strlen(line->file) < 32 * MIB);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding((struct bytes){0});
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	OWNED(symd_jit) jit = symd_jit_new();
	write_all(fd, data, size / 2);
	if (symd_jit_follow(jit, path, NULL) < 0)
		return 0;
	symd_jit_update(jit, 1000, NULL);
	write_all(fd, data + size / 2, size - size / 2);
	symd_jit_update(jit, UINT64_MAX, NULL);

	for (uint64_t runtime_addr = 0x1000; runtime_addr < 0x3000; runtime_addr += 0x41)
		look_up(jit, runtime_addr);
	for (size_t i = 0; i + sizeof(uint64_t) <= size; i += sizeof(uint64_t))
		look_up(jit, load_u64(data + i));
	return 0;
}
