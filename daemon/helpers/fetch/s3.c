#include "daemon/helpers/fetch/s3.h"

#include <nettle/base64.h>
#include <nettle/md5.h>

#include "base/io.h"
#include "daemon/common/secret.h"

#define CONNECT_TIMEOUT_S 5L
#define STALL_TIMEOUT_S 15L
#define STALL_BYTES_A_SECOND 1024L
#define MAX_TRIES 3
#define MAX_PAGES 100
#define RETRY_PAUSE_US 100000
#define MAX_DOCUMENT_BYTES (2 * MIB)
#define MD5_HEADER "Content-MD5: "
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

void s3_clear(struct s3 *s3)
{
	curl_easy_cleanup(s3->curl);
	curl_slist_free_all(s3->headers);
	arena_clear(&s3->strings);
	buffer_clear(&s3->document);
}

static long status_of(const struct s3 *s3)
{
	long status = 0;
	curl_easy_getinfo(s3->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t take_bytes(char *data, UNUSED size_t one, size_t size, void *context)
{
	struct s3 *s3 = context;
	if (s3->sink >= 0 && status_of(s3) == 200) {
		s3->file_error = -write_all(s3->sink, data, size);
		return s3->file_error ? 0 : size;
	}
	buffer_append(&s3->document, data, size);
	return s3->document.failed || s3->document.size > MAX_DOCUMENT_BYTES ? 0 : size;
}

static size_t give_bytes(char *data, UNUSED size_t one, size_t room, void *context)
{
	struct s3 *s3 = context;
	ssize_t size = pread(s3->source, data, room, s3->offset);
	s3->offset += MAX(size, 0);
	return size < 0 ? CURL_READFUNC_ABORT : (size_t)size;
}

/* ---- Setting up ---- */

static bool add_header(struct s3 *s3, const char *name, const char *value)
{
	const char *line = arena_printf(&s3->strings, "%s: %s", name, value);
	struct curl_slist *headers = line ? curl_slist_append(s3->headers, line) : NULL;
	if (headers)
		s3->headers = headers;
	return headers;
}

static int set_credentials(struct s3 *s3, struct symd_error *err)
{
	const char *id = NULL, *key = NULL, *token = NULL;
	int r = secret_find("AWS_ACCESS_KEY_ID", "aws-access-key-id", &s3->strings, &id, err);
	if (r == 0)
		r = secret_find("AWS_SECRET_ACCESS_KEY", "aws-secret-access-key", &s3->strings,
				&key, err);
	if (r == 0)
		r = secret_find("AWS_SESSION_TOKEN", "aws-session-token", &s3->strings, &token,
				err);
	if (r < 0 || (!id && !key))
		return r;
	if (!id || !key)
		return fail(err, EINVAL, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together");

	/* S3 needs this header, and curl 7.88 does not add it. Uploads have Content-MD5. */
	const char *scope = arena_printf(&s3->strings, "aws:amz:%s:s3", getenv("AWS_REGION"));
	if (!scope || !add_header(s3, "x-amz-content-sha256", "UNSIGNED-PAYLOAD") ||
	    (token && !add_header(s3, "x-amz-security-token", token)))
		return fail_memory(err, "signing a request");
	curl_easy_setopt(s3->curl, CURLOPT_USERNAME, id);
	curl_easy_setopt(s3->curl, CURLOPT_PASSWORD, key);
	curl_easy_setopt(s3->curl, CURLOPT_HTTPHEADER, s3->headers);
	if (curl_easy_setopt(s3->curl, CURLOPT_AWS_SIGV4, scope) != CURLE_OK)
		return fail(err, ENOTSUP, "this libcurl cannot sign requests");
	return 0;
}

/* The daemon has checked the URL's form. */
static bool split_url(struct s3 *s3, const char *url)
{
	const char *bucket = strchr(strstr(url, "//") + 2, '/') + 1;
	const char *end = strchrnul(bucket, '/'), *prefix = end + strspn(end, "/");
	int length = (int)strlen(prefix);
	while (length && prefix[length - 1] == '/')
		length--;
	s3->prefix = arena_printf(&s3->strings, "%.*s%s", length, prefix, length ? "/" : "");
	s3->bucket_url = arena_string(&s3->strings, url, (size_t)(end - url));
	return s3->prefix && s3->bucket_url;
}

/* Redirects are not followed, so a signed request goes nowhere but to the bucket's host. */
static int start(struct s3 *s3, struct symd_error *err)
{
	if (s3->curl)
		return 0;
	const char *url = getenv("SYMD_BUCKET");
	if (!url)
		return fail(err, EINVAL, "there is no bucket");
	if (!split_url(s3, url) || !(s3->curl = curl_easy_init()))
		return fail_memory(err, "starting libcurl");

	CURL *curl = s3->curl;
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "symd/" SYMD_VERSION);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, s3->problem);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_A_SECOND);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CURL_MAX_READ_SIZE);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_bytes);
	curl_easy_setopt(curl, CURLOPT_READFUNCTION, give_bytes);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, s3);
	curl_easy_setopt(curl, CURLOPT_READDATA, s3);
	if (getenv("AWS_CA_BUNDLE"))
		curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("AWS_CA_BUNDLE"));

	int r = set_credentials(s3, err);
	if (r < 0)
		curl_easy_cleanup(MOVE(s3->curl));
	return r;
}

