#include "daemon/helpers/fetch/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <stdio.h>
#include <sys/mman.h>

#include "daemon/helpers/channel.h"

#define MAX_LOG_BYTES (64 * KIB)

DEFINE_OWNED(debuginfod_client, debuginfod_end);

/* libdebuginfod gives ENOENT for any HTTP error, and only its log tells a 503 from a 404. Returns
 * the first status there that is not 404, or 0. */
static long refusal_in_log(int log_fd)
{
	static const char marker[] = "returned error: ";
	AUTO_FREE char *log = calloc(1, MAX_LOG_BYTES + 1);
	if (!log || pread(log_fd, log, MAX_LOG_BYTES, 0) < 0)
		return 0;

	for (char *at = log; (at = strstr(at, marker));) {
		long status = strtol(at + strlen(marker), &at, 10);
		if (status != 404)
			return status;
	}
	return 0;
}

static int explain(int r, int log_fd, struct error *err)
{
	long status = r == -ENOENT ? refusal_in_log(log_fd) : 0;
	if (status)
		return fail(err, EIO, "the server answered %ld", status);
	if (r == -ENOENT)
		return fail(err, ENOENT, "no server has it");
	return fail(err, -r, "%s", strerror(r == -ETIME ? ETIMEDOUT : -r));
}

int debuginfod_download(enum file_role role, struct bytes build_id, struct error *err)
{
	OWNED(debuginfod_client) client = debuginfod_begin();
	AUTO_CLOSE int log_fd = memfd_create("log", MFD_CLOEXEC);
	if (!client || log_fd < 0)
		return fail_errno(err, "cannot start libdebuginfod");
	debuginfod_set_verbose_fd(client, log_fd);

	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd =
		(role == ROLE_MODULE ? debuginfod_find_executable : debuginfod_find_debuginfo)(
			client, build_id.data, (int)build_id.size, &path);
	if (fd < 0)
		return explain(fd, log_fd, err);

	SCOPED(buffer) target = {0};
	buffer_printf(&target, "%s/" DOWNLOAD_NAME, getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR));
	if (rename(path, buffer_text(&target)) < 0)
		return fail(err, EIO, "cannot rename %s: %s", path, strerror(errno));
	return 0;
}
