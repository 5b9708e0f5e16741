/* The daemon's configuration file. */

#include "daemon/common/config.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = fdopen(file_holding(bytes_of(data, size)), "r");
	SCOPED(config) config = {0};
	struct symd_error err;
	if (config_read(&config, file, "name", &err) < 0)
		assert(strncmp(err.message, "name:", 5) == 0);
	fclose(file);
	return 0;
}
