/* One HTTP request, from its first line until its reply has been sent. */
#pragma once

#include "daemon/http/client.h"

struct exchange;

/* What is served under one path. The failure of a step becomes the reply. */
struct route {
	const char *path;    /* a `*` stands for one segment */
	const char *methods; /* as the header Allow has them */
	const char *label;   /* in the metrics */
	bool needs_no_token;
	bool writes; /* and so needs a token that may */
	bool takes_gzip;

	/* When the headers have arrived. May be NULL. */
	int (*begin)(struct exchange *x, struct symd_error *err);
	/* If it is set, the body may have --upload-size, and take as long as it keeps coming. This
	 * is called on a thread with each piece, so `answer` finds the exchange's `body` empty. */
	int (*take)(struct exchange *x, struct bytes piece, struct symd_error *err);
	/* When the body has. It leads to one reply, now or later. */
	int (*answer)(struct exchange *x, struct symd_error *err);
	/* Lets go of the exchange's `state`, whether or not there was a reply. May be NULL. */
	void (*end)(struct exchange *x);
};

#define MAX_PATH_ARGUMENTS 2

struct exchange {
	struct http_client *client;
	struct http_server *server;
	struct user *user; /* the token's tenant, once the route has begun */
	struct arena arena;

	const struct route *route;
	const char *arguments[MAX_PATH_ARGUMENTS]; /* the segments that its `*`s stand for */
	const char *label;           /* the route's, unless its `begin` knows better */
	const char *allowed_methods; /* for a reply of 405 */
	const char *reply_type;      /* of a request's output, if it is no JSON and no Reply */
	const char *missing_modules; /* for the header of that name; or NULL */
	const char *method;
	bool is_get; /* or HEAD */
	bool in_protobuf;
	void *state; /* the route's own */

	struct buffer body;
	uint64_t body_limit;
	uint64_t received;         /* with the bytes that were not kept */
	struct symd_error refusal; /* if it has a code, it is sent once the body has passed */
	size_t charged;            /* to the user's queued bytes */
	uint64_t arrived_us;
	struct file_reply *file; /* see reply_with_file() */

	/* Of exchange_submit() and exchange_wait(). */
	struct task task;
	struct event *timer;
	void (*task_done)(struct exchange *x);
	uint64_t requests_seen; /* the daemon's count, at the end of the last pause */
};

/* NULL if the request has no such header. */
const char *exchange_header(const struct exchange *x, const char *name);

/* Likewise for an argument of the query. */
const char *exchange_argument(const struct exchange *x, const char *name);

/* For a route's `answer`: has a thread of the pool call `run`, and then the loop `done`, unless the
 * connection was dropped. The exchange lasts meanwhile. */
void exchange_submit(struct exchange *x, enum pool_id pool, void (*run)(struct task *task),
		     void (*done)(struct exchange *x));

/* Likewise calls `done` after a while. */
void exchange_wait(struct exchange *x, uint64_t delay_ms, void (*done)(struct exchange *x));

/* In the middle of a body or a reply: has the client wait while a thread does `run` with a file. */
void exchange_pause(struct exchange *x, void (*run)(struct task *task));

/* Fails if the daemon is stopping, if the user is past its budgets, or if the body is compressed
 * in a way that the route does not take.
 */
int exchange_admit(const struct exchange *x, struct symd_error *err);

/* Says how much memory the exchange holds. */
void exchange_charge(struct exchange *x, size_t size);

int fail_no_route(struct symd_error *err);
/* `methods` are as the header Allow lists them. */
bool lists_method(const char *methods, const char *method);
/* Fails unless the request has one of them. */
int require_method(struct exchange *x, const char *methods, struct symd_error *err);
