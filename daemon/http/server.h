/* The HTTP side of the daemon. Each tenant is a user. Without tenants, all clients together are
 * one, who has only the shared parts. */
#pragma once

#include <event2/listener.h>
#include <microhttpd.h>

#include "daemon/http/tokens.h"
#include "daemon/requests/request.h"

#define METRICS_OTHER_ROUTE "other"
#define METRICS_ROUTE_COUNT 48
#define METRICS_STATUS_COUNT 13
#define METRICS_BUCKET_COUNT 16

/* Zero is ready. */
struct http_metrics {
	struct route_metrics {
		const char *label; /* NULL from the first unused one on */
		uint64_t by_status[METRICS_STATUS_COUNT];
		uint64_t by_duration[METRICS_BUCKET_COUNT + 1];
		uint64_t total_us;
	} routes[METRICS_ROUTE_COUNT];
};

struct token_reload {
	struct task task;
	bool is_running;
	bool is_due; /* once more */
	/* The task's own. */
	struct tokens tokens;
	int result;
	struct symd_error error;
};

struct http_server {
	struct dispatcher *dispatcher;
	struct globals *globals;
	struct loop *loop;
	struct MHD_Daemon *mhd;
	struct event *mhd_ready; /* its descriptor is */
	struct event *mhd_again; /* it has work left */
	struct evconnlistener *listener;
	struct tokens tokens;
	struct token_reload reload;

	LIST_HEAD(, http_client) clients;
	size_t request_count; /* in flight */
	struct http_metrics metrics;
};

/* Starts listening, or gives NULL if there is no --http. */
int http_server_open(struct dispatcher *dispatcher, struct http_server **ret,
		     struct symd_error *err);

/* These accept NULL. */

/* Has the tokens read again. The old ones stay if that fails. */
void http_server_reload(struct http_server *server);
/* Closes the idle connections. The others close once answered, as the daemon is stopping. */
void http_server_drain(struct http_server *server);
/* Stops listening, and closes each connection as soon as no thread works for it. */
void http_server_drop(struct http_server *server);
/* The loop must not run again. */
void http_server_free(struct http_server *server);
DEFINE_OWNED(http_server, http_server_free);

/* `label` must last. */
void metrics_count(struct http_metrics *metrics, const char *label, unsigned status,
		   uint64_t duration_us);
/* The daemon's figures, and those of its HTTP requests, in Prometheus's text format. */
void metrics_write(const struct http_server *server, struct buffer *out);
