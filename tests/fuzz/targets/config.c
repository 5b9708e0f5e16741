/* The daemon's configuration file. */

#include "daemon/common/config.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(bytes_of(data, size));
	SCOPED(config) config = {0};
	struct symd_error err;
	if (config_read(&config, fd, "name", &err) < 0)
		assert(strncmp(err.message, "name:", 5) == 0);
	return 0;
}
