/* A PERF_RECORD_MMAP2. */

#include "libsymd/process/mmap_record.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct mmap_record record;
	if (mmap_record_read(bytes_of(data, size), &record, NULL) == 0)
		assert(record.mapping.start <= record.mapping.end &&
		       record.file.build_id_size + strlen(record.mapping.path) < size);
	return 0;
}