/* ---- Requests ---- */

/* Only the code: the rest of an error document can repeat the key's id and the token. */
static int explain_status(struct s3 *s3, long status, struct symd_error *err)
{
	const char *code = strstr(buffer_text(&s3->document), "<Code>");
	code = code ? code + strlen("<Code>") : "";
	int length = (int)MIN(strspn(code, LETTERS), 48);
	bool is_miss = status == 404 && s3->sink >= 0;
	return fail(err, is_miss ? ENOENT : EIO, "the server answered %ld%s%.*s%s", status,
		    length ? " " : "", length, code,
		    status == 401 || status == 403 ? "; check the credentials and the region" : "");
}

static bool is_worth_repeating(struct s3 *s3, CURLcode code)
{
	long status = status_of(s3);
	if (code == CURLE_OK)
		return status >= 500 || status == 429 ||
		       strstr(buffer_text(&s3->document), "<Code>BadDigest<");
	return code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING ||
	       code == CURLE_PARTIAL_FILE || code == CURLE_SEND_FAIL_REWIND;
}

static CURLcode try_once(struct s3 *s3)
{
	s3->offset = 0;
	s3->file_error = 0;
	buffer_clear(&s3->document);
	if (s3->sink >= 0 && (ftruncate(s3->sink, 0) < 0 || lseek(s3->sink, 0, SEEK_SET) < 0)) {
		s3->file_error = errno;
		return CURLE_WRITE_ERROR;
	}
	return curl_easy_perform(s3->curl);
}

static int perform(struct s3 *s3, const char *url, int source, int sink, struct symd_error *err)
{
	if (!url)
		return fail_memory(err, "making a request");
	curl_easy_setopt(s3->curl, CURLOPT_URL, url);
	curl_easy_setopt(s3->curl, CURLOPT_UPLOAD, (long)(source >= 0));
	s3->source = source;
	s3->sink = sink;

	CURLcode code = try_once(s3);
	for (unsigned tries = 1; tries < MAX_TRIES && is_worth_repeating(s3, code); tries++) {
		usleep(tries * RETRY_PAUSE_US);
		code = try_once(s3);
	}
	if (s3->file_error)
		return fail(err, s3->file_error, "cannot write a part: %s",
			    strerror(s3->file_error));
	if (code != CURLE_OK)
		return fail(err, EIO, "%s", *s3->problem ? s3->problem : curl_easy_strerror(code));
	long status = status_of(s3);
	bool is_done = status == 200 || (status == 204 && sink < 0);
	return is_done ? 0 : explain_status(s3, status, err);
}

static const char *escape(struct s3 *s3, const char *text, size_t length)
{
	char *escaped = text ? curl_easy_escape(s3->curl, text, (int)length) : NULL;
	const char *copy = escaped ? arena_string(&s3->strings, escaped, strlen(escaped)) : NULL;
	curl_free(escaped);
	return copy;
}

/* `token` leads to a later page, and ends at a tag. curl 7.88 signs a query as it stands,
 * so it is written in canonical form: sorted and escaped. */
static const char *listing_url(struct s3 *s3, const char *folder, const char *token)
{
	const char *prefix = escape(s3, arena_printf(&s3->strings, "%s%s", s3->prefix, folder), 0);
	if (!prefix)
		return NULL;
	if (!token)
		return arena_printf(&s3->strings, "%s?list-type=2&prefix=%s", s3->bucket_url,
				    prefix);
	token = escape(s3, token, strcspn(token, "<"));
	return token ? arena_printf(&s3->strings, "%s?continuation-token=%s&list-type=2&prefix=%s",
				    s3->bucket_url, token, prefix)
		     : NULL;
}

