/* The HTTP side of the daemon. Its clients together are one user, who has only the shared parts. */
#pragma once

#include <event2/http.h>

#include "daemon/http/tokens.h"
#include "daemon/requests/request.h"

/* A route is numbered as its request's body; all else is route 0. */
#define METRICS_ROUTE_COUNT 32
#define METRICS_STATUS_COUNT 11
#define METRICS_BUCKET_COUNT 16

/* Zero is ready. */
struct http_metrics {
	struct route_metrics {
		uint64_t by_status[METRICS_STATUS_COUNT];
		uint64_t by_duration[METRICS_BUCKET_COUNT + 1];
		uint64_t total_us;
	} routes[METRICS_ROUTE_COUNT];
};

struct http_server {
	struct dispatcher *dispatcher;
	struct globals *globals;
	struct loop *loop;
	struct evhttp *evhttp;
	struct evconnlistener *listener;
	struct tokens tokens;

	LIST_HEAD(, http_client) clients;
	void *client_tree;    /* by evhttp's connection */
	size_t request_count; /* in flight */
	struct http_metrics metrics;
};

/* Starts listening, or gives NULL if there is no --http. */
int http_server_open(struct dispatcher *dispatcher, struct http_server **ret,
		     struct symd_error *err);

/* These accept NULL. */

/* Closes the idle connections. The others close once answered, as the daemon is stopping. */
void http_server_drain(struct http_server *server);
/* Stops listening, and closes each connection in the loop's next turn. */
void http_server_drop(struct http_server *server);
/* The loop must not run again. */
void http_server_free(struct http_server *server);
DEFINE_OWNED(http_server, http_server_free);

void metrics_count(struct http_metrics *metrics, Symd__Request__BodyCase route, int status,
		   uint64_t duration_us);
/* The daemon's figures, and those of its HTTP requests, in Prometheus's text format. */
void metrics_write(const struct http_server *server, struct buffer *out);
