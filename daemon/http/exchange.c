#include "daemon/http/exchange.h"

#define REQUESTS_PER_PAUSE_MS 4
#define MAX_PAUSE_MS 8

const char *exchange_header(const struct exchange *x, const char *name)
{
	return MHD_lookup_connection_value(x->client->connection, MHD_HEADER_KIND, name);
}

const char *exchange_argument(const struct exchange *x, const char *name)
{
	return MHD_lookup_connection_value(x->client->connection, MHD_GET_ARGUMENT_KIND, name);
}

int exchange_admit(const struct exchange *x, struct symd_error *err)
{
	const struct http_server *server = x->server;
	const char *encoding = exchange_header(x, "Content-Encoding");
	bool takes_gzip = x->route->takes_gzip;
	if (encoding && strcasecmp(encoding, "identity") != 0 &&
	    !(takes_gzip && strcasecmp(encoding, "gzip") == 0))
		return fail(err, EMEDIUMTYPE, "the body must not be compressed%s",
			    takes_gzip ? ", except with gzip" : "");
	if (server->loop->stopping)
		return fail(err, ESHUTDOWN, "the daemon is stopping");
	if (x->client->is_surplus)
		return fail(err, EBUSY, "there are too many connections; see --user-connections");
	if (x->user->http_request_count >= server->globals->config->http_requests)
		return fail(err, EBUSY, "too many requests are in flight; see --http-requests");
	if (user_exceeds(x->user, RESOURCE_QUEUED_BYTES))
		return fail(err, EBUSY, "too many bytes are queued; see --user-bytes");
	return 0;
}

void exchange_charge(struct exchange *x, size_t size)
{
	user_set_queued(x->user, &x->charged, size);
}

static void finish_task(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	x->client->has_task = false;
	if (x->client->is_dropped)
		http_client_resume(x->client);
	else
		x->task_done(x);
}

void exchange_submit(struct exchange *x, enum pool_id pool, void (*run)(struct task *task),
		     void (*done)(struct exchange *x))
{
	x->task = (struct task){
		.run = run, .done = finish_task, .owner = user_share(x->user, pool, x->client)};
	x->task_done = done;
	x->client->has_task = true;
	loop_submit(x->server->loop, pool, &x->task);
}

static void go_on(struct exchange *x)
{
	http_client_start_clock(x->client);
	http_client_resume(x->client);
}

/* Moving a piece holds the loop up for as long as several small lookups take. So the more of those
 * there have been since the last piece, the longer the next one waits. */
static void give_way(struct exchange *x)
{
	uint64_t requests = x->server->globals->counters[COUNTER_REQUESTS];
	uint64_t others = x->requests_seen ? requests - x->requests_seen : 0;
	x->requests_seen = requests;
	if (others < REQUESTS_PER_PAUSE_MS)
		go_on(x);
	else
		exchange_wait(x, MIN(others / REQUESTS_PER_PAUSE_MS, MAX_PAUSE_MS), go_on);
}

void exchange_pause(struct exchange *x, void (*run)(struct task *task))
{
	http_client_stop_clock(x->client);
	http_client_suspend(x->client);
	exchange_submit(x, POOL_PIECES, run, give_way);
}

static void finish_waiting(UNUSED int fd, UNUSED short what, void *context)
{
	struct exchange *x = context;
	if (!x->client->is_dropped)
		x->task_done(x);
}

void exchange_wait(struct exchange *x, uint64_t delay_ms, void (*done)(struct exchange *x))
{
	x->task_done = done;
	if (!x->timer)
		x->timer = evtimer_new(x->server->loop->base, finish_waiting, x);
	if (!x->timer || timer_start(x->timer, delay_ms) < 0)
		http_client_drop(x->client, MHD_HTTP_SERVICE_UNAVAILABLE);
}

int fail_no_route(struct symd_error *err)
{
	return fail(err, ENOENT, "there is no such route; try POST /v1/modules/BUILD_ID/symbolize");
}

bool lists_method(const char *methods, const char *method)
{
	for (size_t length; *methods; methods += length + strspn(methods + length, ", ")) {
		length = strcspn(methods, ",");
		if (length == strlen(method) && strncmp(methods, method, length) == 0)
			return true;
	}
	return false;
}

int require_method(struct exchange *x, const char *methods, struct symd_error *err)
{
	if (lists_method(methods, x->method))
		return 0;
	x->allowed_methods = methods;
	return fail(err, EOPNOTSUPP, "this route takes %s", methods);
}