/* What follows the tag in `text`, or NULL. */
static const char *after_tag(const char *text, const char *tag)
{
	const char *at = strstr(text, tag);
	return at ? at + strlen(tag) : NULL;
}

/* Of an object in `folder`; or, if that ends with the start of a name, of a folder so named. */
static const char *slash_before_name(const char *key, size_t length, const char *folder)
{
	size_t folder_length = strlen(folder), start_length = strlen(basename(folder));
	if (start_length == 0)
		return memrchr(key, '/', length);
	const char *found = memmem(key, length, folder, folder_length);
	return found ? found + folder_length - start_length - 1 : NULL;
}

int s3_list(struct s3 *s3, const char *folder, struct buffer *names, struct symd_error *err)
{
	const char *token = NULL;
	int r = start(s3, err);
	for (unsigned page = 0; r == 0 && (page == 0 || token); page++) {
		if (page == MAX_PAGES)
			return fail(err, EIO, "the server's listing does not end");
		if ((r = perform(s3, listing_url(s3, folder, token), -1, -1, err)) < 0)
			return r;

		const char *at = after_tag(buffer_text(&s3->document), "<ListBucketResult");
		if (!at)
			return fail(err, EIO, "the server's answer is not a listing of a bucket");
		token = strstr(at, "<IsTruncated>true<") ? after_tag(at, "<NextContinuationToken>")
							 : NULL;
		while ((at = after_tag(at, "<Key>"))) {
			const char *end = strchrnul(at, '<');
			const char *slash = slash_before_name(at, (size_t)(end - at), folder);
			if (slash)
				buffer_append_string(names, slash + 1, strcspn(slash + 1, "/<"));
		}
	}
	return names->failed ? fail_memory(err, "listing the bucket") : r;
}

static const char *object_url(struct s3 *s3, const char *key)
{
	return arena_printf(&s3->strings, "%s/%s%s", s3->bucket_url, s3->prefix, key);
}

int s3_get(struct s3 *s3, const char *key, int sink, struct symd_error *err)
{
	int r = start(s3, err);
	return r < 0 ? r : perform(s3, object_url(s3, key), -1, sink, err);
}

/* Writes it in base 64, with no NUL. Returns the file's size, or -1. */
static off_t compute_md5(int fd, char *ret)
{
	struct md5_ctx md5;
	md5_init(&md5);
	uint8_t block[64 * KIB];
	off_t offset = 0;
	ssize_t size;
	for (; (size = pread(fd, block, sizeof(block), offset)) > 0; offset += size)
		md5_update(&md5, (size_t)size, block);
	md5_digest(&md5, MD5_DIGEST_SIZE, block);
	base64_encode_raw(ret, MD5_DIGEST_SIZE, block);
	return size < 0 ? -1 : offset;
}

/* Of S3's checksums, MD5 is the one that its imitations know too. */
int s3_put(struct s3 *s3, const char *key, int source, struct symd_error *err)
{
	char header[sizeof(MD5_HEADER) + BASE64_ENCODE_RAW_LENGTH((size_t)MD5_DIGEST_SIZE)] =
		MD5_HEADER;
	off_t size = compute_md5(source, header + strlen(MD5_HEADER));
	int r = size < 0 ? fail_errno(err, "cannot read a part") : start(s3, err);
	if (r < 0)
		return r;

	struct curl_slist headers = {.data = header, .next = s3->headers};
	curl_easy_setopt(s3->curl, CURLOPT_HTTPHEADER, &headers);
	curl_easy_setopt(s3->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
	r = perform(s3, object_url(s3, key), source, -1, err);
	curl_easy_setopt(s3->curl, CURLOPT_HTTPHEADER, s3->headers);
	return r;
}

int s3_delete(struct s3 *s3, const char *key, struct symd_error *err)
{
	int r = start(s3, err);
	if (r < 0)
		return r;
	curl_easy_setopt(s3->curl, CURLOPT_CUSTOMREQUEST, "DELETE");
	r = perform(s3, object_url(s3, key), -1, -1, err);
	curl_easy_setopt(s3->curl, CURLOPT_CUSTOMREQUEST, NULL);
	return status_of(s3) == 404 ? 0 : r;
}
