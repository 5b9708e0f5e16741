#include "libsymd/transport/server.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <sys/random.h>

#include "base/io.h"
#include "base/text.h"
#include "proto/routes.h"

/* Enough to keep a replica's workers busy while replies are being read. */
#define WINDOW 4
#define CONNECT_TIMEOUT_MS 5000L
#define MAX_TRIES 8
#define FIRST_PAUSE_MS 25
#define MAX_RETRY_AFTER_S 10
/* A replica is silent while it moves a file to the bucket. */
#define UPLOAD_SILENCE_S 900L
#define LIBCURL_SONAME "libcurl.so.4"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_perform) X(easy_setopt) X(easy_strerror) \
	X(multi_add_handle) X(multi_cleanup) X(multi_info_read) X(multi_init) X(multi_perform) \
	X(multi_poll) X(multi_remove_handle) X(slist_append) X(slist_free_all)
/* clang-format on */

struct libcurl {
#define LIBCURL_MEMBER(name) TYPEOF(curl_##name) * (name);
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

/* A handle, and the call that it is at. */
struct http_transfer {
	CURL *handle;
	struct client_call *call; /* NULL while it is free */
	bool is_running;
	unsigned tries;
	uint64_t due_ms; /* of the next try */
	struct buffer request;
	struct buffer reply;
	char problem[CURL_ERROR_SIZE];
};

struct server {
	struct libcurl curl;
	char *url;
	struct curl_slist *headers;
	uint32_t patience_ms;
	CURLM *multi;
	pid_t owner; /* the process that made `multi` */
	struct http_transfer transfers[WINDOW];
};

/* ---- Opening and closing ---- */

/* Only a client of a server loads it, and it then stays loaded. Linking it and its TLS library
 * would cost every other program several milliseconds at each start. */
static int libcurl_load(struct libcurl *ret, struct symd_error *err)
{
#define LIBCURL_ROW(name) {"curl_" #name, offsetof(struct libcurl, name)},
	static const struct {
		const char *name;
		size_t offset;
	} functions[] = {LIBCURL_FUNCTIONS(LIBCURL_ROW)};

	void *library = dlopen(LIBCURL_SONAME, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
	for (size_t i = 0; i < COUNT_OF(functions); i++) {
		void *function = library ? dlsym(library, functions[i].name) : NULL;
		if (!function)
			return fail(err, ELIBACC, "talking to a server needs libcurl: %s",
				    dlerror());
		memcpy((char *)ret + functions[i].offset, &function, sizeof(function));
	}
	dlclose(library);
	return 0;
}

static bool add_header(struct server *server, const char *line)
{
	struct curl_slist *headers =
		*line ? server->curl.slist_append(server->headers, line) : NULL;
	if (headers)
		server->headers = headers;
	return headers;
}

static int add_token(struct server *server, struct bytes token, struct symd_error *err)
{
	for (size_t i = 0; i < token.size; i++)
		if (!isgraph(token.data[i]))
			return fail(err, EINVAL, "the token must be one word of ASCII");

	SCOPED(buffer) line = {0};
	buffer_printf(&line, "Authorization: Bearer %.*s", (int)token.size,
		      (const char *)token.data);
	if (token.size && !add_header(server, buffer_text(&line)))
		return fail_memory(err, "connecting");
	return 0;
}

static int take_url(struct server *server, struct bytes given, struct symd_error *err)
{
	const char *url = (const char *)given.data;
	bool is_http = strncasecmp(url, "http://", 7) == 0 || strncasecmp(url, "https://", 8) == 0;
	if ((!is_http && strstr(url, "://")) || strcspn(url, "@?# ") < given.size)
		return fail(err, EINVAL,
			    "a server's URL has the form http[s]://HOST[:PORT][/PATH]");
	int length = (int)given.size;
	while (length && url[length - 1] == '/')
		length--;
	if (asprintf(&server->url, "%s%.*s", is_http ? "" : "http://", length, url) >= 0)
		return 0;
	server->url = NULL;
	return fail_memory(err, "connecting");
}

int server_open(const char *url, const char *token, uint32_t patience_ms, struct server **ret,
		struct symd_error *err)
{
	OWNED(server) server = calloc(1, sizeof(*server));
	if (!server)
		return fail_memory(err, "connecting");
	server->patience_ms = patience_ms;

	int r = take_url(server, text_trim(url), err);
	if (r == 0)
		r = libcurl_load(&server->curl, err);
	if (r == 0 && token)
		r = add_token(server, text_trim(token), err);
	if (r < 0)
		return r;
	if (!add_header(server, "Content-Type: " PROTOBUF_MEDIA_TYPE) ||
	    !add_header(server, "Expect:"))
		return fail_memory(err, "connecting");
	*ret = MOVE(server);
	return 0;
}

/* After fork() the handles are left as they are: closing them would end the parent's sessions. */
static void drop_handles(struct server *server)
{
	bool are_ours = server->multi && server->owner == getpid();
	for (size_t i = 0; i < WINDOW; i++) {
		CURL *handle = MOVE(server->transfers[i].handle);
		if (are_ours)
			server->curl.easy_cleanup(handle);
	}
	if (are_ours)
		server->curl.multi_cleanup(server->multi);
	server->multi = NULL;
}

void server_close(struct server *server)
{
	if (!server)
		return;
	drop_handles(server);
	for (size_t i = 0; i < WINDOW; i++) {
		buffer_clear(&server->transfers[i].request);
		buffer_clear(&server->transfers[i].reply);
	}
	if (server->headers)
		server->curl.slist_free_all(server->headers);
	free(server->url);
	free(server);
}

const char *server_url(const struct server *server)
{
	return server->url;
}

/* ---- Sending ---- */

static size_t take_bytes(char *data, UNUSED size_t one, size_t size, void *reply)
{
	struct buffer *buffer = reply;
	buffer_append(buffer, data, size);
	return buffer->failed || buffer->size > MAX_REPLY_BYTES ? 0 : size;
}

static bool make_handle(struct server *server, struct http_transfer *t)
{
	const struct libcurl *curl = &server->curl;
	if (t->handle || !(t->handle = curl->easy_init()))
		return t->handle;
	curl->easy_setopt(t->handle, CURLOPT_USERAGENT, "libsymd/" SYMD_VERSION);
	curl->easy_setopt(t->handle, CURLOPT_HTTPHEADER, server->headers);
	curl->easy_setopt(t->handle, CURLOPT_NOSIGNAL, 1L);
	curl->easy_setopt(t->handle, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl->easy_setopt(t->handle, CURLOPT_TIMEOUT_MS, (long)server->patience_ms);
	curl->easy_setopt(t->handle, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
	curl->easy_setopt(t->handle, CURLOPT_ERRORBUFFER, t->problem);
	curl->easy_setopt(t->handle, CURLOPT_WRITEFUNCTION, take_bytes);
	curl->easy_setopt(t->handle, CURLOPT_WRITEDATA, &t->reply);
	if (secure_getenv("SSL_CERT_FILE"))
		curl->easy_setopt(t->handle, CURLOPT_CAINFO, secure_getenv("SSL_CERT_FILE"));
	return true;
}

static int assign(struct server *server, struct http_transfer *t, struct client_call *call,
		  struct symd_error *err)
{
	const char *route = route_name(call->request.body_case);
	if (!route)
		return fail(err, EOPNOTSUPP, "this needs a local daemon, not the server %s",
			    server->url);

	struct bytes module = route_module(&call->request);
	SCOPED(buffer) url = {0};
	buffer_printf(&url, "%s/v1%s", server->url, module.size ? "/modules/" : "");
	text_append_hex(&url, module);
	buffer_printf(&url, "/%s", route);
	t->request.size = 0;
	t->request.failed = false;
	int r = frame_append(&t->request, &call->request.base, MAX_REQUEST_BYTES, err);
	if (r < 0)
		return r;
	if (!make_handle(server, t) || url.failed ||
	    server->curl.easy_setopt(t->handle, CURLOPT_URL, buffer_text(&url)) != CURLE_OK)
		return fail_memory(err, "making a request");

	server->curl.easy_setopt(t->handle, CURLOPT_POSTFIELDS,
				 t->request.data + FRAME_PREFIX_SIZE);
	server->curl.easy_setopt(t->handle, CURLOPT_POSTFIELDSIZE,
				 (long)(t->request.size - FRAME_PREFIX_SIZE));
	t->call = call;
	t->tries = 0;
	t->due_ms = 0;
	return 0;
}

static int send_if_due(struct server *server, struct http_transfer *t, struct symd_error *err)
{
	if (!t->call || t->is_running || monotonic_ms() < t->due_ms)
		return 0;
	t->reply.size = 0;
	t->reply.failed = false;
	t->tries++;
	t->is_running = server->curl.multi_add_handle(server->multi, t->handle) == CURLM_OK;
	return t->is_running ? 0 : fail_memory(err, "making a request");
}

static void stop(struct server *server, struct http_transfer *t)
{
	if (t->is_running)
		server->curl.multi_remove_handle(server->multi, t->handle);
	t->is_running = false;
}

/* ---- Replies ---- */

static bool is_worth_repeating(CURLcode code, long status)
{
	if (code == CURLE_OK)
		return status == 408 || status == 429 || (status >= 502 && status <= 504);
	return code == CURLE_COULDNT_CONNECT || code == CURLE_SEND_ERROR ||
	       code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING ||
	       code == CURLE_PARTIAL_FILE || code == CURLE_OPERATION_TIMEDOUT ||
	       code == CURLE_HTTP2_STREAM;
}

/* Up to half as long again, so that clients that were turned away together return apart. */
static uint64_t pause_ms(const struct server *server, const struct http_transfer *t)
{
	curl_off_t asked_s = 0;
	server->curl.easy_getinfo(t->handle, CURLINFO_RETRY_AFTER, &asked_s);
	uint64_t least_ms = MAX((uint64_t)FIRST_PAUSE_MS << (t->tries - 1),
				MIN((uint64_t)asked_s, MAX_RETRY_AFTER_S) * 1000);
	uint8_t chance = 0;
	return least_ms + (getrandom(&chance, 1, GRND_NONBLOCK) == 1 ? least_ms * chance / 512 : 0);
}

/* Fails if the server has refused. Gives NULL for a body that is no message. */
static int unpack_reply(struct server *server, struct http_transfer *t, long status,
			struct arena *arena, const Symd__Reply **ret, struct symd_error *err)
{
	const Symd__Reply *reply;
	int r = frame_unpack(&symd__reply__descriptor, buffer_bytes(&t->reply), arena, &reply, err);
	if (r == -ENOMEM)
		return r;
	if (status == 401)
		return fail(err, EACCES, "%s wants %s token; set SYMD_TOKEN", server->url,
			    starts_with(server->headers->data, "Authorization") ? "another" : "a");
	if (r == 0 && reply->body_case == SYMD__REPLY__BODY_ERROR)
		return fail_within(err, refusal_of(reply->error, err), "%s", server->url);
	if (status != 200)
		return fail(err, EPROTO, "%s answered with HTTP status %ld", server->url, status);
	*ret = r == 0 ? reply : NULL;
	return 0;
}

static int take_reply(struct server *server, struct http_transfer *t, long status,
		      struct arena *arena, struct symd_error *err)
{
	const Symd__Reply *reply;
	struct client_call *call = MOVE(t->call);
	int r = unpack_reply(server, t, status, arena, &reply, err);
	if (r < 0)
		return r;
	if (!reply || (int)reply->body_case != (int)call->request.body_case || reply->fd_count)
		return fail(err, EPROTO, "%s does not answer as symd does", server->url);
	call->reply = reply;
	return 0;
}

static int fail_transfer(const struct server *server, const struct http_transfer *t, CURLcode code,
			 struct symd_error *err)
{
	return fail(err, code == CURLE_OPERATION_TIMEDOUT ? ETIMEDOUT : ECONNREFUSED,
		    "cannot talk to %s: %s", server->url,
		    *t->problem ? t->problem : server->curl.easy_strerror(code));
}

static int finish(struct server *server, struct http_transfer *t, CURLcode code,
		  struct arena *arena, struct symd_error *err)
{
	long status = 0;
	server->curl.easy_getinfo(t->handle, CURLINFO_RESPONSE_CODE, &status);
	stop(server, t);
	/* A request that timed out has used up the caller's patience once already. */
	unsigned most_tries = code == CURLE_OPERATION_TIMEDOUT ? 2 : MAX_TRIES;
	if (is_worth_repeating(code, status) && t->tries < most_tries) {
		t->due_ms = monotonic_ms() + pause_ms(server, t);
		return 0;
	}
	return code == CURLE_OK ? take_reply(server, t, status, arena, err)
				: fail_transfer(server, t, code, err);
}

/* Moves bytes, and waits for more unless a transfer has ended. */
static int take_turn(struct server *server, struct arena *arena, struct symd_error *err)
{
	int count, r = 0;
	if (server->curl.multi_perform(server->multi, &count) != CURLM_OK)
		return fail_memory(err, "talking to a server");

	uint64_t wait_ms = 1000, now_ms = monotonic_ms();
	for (CURLMsg *message;
	     r == 0 && (message = server->curl.multi_info_read(server->multi, &count));) {
		struct http_transfer *t = server->transfers;
		while (t->handle != message->easy_handle)
			t++;
		r = finish(server, t, message->data.result, arena, err);
		wait_ms = 0;
	}
	for (const struct http_transfer *t = server->transfers; t < server->transfers + WINDOW; t++)
		if (t->call && !t->is_running)
			wait_ms = MIN(wait_ms, t->due_ms - MIN(t->due_ms, now_ms));
	if (r == 0 && wait_ms)
		server->curl.multi_poll(server->multi, NULL, 0, (int)wait_ms, NULL);
	return r;
}

static int run_calls(struct server *server, struct client_call *next, const struct client_call *end,
		     struct arena *arena, struct symd_error *err)
{
	for (;;) {
		bool is_busy = false;
		for (struct http_transfer *t = server->transfers; t < server->transfers + WINDOW;
		     t++) {
			while (next < end && next->reply)
				next++;
			int r = !t->call && next < end ? assign(server, t, next++, err) : 0;
			if (r < 0 || (r = send_if_due(server, t, err)) < 0)
				return r;
			is_busy |= t->call != NULL;
		}
		int r = is_busy ? take_turn(server, arena, err) : 0;
		if (r < 0 || !is_busy)
			return r;
	}
}

int server_call(struct server *server, struct client_call *calls, size_t count, struct arena *arena,
		struct symd_error *err)
{
	if (!server->multi || server->owner != getpid()) {
		drop_handles(server);
		server->owner = getpid();
		if (!(server->multi = server->curl.multi_init()))
			return fail_memory(err, "connecting");
	}

	int r = count ? run_calls(server, calls, calls + count, arena, err) : 0;
	for (struct http_transfer *t = server->transfers; t < server->transfers + WINDOW; t++) {
		stop(server, t);
		t->call = NULL;
	}
	return r;
}

/* ---- Uploading and withdrawing ---- */

struct change {
	struct server *server;
	struct http_transfer transfer;
	int fd; /* of the body */
	off_t offset;
};

static void change_clear(struct change *change)
{
	change->server->curl.easy_cleanup(change->transfer.handle);
	buffer_clear(&change->transfer.reply);
}

static size_t give_bytes(char *data, UNUSED size_t one, size_t room, void *context)
{
	struct change *change = context;
	ssize_t size = pread(change->fd, data, room, change->offset);
	change->offset += MAX(size, 0);
	return size <= 0 ? CURL_READFUNC_ABORT : (size_t)size;
}

static int change_begin(struct change *change, const char *path, struct symd_error *err)
{
	const struct libcurl *curl = &change->server->curl;
	struct http_transfer *t = &change->transfer;
	SCOPED(buffer) url = {0};
	buffer_printf(&url, "%s/v1/%s", change->server->url, path);
	if (!*path || !*buffer_text(&url) || !make_handle(change->server, t) ||
	    curl->easy_setopt(t->handle, CURLOPT_URL, buffer_text(&url)) != CURLE_OK)
		return fail_memory(err, "making a request");
	curl->easy_setopt(t->handle, CURLOPT_TIMEOUT_MS, 0L);
	curl->easy_setopt(t->handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl->easy_setopt(t->handle, CURLOPT_LOW_SPEED_TIME, UPLOAD_SILENCE_S);
	curl->easy_setopt(t->handle, CURLOPT_FORBID_REUSE, 1L);
	return 0;
}

/* Any web server may say 200 to a PUT, and the caller is about to delete the file. */
static int change_send(struct change *change, struct symd_error *err)
{
	struct server *server = change->server;
	struct http_transfer *t = &change->transfer;
	CURLcode code;
	long status = 0;
	do {
		if (t->tries)
			usleep((useconds_t)pause_ms(server, t) * 1000);
		t->reply.size = 0;
		change->offset = 0;
		code = server->curl.easy_perform(t->handle);
		server->curl.easy_getinfo(t->handle, CURLINFO_RESPONSE_CODE, &status);
	} while (is_worth_repeating(code, status) && ++t->tries < MAX_TRIES);
	if (code != CURLE_OK)
		return fail_transfer(server, t, code, err);
	if (status == 200 && starts_with(buffer_text(&t->reply), "{\"build_id\":"))
		return 0;

	SCOPED(arena) arena = {0};
	const Symd__Reply *reply;
	int r = unpack_reply(server, t, status, &arena, &reply, err);
	return r < 0 ? r : fail(err, EPROTO, "%s does not answer as symd does", server->url);
}

int server_upload(struct server *server, int fd, uint64_t size, bool waits, struct symd_error *err)
{
	SCOPED(change) change = {.server = server, .fd = fd};
	int r = change_begin(&change, waits ? "files" : "files?wait=false", err);
	if (r < 0)
		return r;

	/* So that a refusal comes before the body. */
	struct curl_slist headers = {.data = (char *)"Expect: 100-continue",
				     .next = server->headers};
	CURL *handle = change.transfer.handle;
	server->curl.easy_setopt(handle, CURLOPT_HTTPHEADER, &headers);
	server->curl.easy_setopt(handle, CURLOPT_UPLOAD, 1L);
	server->curl.easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)size);
	server->curl.easy_setopt(handle, CURLOPT_READFUNCTION, give_bytes);
	server->curl.easy_setopt(handle, CURLOPT_READDATA, &change);
	return change_send(&change, err);
}

int server_withdraw(struct server *server, struct bytes build_id, struct symd_error *err)
{
	SCOPED(buffer) path = {0};
	buffer_append_text(&path, "modules/");
	text_append_hex(&path, build_id);
	SCOPED(change) change = {.server = server, .fd = -1};
	int r = change_begin(&change, buffer_text(&path), err);
	if (r < 0)
		return r;
	server->curl.easy_setopt(change.transfer.handle, CURLOPT_CUSTOMREQUEST, "DELETE");
	return change_send(&change, err);
}
