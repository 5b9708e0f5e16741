#include "autofdo/formats/files.h"

#include "autofdo/formats/gcov.h"
#include "autofdo/formats/llvm_text.h"

static int load_gcov(struct profile *profile, struct line_reader *reader, struct symd_error *err)
{
	int r;
	while ((r = line_reader_fill(reader, err)) > 0)
		;
	if (r == 0 && (r = gcov_read(profile, buffer_bytes(&reader->buffer), err)) < 0)
		return fail_within(err, r, "%s", reader->name);
	return r;
}

int profile_read(struct profile *profile, int fd, const char *name, struct symd_error *err)
{
	/* The reader keeps all that it has not given as lines. */
	SCOPED(line_reader) reader = {.fd = fd, .name = name};
	int r = line_reader_fill(&reader, err);
	if (r < 0)
		return r;
	return gcov_recognize(buffer_bytes(&reader.buffer)) ? load_gcov(profile, &reader, err)
							    : llvm_text_read(profile, &reader, err);
}

int profile_write(struct profile *profile, enum profile_format format, struct buffer *out,
		  struct symd_error *err)
{
	size_t size_before = out->size;
	int r = format == FORMAT_GCOV ? gcov_write(profile, out, err)
				      : llvm_text_write(profile, out, err);
	if (r < 0)
		out->size = size_before;
	return r;
}
