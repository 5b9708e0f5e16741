/* The HTTP side of the daemon. Its clients together are one user, who has only the shared parts. */
#pragma once

#include <event2/http.h>
#include <sys/queue.h>

#include "daemon/http/metrics.h"
#include "daemon/http/tokens.h"

struct http_server {
	struct daemon *daemon;
	struct evhttp *evhttp;
	struct evconnlistener *listener;
	struct tokens tokens;

	LIST_HEAD(, http_client) clients;
	void *client_tree;    /* by evhttp's connection */
	size_t request_count; /* that have a call */
	struct http_metrics metrics;
};

/* Starts listening, or gives NULL if there is no --http. */
int http_server_open(struct daemon *daemon, struct http_server **ret, struct symd_error *err);

/* These accept NULL. */

/* Closes the idle connections. The others close once answered, as the daemon is stopping. */
void http_server_drain(struct http_server *server);
/* Stops listening, and closes each connection in the loop's next turn. */
void http_server_drop(struct http_server *server);
/* The loop must not run again. */
void http_server_free(struct http_server *server);
DEFINE_OWNED(http_server, http_server_free);
