#include "cli/autofdo/files.h"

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

int profile_load(struct profile *profile, const char *path, struct symd_error *err)
{
	AUTO_CLOSE int fd = cli_open_input(path, err);
	if (fd < 0)
		return fd;

	/* The reader keeps all that it has not given as lines. */
	SCOPED(line_reader) reader = {.fd = fd, .name = path};
	int r = line_reader_fill(&reader, err);
	if (r < 0)
		return r;
	return gcov_recognize(buffer_bytes(&reader.buffer)) ? load_gcov(profile, &reader, err)
							    : llvm_text_read(profile, &reader, err);
}

int profile_save(struct cli *cli, struct profile *profile, const struct output_options *options,
		 struct symd_error *err)
{
	if (options->format == FORMAT_GCOV && !options->path && isatty(STDOUT_FILENO))
		return fail(err, EINVAL, "a gcov profile is not text; name a file with -o");

	int r = options->format == FORMAT_GCOV ? gcov_write(profile, &cli->out, err)
					       : llvm_text_write(profile, &cli->out, err);
	if (r == 0 && (r = cli_redirect(cli, options->path, err)) == 0)
		return 0;
	cli->out.size = 0;
	return r;
}
