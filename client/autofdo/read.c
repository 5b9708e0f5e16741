#include "autofdo/autofdo.h"
#include "autofdo/formats/gcov.h"
#include "autofdo/formats/llvm_text.h"

/* The contents tell the format. The reader keeps all that it has not given as lines. */
int profile_read(struct profile *profile, int fd, const char *name, struct symd_error *err)
{
	SCOPED(line_reader) reader = {.fd = fd, .name = name};
	int r = line_reader_fill(&reader, err);
	if (r < 0)
		return r;
	bool is_gcov = gcov_recognize(buffer_bytes(&reader.buffer));
	return (is_gcov ? gcov_read : llvm_text_read)(profile, &reader, err);
}
