/* The body of an upload, as symd-index inspects it. */

#include "daemon/helpers/inspect.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(bytes_of(data, size));
	struct file_report report;
	struct symd_error err;
	if (inspect_file(fd, &report, &err) < 0)
		return 0;
	assert(report.kind < FILE_KIND_COUNT && report.unit_count <= REPORT_MAX_UNITS);
	assert(report.id_size > 0 && report.id_size <= REPORT_MAX_ID_SIZE);
	return 0;
}
