/* Starting and stopping the HTTP server. */
#pragma once

#include "daemon/http/server.h"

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
