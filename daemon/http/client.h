/* One HTTP connection. It counts against the limit on connections, and has a clock for the whole
 * time that a request takes to arrive or a reply to be read. */
#pragma once

#include "daemon/http/server.h"

struct http_client {
	struct http_server *server;
	struct MHD_Connection *connection;
	struct user *user;
	struct event *clock;
	enum {
		STAGE_IDLE,
		STAGE_HEADERS,
		STAGE_BODY,
		STAGE_ANSWERING,
		STAGE_REPLYING,
	} stage;
	struct peer peer;
	bool is_surplus; /* it came past the limit on connections, and gets one answer */
	bool is_dropped;
	bool is_suspended;
	bool has_task; /* a thread works for it, so it must stay suspended */
	LIST_ENTRY(http_client) link;
};

/* For the listener, whose context is the server, and for MHD_OPTION_NOTIFY_CONNECTION. */
void http_client_accept(struct evconnlistener *listener, int fd, struct sockaddr *address,
			int address_size, void *context);
void http_client_notify(void *server, struct MHD_Connection *connection, void **client,
			enum MHD_ConnectionNotificationCode code);

/* NULL for a connection that could not be taken on. */
struct http_client *http_client_of(struct MHD_Connection *connection);

/* Counts the connection against a tenant, until another's token comes on it. False if the tenant
 * has no room; the connection is then surplus. */
bool http_client_assign(struct http_client *client, struct user *tenant);

/* Has the connection closed, after a reply of `status` and no body unless that is 0. */
void http_client_drop(struct http_client *client, unsigned status);

/* libmicrohttpd neither reads from a suspended connection nor closes it. */
void http_client_suspend(struct http_client *client);
void http_client_resume(struct http_client *client);

/* The clock runs while it is for the client to send or to read. */
void http_client_start_clock(struct http_client *client);
void http_client_stop_clock(struct http_client *client);
