/* A jitdump's unwinding records, as the converter gets them. */

#include "elf/jit_frames.h"

#include <elf.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(buffer) elf = {0};
	jit_frames_write(&elf, EM_X86_64, bytes_of(data, size), 256);
	convert_and_probe(&lone_host, buffer_bytes(&elf), PART_BIT(PART_UNWIND));
	return 0;
}
