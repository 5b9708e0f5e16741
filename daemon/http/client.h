/* One HTTP connection, and the limits that evhttp lacks: on connections, on their memory, and on
 * the whole time that a request takes to arrive or a reply to be read. */
#pragma once

#include <event2/bufferevent.h>

#include "daemon/http/server.h"

/* The request that a connection is at. It has one at a time. */
struct http_exchange {
	struct evhttp_request *incoming; /* until it is answered */
	uint64_t started_us;
	Symd__Request__BodyCase route;
	bool is_get;
	bool in_protobuf;
	struct request *request; /* until the reply has been sent */
	bool is_started;         /* and not yet delivered */

	/* A worker has these, and the request, while `decoding`. */
	bool decoding;
	struct bytes build_id; /* of the path; may be empty */
	struct bytes body;
	int result;
	struct symd_error error;
	struct task task;
};

struct http_client {
	struct evhttp_connection *connection; /* first, as the key of the server's tree */
	struct http_server *server;
	struct user *user;
	struct bufferevent *stream; /* a reference; NULL once the connection is closed */
	struct event *timer;
	bool is_surplus; /* it came past the limit on connections, and gets one answer */
	bool is_dropped;
	int final_status; /* the status to send when it is dropped, or 0 */
	size_t received;  /* of the next request */
	size_t charged;

	struct peer peer;
	struct evbuffer *body;
	struct http_exchange exchange;
	LIST_ENTRY(http_client) link;
};

/* For evhttp_set_bevcb(). */
struct bufferevent *http_client_accept(struct event_base *base, void *server);
/* NULL for a connection that could not be taken on. */
struct http_client *http_client_of(struct http_server *server, struct evhttp_request *incoming);

bool http_client_is_idle(const struct http_client *client);
/* Closes the connection in the loop's next turn, after sending `status` unless that is 0. */
void http_client_drop(struct http_client *client, int status);

/* The clock runs while it is for the client to send or to read. */
void http_client_start_clock(struct http_client *client);
void http_client_stop_clock(struct http_client *client);

/* Lets go of all that the exchange holds. If the connection is closed, this frees the client. */
void http_client_end_exchange(struct http_client *client);

/* For evhttp_set_gencb(): routes a request, decodes its body and starts it. */
void exchange_begin(struct evhttp_request *incoming, void *server);

/* Each exchange gets one reply. This is the `deliver` of a request whose context is its client. */
void reply_deliver(struct request *request);
void reply_with_text(struct http_client *client, const char *media_type, const char *text);
/* The status follows from the error's code. */
void reply_with_error(struct http_client *client, const struct symd_error *err);
void reply_add_header(struct http_client *client, const char *name, const char *value);
