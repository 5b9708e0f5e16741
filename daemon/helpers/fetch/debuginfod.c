#include "daemon/helpers/fetch/debuginfod.h"

#include <curl/curl.h>
#include <elfutils/debuginfod.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"
#include "daemon/helpers/channel.h"

#define MAX_LOG_BYTES MIB
#define MAX_REDIRECTS 20
#define MAX_TRIES 2

DEFINE_OWNED(debuginfod_client, debuginfod_end);

struct file_query {
	enum file_role role;
	struct bytes build_id;
	uint64_t max_bytes;

	int log_fd;
	struct buffer log; /* as far as it has been read */
	long received;
	bool was_redirected_too_often;
};

static void file_query_clear(struct file_query *query)
{
	close_owned(&query->log_fd);
	buffer_clear(&query->log);
}

static const char *after(const char *text, const char *marker)
{
	const char *found = strstr(text, marker);
	return found ? found + strlen(marker) : NULL;
}

static const char *read_log(struct file_query *query)
{
	struct buffer *log = &query->log;
	for (uint8_t *to; log->size < MAX_LOG_BYTES && (to = buffer_reserve(log, 4 * KIB));) {
		ssize_t size = pread(query->log_fd, to, 4 * KIB, (off_t)log->size);
		if (size <= 0)
			break;
		log->size += (size_t)size;
	}
	return buffer_text(log);
}

static unsigned count_redirects(const char *log)
{
	unsigned count = 0;
	for (const char *at = log; (at = after(at, "header HTTP/"));)
		count += starts_with(strchrnul(at, ' '), " 3");
	return count;
}

/* libdebuginfod follows redirects without end, and only its log shows them. */
static int note_progress(debuginfod_client *client, long received, UNUSED long total)
{
	struct file_query *query = debuginfod_get_user_data(client);
	query->received = received;
	if (!debuginfod_get_url(client))
		query->was_redirected_too_often = count_redirects(read_log(query)) > MAX_REDIRECTS;
	return query->was_redirected_too_often;
}

/* libdebuginfod gives ENOENT for most failures, and only its log tells a 503 or a broken transfer
 * from a 404. */
static int explain_absence(const char *log, struct symd_error *err)
{
	for (const char *at = log; (at = after(at, "returned error: "));)
		if (!starts_with(at, "404"))
			return fail(err, EIO, "the server answered %.3s", at);
	for (const char *at = log; (at = after(at, "server response "));) {
		if (starts_with(at, curl_easy_strerror(CURLE_OK)))
			return fail(err, EIO, "the server's answer holds no file");
		if (!starts_with(at, curl_easy_strerror(CURLE_HTTP_RETURNED_ERROR)) &&
		    !starts_with(at, curl_easy_strerror(CURLE_FILE_COULDNT_READ_FILE)))
			return fail(err, EIO, "%.*s", (int)strcspn(at, "\n"), at);
	}
	return fail(err, ENOENT, "no server has it");
}

static int explain_failure(struct file_query *query, int r, struct symd_error *err)
{
	if (query->was_redirected_too_often || r == -EMLINK)
		return fail(err, EMLINK, "the server redirects more than %d times", MAX_REDIRECTS);
	if (r == -ENOENT)
		return explain_absence(read_log(query), err);
	/* A write that crosses the limit is only cut short, and raises no signal. */
	if (r == -EIO && (uint64_t)query->received + CURL_MAX_WRITE_SIZE > query->max_bytes)
		r = -EFBIG;
	return fail(err, -r, "%s", strerror(r == -ETIME ? ETIMEDOUT : -r));
}

/* Asks all the servers of $DEBUGINFOD_URLS at once. */
static int ask_servers(const struct file_query *wanted, struct symd_error *err)
{
	OWNED(debuginfod_client) client = debuginfod_begin();
	SCOPED(file_query) query = *wanted;
	query.log_fd = memfd_create("log", MFD_CLOEXEC);
	if (!client || query.log_fd < 0)
		return fail(err, EIO, "cannot start libdebuginfod: %s", strerror(errno));
	debuginfod_set_verbose_fd(client, query.log_fd);
	debuginfod_set_user_data(client, &query);
	debuginfod_set_progressfn(client, note_progress);

	AUTO_FREE char *path = NULL;
	AUTO_CLOSE int fd = -ECONNRESET;
	for (unsigned tries = 0; fd == -ECONNRESET && tries < MAX_TRIES; tries++)
		fd = (query.role == ROLE_MODULE ? debuginfod_find_executable
						: debuginfod_find_debuginfo)(
			client, query.build_id.data, (int)query.build_id.size, &path);
	if (fd < 0)
		return explain_failure(&query, fd, err);

	SCOPED(buffer) target = {0};
	buffer_printf(&target, "%s/" DOWNLOAD_NAME, getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR));
	if (rename(path, buffer_text(&target)) < 0)
		return fail(err, EIO, "cannot rename %s: %s", path, strerror(errno));
	return 0;
}

/* libdebuginfod has noted the last failure as a miss, in the build id's folder. */
static int ask_again(const struct file_query *query, const char *policy, const char *url)
{
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) urls = {0};
	buffer_printf(&folder, "%s/", getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR));
	text_append_hex(&folder, query->build_id);
	buffer_printf(&urls, "%s %s", policy, url);
	if (folder.failed || setenv(DEBUGINFOD_URLS_ENV_VAR, buffer_text(&urls), true) < 0)
		return -ENOMEM;
	remove_tree(buffer_text(&folder));
	return ask_servers(query, NULL);
}

/* A word such as "ima:enforcing" holds for the URLs after it. */
static bool one_server_has_it(const struct file_query *query)
{
	const char *variable = getenv(DEBUGINFOD_URLS_ENV_VAR), *policy = "";
	AUTO_FREE char *urls = variable && strchr(variable, ' ') ? strdup(variable) : NULL;
	for (char *rest = urls, *word; (word = strsep(&rest, " "));)
		if (starts_with(word, "ima:"))
			policy = word;
		else if (*word && ask_again(query, policy, word) == 0)
			return true;
	return false;
}

int debuginfod_download(enum file_role role, struct bytes build_id, uint64_t max_bytes,
			struct symd_error *err)
{
	struct file_query query = {.role = role, .build_id = build_id, .max_bytes = max_bytes};
	int r = ask_servers(&query, err);
	/* To end one server's redirects was to end the questions to all. */
	return r == -EMLINK && one_server_has_it(&query) ? 0 : r;
}
