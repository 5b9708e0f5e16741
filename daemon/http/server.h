/* The HTTP side of the daemon. Its clients together are one user, who has only the shared parts. */
#pragma once

#include <event2/http.h>

#include "daemon/http/metrics.h"
#include "daemon/http/tokens.h"
#include "daemon/requests/request.h"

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
