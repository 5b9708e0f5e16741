#include "daemon/helpers/fetch/debuginfod.h"

#include <curl/curl.h>
#include <elfutils/debuginfod.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/text.h"
#include "daemon/helpers/channel.h"

#define MAX_LOG_BYTES (64 * KIB)
#define MAX_TRIES 2

DEFINE_OWNED(debuginfod_client, debuginfod_end);

static const char *after(const char *text, const char *marker)
{
	const char *found = strstr(text, marker);
	return found ? found + strlen(marker) : NULL;
}

/* libdebuginfod gives ENOENT for most failures, and only its log tells a 503 or a broken transfer
 * from a 404. */
static int explain_absence(int log_fd, struct symd_error *err)
{
	AUTO_FREE char *log = calloc(1, MAX_LOG_BYTES + 1);
	if (!log || pread(log_fd, log, MAX_LOG_BYTES, 0) < 0)
		return fail_errno(err, "cannot read libdebuginfod's log");

	for (const char *at = log; (at = after(at, "returned error: "));)
		if (!starts_with(at, "404"))
			return fail(err, EIO, "the server answered %.3s", at);
	for (const char *at = log; (at = after(at, "server response "));)
		if (!starts_with(at, curl_easy_strerror(CURLE_HTTP_RETURNED_ERROR)) &&
		    !starts_with(at, curl_easy_strerror(CURLE_FILE_COULDNT_READ_FILE)))
			return fail(err, EIO, "%.*s", (int)strcspn(at, "\n"), at);
	return fail(err, ENOENT, "no server has it");
}

static int note_progress(debuginfod_client *client, long received, UNUSED long total)
{
	*(long *)debuginfod_get_user_data(client) = received;
	return 0;
}

int debuginfod_download(enum file_role role, struct bytes build_id, uint64_t max_bytes,
			struct symd_error *err)
{
	OWNED(debuginfod_client) client = debuginfod_begin();
	AUTO_CLOSE int log_fd = memfd_create("log", MFD_CLOEXEC);
	if (!client || log_fd < 0)
		return fail_errno(err, "cannot start libdebuginfod");
	long received = 0;
	debuginfod_set_verbose_fd(client, log_fd);
	debuginfod_set_user_data(client, &received);
	debuginfod_set_progressfn(client, note_progress);

	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = -ECONNRESET;
	for (unsigned tries = 0; fd == -ECONNRESET && tries < MAX_TRIES; tries++)
		fd = (role == ROLE_MODULE ? debuginfod_find_executable : debuginfod_find_debuginfo)(
			client, build_id.data, (int)build_id.size, &path);
	if (fd == -ENOENT)
		return explain_absence(log_fd, err);
	/* A write that crosses the limit is only cut short, and raises no signal. */
	if (fd == -EIO && (uint64_t)received + CURL_MAX_WRITE_SIZE > max_bytes)
		fd = -EFBIG;
	if (fd < 0)
		return fail(err, -fd, "%s", strerror(fd == -ETIME ? ETIMEDOUT : -fd));

	SCOPED(buffer) target = {0};
	buffer_printf(&target, "%s/" DOWNLOAD_NAME, getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR));
	if (rename(path, buffer_text(&target)) < 0)
		return fail(err, EIO, "cannot rename %s: %s", path, strerror(errno));
	return 0;
}
