#include "daemon/helpers/fetch/s3.h"

#include <nettle/base64.h>
#include <nettle/md5.h>
#include <sys/random.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/helpers/channel.h"
#include "daemon/helpers/fetch/credentials.h"

#define CONNECT_TIMEOUT_S 5L
#define STALL_TIMEOUT_S 15L
#define STALL_BYTES_A_SECOND 1024L
#define MAX_TRIES 5
#define FIRST_PAUSE_MS 100U
#define MAX_RETRY_AFTER_S 5
#define MAX_PAGES 10000
#define MAX_LISTING_BYTES (64 * MIB)
#define MAX_DOCUMENT_BYTES (2 * MIB)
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
	SCOPED(buffer) line = {0};
	buffer_printf(&line, "%s: %s", name, value);
	struct curl_slist *headers =
		line.failed ? NULL : curl_slist_append(s3->headers, buffer_text(&line));
	if (headers)
		s3->headers = headers;
	return headers;
}

/* The keys are read for each try, since temporary ones are renewed while a transfer runs. */
static int set_headers(struct s3 *s3, struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	struct credentials keys;
	int r = credentials_find(&arena, &keys, err);
	if (r < 0)
		return r;

	curl_slist_free_all(MOVE(s3->headers));
	const char *scope = arena_printf(&arena, "aws:amz:%s:s3", getenv("AWS_REGION"));
	/* S3 needs x-amz-content-sha256, and curl 7.88 does not add it. */
	if (!scope || (s3->source >= 0 && !add_header(s3, "Content-MD5", s3->source_md5)) ||
	    (keys.id && !add_header(s3, "x-amz-content-sha256", "UNSIGNED-PAYLOAD")) ||
	    (keys.id && keys.token && !add_header(s3, "x-amz-security-token", keys.token)))
		return fail_memory(err, "signing a request");
	curl_easy_setopt(s3->curl, CURLOPT_HTTPHEADER, s3->headers);
	if (!keys.id)
		return 0;

	curl_easy_setopt(s3->curl, CURLOPT_USERNAME, keys.id);
	curl_easy_setopt(s3->curl, CURLOPT_PASSWORD, keys.key);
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

/* In a virtual-host URL, what looked like the bucket's name is a part of the prefix. An object has
 * the same URL either way, and only listings differ. */
static bool move_bucket_to_prefix(struct s3 *s3)
{
	const char *slash = strrchr(s3->bucket_url, '/');
	const char *prefix = arena_printf(&s3->strings, "%s/%s", slash + 1, s3->prefix);
	const char *url =
		arena_string(&s3->strings, s3->bucket_url, (size_t)(slash - s3->bucket_url));
	if (!prefix || !url)
		return false;
	s3->prefix = prefix;
	s3->bucket_url = url;
	s3->host_is_bucket = true;
	return true;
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
	return 0;
}

/* ---- Requests ---- */

/* What follows the tag in `text`, or NULL. */
static const char *after_tag(const char *text, const char *tag)
{
	const char *at = strstr(text, tag);
	return at ? at + strlen(tag) : NULL;
}

/* Only the code: the rest of an error document can repeat the key's id and the token. */
static const char *error_code(struct s3 *s3)
{
	const char *code = after_tag(buffer_text(&s3->document), "<Code>");
	return code ? code : "";
}

static bool has_code(struct s3 *s3, const char *code)
{
	return starts_with(error_code(s3), code) && error_code(s3)[strlen(code)] == '<';
}

static const char *remedy(struct s3 *s3, long status)
{
	if (has_code(s3, "InvalidObjectState"))
		return "; the object is archived";
	if (has_code(s3, "ExpiredToken"))
		return "; renew the credentials";
	return status == 401 || status == 403 ? "; check the credentials and the region" : "";
}

/* An object may be archived, encrypted with another key or lost, while the bucket is well. */
static int errno_of_status(const struct s3 *s3, long status)
{
	if (s3->sink < 0 || status == 429 || status > 500)
		return EIO;
	return status == 404 ? ENOENT : EREMOTEIO;
}

static int explain_status(struct s3 *s3, long status, struct symd_error *err)
{
	const char *code = error_code(s3);
	int length = (int)MIN(strspn(code, LETTERS), 48);
	return fail(err, errno_of_status(s3, status), "the server answered %ld%s%.*s%s", status,
		    length ? " " : "", length, code, remedy(s3, status));
}

static bool is_worth_repeating(struct s3 *s3, CURLcode code)
{
	long status = status_of(s3);
	if (code == CURLE_OK)
		return (status >= 500 && status != 501) || status == 408 || status == 429 ||
		       has_code(s3, "BadDigest") || has_code(s3, "RequestTimeout") ||
		       has_code(s3, "OperationAborted") || has_code(s3, "ExpiredToken");
	return code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING ||
	       code == CURLE_PARTIAL_FILE || code == CURLE_SEND_FAIL_REWIND;
}

/* The pause doubles, and half of it is left to chance, so that replicas do not return together. */
static void pause_after(struct s3 *s3, unsigned tries)
{
	curl_off_t asked_s = 0;
	curl_easy_getinfo(s3->curl, CURLINFO_RETRY_AFTER, &asked_s);
	unsigned asked_ms = (unsigned)MIN(MAX(asked_s, 0), MAX_RETRY_AFTER_S) * 1000;
	unsigned half_ms = (FIRST_PAUSE_MS << (tries - 1)) / 2, chance;
	if (getentropy(&chance, sizeof(chance)) < 0)
		chance = 0;
	usleep((MAX(half_ms, asked_ms) + chance % half_ms) * 1000);
}

/* Sets `may_repeat` if the failure may pass. */
static int try_once(struct s3 *s3, bool *may_repeat, struct symd_error *err)
{
	s3->offset = 0;
	s3->file_error = 0;
	buffer_clear(&s3->document);
	int r = set_headers(s3, err);
	*may_repeat = r == -EAGAIN;
	if (r < 0)
		return fail(err, EIO, "%s", err->message);
	if (s3->sink >= 0 && (ftruncate(s3->sink, 0) < 0 || lseek(s3->sink, 0, SEEK_SET) < 0))
		return fail_errno(err, "cannot write a part");

	CURLcode code = curl_easy_perform(s3->curl);
	if (s3->file_error)
		return fail(err, s3->file_error, "cannot write a part: %s",
			    strerror(s3->file_error));
	*may_repeat = is_worth_repeating(s3, code);
	if (code != CURLE_OK)
		return fail(err, EIO, "%s", *s3->problem ? s3->problem : curl_easy_strerror(code));
	long status = status_of(s3);
	bool is_done = status == 200 || (status == 204 && s3->sink < 0);
	return is_done ? 0 : explain_status(s3, status, err);
}

static int perform(struct s3 *s3, const char *url, int source, int sink, struct symd_error *err)
{
	if (!url)
		return fail_memory(err, "making a request");
	curl_easy_setopt(s3->curl, CURLOPT_URL, url);
	curl_easy_setopt(s3->curl, CURLOPT_UPLOAD, (long)(source >= 0));
	s3->source = source;
	s3->sink = sink;

	for (unsigned tries = 1;; tries++) {
		bool may_repeat;
		int r = try_once(s3, &may_repeat, err);
		if (r == 0 || !may_repeat || tries == MAX_TRIES)
			return r;
		pause_after(s3, tries);
	}
}

/* ---- Listings ---- */

static const char *escape(struct s3 *s3, const char *text)
{
	char *escaped = text ? curl_easy_escape(s3->curl, text, 0) : NULL;
	const char *copy = escaped ? arena_string(&s3->strings, escaped, strlen(escaped)) : NULL;
	curl_free(escaped);
	return copy;
}

struct s3_listing {
	const char *start;   /* of the keys */
	const char *after;   /* a key, or empty */
	struct buffer token; /* that leads to the next page */
	unsigned page_count;
};

static void s3_listing_clear(struct s3_listing *listing)
{
	buffer_clear(&listing->token);
}

static const char *escape_key(struct s3 *s3, const char *key)
{
	return escape(s3, arena_printf(&s3->strings, "%s%s", s3->prefix, key));
}

/* curl 7.88 signs a query as it stands, so it is written in canonical form: sorted and escaped. */
static const char *listing_url(struct s3 *s3, struct s3_listing *listing)
{
	const char *prefix = escape_key(s3, listing->start);
	const char *token = escape(s3, buffer_text(&listing->token));
	const char *after =
		*listing->after && !listing->token.size ? escape_key(s3, listing->after) : "";
	if (!prefix || !token || !after)
		return NULL;
	return arena_printf(&s3->strings, "%s%s?%s%s%slist-type=2&prefix=%s%s%s", s3->bucket_url,
			    s3->host_is_bucket ? "/" : "", *token ? "continuation-token=" : "",
			    token, *token ? "&" : "", prefix, *after ? "&start-after=" : "", after);
}

/* A server that takes the bucket's name for a key has found the bucket by its host. */
static int get_page(struct s3 *s3, struct s3_listing *listing, struct symd_error *err)
{
	int r = perform(s3, listing_url(s3, listing), -1, -1, err);
	if (r < 0 && !s3->host_is_bucket && has_code(s3, "NoSuchKey") && move_bucket_to_prefix(s3))
		r = perform(s3, listing_url(s3, listing), -1, -1, err);
	return r;
}

/* Appends the text of an XML element, which starts at `at`. */
static void append_element(struct buffer *out, const char *at)
{
	static const char *const entities[][2] = {
		{"&amp;", "&"},  {"&lt;", "<"},   {"&gt;", ">"},  {"&quot;", "\""},
		{"&#34;", "\""}, {"&apos;", "'"}, {"&#39;", "'"},
	};
	while (*at && *at != '<') {
		size_t i = 0;
		while (i < COUNT_OF(entities) && !starts_with(at, entities[i][0]))
			i++;
		buffer_append(out, i < COUNT_OF(entities) ? entities[i][1] : at, 1);
		at += i < COUNT_OF(entities) ? strlen(entities[i][0]) : 1;
	}
}

/* Replaces `token` with that of the next page, or empties it after the last. */
static int find_next_page(const char *page, struct buffer *token, struct symd_error *err)
{
	SCOPED(buffer) previous = *token;
	*token = (struct buffer){0};
	if (!strstr(page, "<IsTruncated>true<"))
		return 0;
	const char *at = after_tag(page, "<NextContinuationToken>");
	append_element(token, at ? at : "");
	if (token->failed)
		return fail_memory(err, "listing the bucket");
	if (!token->size || strcmp(buffer_text(token), buffer_text(&previous)) == 0)
		return fail(err, EIO, "the server cuts its listing short, and gives no way on");
	return 0;
}

/* Returns 1, or 0 after the last page. A page may be empty though more follow. */
static int next_page(struct s3 *s3, struct s3_listing *listing, size_t listed_bytes,
		     const char **ret, struct symd_error *err)
{
	if (listing->page_count && !listing->token.size)
		return 0;
	if (listing->page_count++ == MAX_PAGES || listed_bytes > MAX_LISTING_BYTES)
		return fail(err, EIO, "the server's listing does not end");
	int r = start(s3, err);
	if (r < 0 || (r = get_page(s3, listing, err)) < 0)
		return r;

	*ret = after_tag(buffer_text(&s3->document), "<ListBucketResult");
	if (!*ret || !strstr(*ret, "</ListBucketResult>"))
		return fail(err, EIO, "the server's answer is not a listing of a bucket");
	r = find_next_page(*ret, &listing->token, err);
	return r < 0 ? r : 1;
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

static void append_names(const char *at, const char *folder, struct buffer *names)
{
	while ((at = after_tag(at, "<Key>"))) {
		const char *end = strchrnul(at, '<');
		const char *slash = slash_before_name(at, (size_t)(end - at), folder);
		if (slash)
			buffer_append_string(names, slash + 1, strcspn(slash + 1, "/<"));
	}
}

int s3_list(struct s3 *s3, const char *folder, struct buffer *names, struct symd_error *err)
{
	SCOPED(s3_listing) listing = {.start = folder, .after = ""};
	const char *page;
	int r;
	while ((r = next_page(s3, &listing, names->size, &page, err)) > 0)
		append_names(page, folder, names);
	return names->failed ? fail_memory(err, "listing the bucket") : r;
}

/* The text of an element of an entry; empty if there is none. */
static const char *entry_text(const char *entry, const char *tag, struct buffer *out)
{
	const char *end = strstr(entry, "</Contents>");
	const char *at = end ? memmem(entry, (size_t)(end - entry), tag, strlen(tag)) : NULL;
	out->size = 0;
	append_element(out, at ? at + strlen(tag) : "");
	return buffer_text(out);
}

/* Returns whether the entry is one that was asked for. */
static bool append_object(const struct s3 *s3, const struct s3_listing *listing, const char *entry,
			  struct buffer *out)
{
	SCOPED(buffer) text = {0};
	struct listed_object object = {
		.size = strtoull(entry_text(entry, "<Size>", &text), NULL, 10)};
	struct tm time = {0};
	if (strptime(entry_text(entry, "<LastModified>", &text), "%Y-%m-%dT%H:%M:%S", &time))
		object.time_s = (uint64_t)timegm(&time);
	const char *tag = entry_text(entry, "<ETag>", &text);
	object.version = hash_bytes(tag, strlen(tag)) + object.time_s;

	const char *key = entry_text(entry, "<Key>", &text);
	key += strnlen(key, strlen(s3->prefix));
	out->failed |= text.failed;
	if (!starts_with(key, listing->start) || strcmp(key, listing->after) <= 0)
		return false;
	buffer_append(out, &object, sizeof(object));
	buffer_append_string(out, key, strlen(key));
	return true;
}

int s3_browse(struct s3 *s3, const char *prefix, const char *after, size_t limit,
	      struct buffer *out, struct symd_error *err)
{
	SCOPED(s3_listing) listing = {.start = prefix, .after = after};
	const char *at;
	int r = 0;
	while (limit && (r = next_page(s3, &listing, out->size, &at, err)) > 0)
		while (limit && (at = after_tag(at, "<Contents>")))
			limit -= append_object(s3, &listing, at, out);
	return out->failed ? fail_memory(err, "listing the bucket") : MIN(r, 0);
}

/* ---- Objects ---- */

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
	off_t size = compute_md5(source, s3->source_md5);
	int r = size < 0 ? fail_errno(err, "cannot read a part") : start(s3, err);
	if (r < 0)
		return r;
	curl_easy_setopt(s3->curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
	return perform(s3, object_url(s3, key), source, -1, err);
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
