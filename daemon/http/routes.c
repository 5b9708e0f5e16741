#include "daemon/http/routes.h"

#include "daemon/http/access.h"
#include "daemon/http/calls.h"
#include "daemon/http/document_routes.h"
#include "daemon/http/reply.h"
#include "daemon/http/uploads.h"

static int answer_health(struct exchange *x, UNUSED struct symd_error *err)
{
	reply_with_text(x, "text/plain", "ok\n");
	return 0;
}

static int answer_readiness(struct exchange *x, struct symd_error *err)
{
	return x->server->loop->stopping ? fail(err, ESHUTDOWN, "the daemon is stopping")
					 : answer_health(x, err);
}

static int answer_metrics(struct exchange *x, UNUSED struct symd_error *err)
{
	SCOPED(buffer) text = {0};
	metrics_write(x->server, &text);
	reply_with_text(x, "text/plain; version=0.0.4", buffer_text(&text));
	return 0;
}

/* The first row that fits is taken, unless a later one has the same path and the request's method.
 * A route without methods checks them itself. */
static const struct route routes[] = {
	{"/healthz", "GET, HEAD", .needs_no_token = true, .answer = answer_health},
	{"/readyz", "GET, HEAD", .needs_no_token = true, .answer = answer_readiness},
	{"/metrics", "GET, HEAD", .answer = answer_metrics},
	{"/v1/files", "PUT", UPLOAD_ROUTE},
	{"/v1/files/*", "PUT", UPLOAD_ROUTE}, /* curl -T adds the file's name after a slash */
	{"/buildid/*/debuginfo", "GET, HEAD", "debuginfo", DEBUGINFOD_ROUTE},
	{"/buildid/*/executable", "GET, HEAD", "executable", DEBUGINFOD_ROUTE},
	{"/v1/modules", "GET, HEAD", "modules", .answer = listing_answer},
	{"/v1/modules/*", "GET, HEAD", CALL_ROUTE(call_begin_description)},
	{"/v1/modules/*", "DELETE", "withdraw", .writes = true, .answer = withdrawal_answer},
	{"/v1/modules/*/", "GET, HEAD", CALL_ROUTE(call_begin_description)},
	{"/v1/modules/*/*", NULL, CALL_ROUTE(call_begin_on_module)},
	{"/v1/minidump", "POST", "minidump", DOCUMENT_ROUTE(minidump_answer)},
	{"/v1/pprof", "POST", "pprof", DOCUMENT_ROUTE(profile_answer)},
	{"/symbolicate/v5", "POST", "symbolicate", DOCUMENT_ROUTE(symbolication_answer)},
	{"/v1/*", NULL, CALL_ROUTE(call_begin)},
};

static bool path_fits(const char *pattern, const char *path, struct bytes *ret_arguments)
{
	for (; *pattern; pattern++) {
		size_t length = *pattern == '*' ? strcspn(path, "/") : 1;
		if (*pattern == '*')
			*ret_arguments++ = bytes_of(path, length);
		else if (*pattern != *path)
			return false;
		path += length;
	}
	return !*path;
}

static int find_route(struct exchange *x, const char *path, struct symd_error *err)
{
	for (size_t i = 0; i < COUNT_OF(routes); i++) {
		struct bytes arguments[MAX_PATH_ARGUMENTS] = {0};
		if (!path_fits(routes[i].path, path, arguments))
			continue;
		if (x->route && (strcmp(x->route->path, routes[i].path) != 0 ||
				 !lists_method(routes[i].methods, x->method)))
			continue;
		x->route = &routes[i];
		for (size_t k = 0; k < MAX_PATH_ARGUMENTS && arguments[k].data; k++) {
			x->arguments[k] =
				arena_string(&x->arena, arguments[k].data, arguments[k].size);
			if (!x->arguments[k])
				return fail_memory(err, "accepting a request");
		}
	}
	return 0;
}

/* A proxy may send the whole URL. */
static const char *path_of(const char *url)
{
	const char *scheme_end = *url == '/' ? NULL : strstr(url, "://");
	return scheme_end ? strchrnul(scheme_end + strlen("://"), '/') : url;
}

int routes_find(struct exchange *x, const char *url, struct symd_error *err)
{
	return find_route(x, path_of(url), err);
}

int routes_begin(struct exchange *x, struct symd_error *err)
{
	int r = x->route && x->route->needs_no_token ? 0 : access_check(x, err);
	if (r < 0)
		return r;
	if (!x->route)
		return fail_no_route(err);

	if (x->route->label)
		x->label = x->route->label;
	if (x->route->methods)
		r = require_method(x, x->route->methods, err);
	return r == 0 && x->route->begin ? x->route->begin(x, err) : r;
}
