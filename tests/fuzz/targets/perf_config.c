/* perf's configuration file. */

#include "libsymd/modules/perf_cache.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = strndup((const char *)data, size);
	SCOPED(buffer) dir = {0};
	perf_config_read_cache_dir(text, &dir);
	assert(dir.size <= size);
	return 0;
}
