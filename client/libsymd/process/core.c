/* The snapshot of a core file. */
#include "snapshot/core.h"

#include "base/io.h"
#include "libsymd/process/export.h"

static int place_program(struct snapshot *snapshot, const char *path, struct symd_error *err)
{
	AUTO_CLOSE int fd = open_regular(path);
	if (fd < 0)
		return fail(err, ENOEXEC, "cannot use %s: %s", path, file_problem(fd));
	return core_place_program(snapshot, fd, path, err);
}

int symd_snapshot_of_core(struct symd *symd, int fd, const struct symd_core_options *given,
			  struct symd_snapshot **ret, struct symd_error *err)
{
	struct symd_core_options options;
	OWNED(snapshot) snapshot = NULL;
	int r = options_copy(&options, sizeof(options), given, err);
	if (r < 0 || (r = dump_read(fd, &snapshot, err)) < 0)
		return r;
	if (options.executable && snapshot->lacks_paths &&
	    (r = place_program(snapshot, options.executable, err)) < 0)
		return r;

	const struct snapshot_origin origin = {.memory_fd = -1, .executable = options.executable};
	return export_snapshot(symd, MOVE(snapshot), &origin, ret, err);
}
