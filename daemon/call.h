/* One request on its way to its reply, whatever carried it.
 *
 * Its handler prepares it on the loop and names the parts that it needs. It is parked until jobs
 * have settled those or its deadline has passed. Then the handler answers, on the loop if that is
 * quick and else on a worker, from parts that cannot change under it. */
#pragma once

#include "daemon/modules/need.h"
#include "daemon/workspace.h"

struct call;

/* What is known of a client. */
struct peer {
	size_t max_request_bytes; /* of its transport; 0 for the socket's */
	bool serves_side_files;
	bool cannot_map;
	bool awaits_exit; /* it asked the daemon to stop */
};

struct transport {
	/* Turns `call->reply` into `call->output`, on any thread. */
	int (*encode)(struct call *call, struct symd_error *err);
	/* On the loop, perhaps within call_start(). The call is the transport's again, to free. Its
	 * output is empty if not even an error could be encoded. */
	void (*deliver)(struct call *call);
};

/* What `prepare` returns to be run again when parked calls wake, and at the deadline. */
#define CALL_NOT_YET 1

/* A failure of either step becomes the reply. */
struct handler {
	Symd__Request__BodyCase body;
	int (*prepare)(struct call *call, struct symd_error *err); /* may be NULL */
	/* Fills `call->reply` with memory of the arena, the workspace and the parts. Unless it
	 * knows that `call->pool` is NULL, it touches nothing else but the commons. */
	int (*answer)(struct call *call, struct symd_error *err);
	/* On the loop, after an answer that did not fail. May be NULL. */
	void (*conclude)(struct call *call);
};

TAILQ_HEAD(call_queue, call);

struct call {
	struct daemon *daemon;
	struct user *user;
	struct arena arena;

	/* The transport sets these. */
	const struct transport *transport;
	void *context;
	struct peer *peer; /* for the loop alone; NULL once the call is abandoned */
	const Symd__Request *request;
	struct offer **offers; /* the call's references, in an array of the arena */
	size_t offer_count;
	size_t charge; /* these three are for the transport's own use */
	size_t forecast;
	TAILQ_ENTRY(call) transport_link;

	/* For the handler. */
	void *state;
	bool has_waited;
	bool expired;
	struct need *needs;
	size_t need_count;
	struct pool *pool; /* where to answer; NULL for the loop */
	struct workspace *workspace;
	Symd__Reply reply;
	int reply_fds[PART_KIND_COUNT]; /* borrowed from the needs; `reply.fd_count` of them */

	struct buffer output;
	int error_code; /* if the output is a refusal */

	const struct handler *handler;
	bool prepared;
	bool failed;
	atomic_bool abandoned;
	size_t taken_count; /* of the needs */
	struct event *deadline;
	struct call_queue *queue; /* while parked */
	TAILQ_ENTRY(call) link;
	struct task task;
};

struct calls {
	struct call_queue parked;
	struct event *wake;
	struct call_queue spare; /* with their memory, for reuse */
	size_t spare_count;
};

int calls_init(struct daemon *daemon, struct symd_error *err);
void calls_clear(struct calls *calls);
/* Has every parked call look again, in a later turn of the loop. */
void calls_wake(struct daemon *daemon);
/* Answers every parked call with what is ready. */
void calls_expire(struct daemon *daemon);
void calls_free_spare(struct calls *calls);

/* NULL when memory ran out. */
struct call *call_new(struct user *user, const struct transport *transport, void *context,
		      struct peer *peer);
/* For a call that is not started, or was delivered. */
void call_free(struct call *call);

/* For one whose reply cannot be sent: makes its output that error. */
void call_replace_reply(struct call *call, const struct symd_error *err);
/* For one that was delivered, and whose output must wait: frees what else it can. */
void call_shrink(struct call *call);

/* Each leads to one delivery, unless the call is abandoned first. */
void call_start(struct call *call);
void call_refuse(struct call *call, const struct symd_error *err);
/* Frees a started call that was not delivered, now or when its worker is done. */
void call_abandon(struct call *call);

/* For `prepare`, once: the parts of `kinds` of each module, which the reply reports in order. */
int call_need(struct call *call, const ProtobufCBinaryData *build_ids, size_t count, uint32_t kinds,
	      struct symd_error *err);
/* For `prepare`: says how much work the answer is, in lookups of one address. */
void call_weigh(struct call *call, size_t lookup_count);
