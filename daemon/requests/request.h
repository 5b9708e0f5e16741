/* One request on its way to its reply, whatever carried it.
 *
 * Its handler prepares it on the loop and names the parts that it needs. It is parked until jobs
 * have built those or its deadline has passed. Then the handler answers, on the loop if that is
 * quick and else on a worker, from parts that cannot change under it. */
#pragma once

#include "daemon/modules/sweeper.h"
#include "daemon/requests/encode.h"
#include "daemon/requests/json_reader.h"
#include "daemon/requests/loaded_files.h"
#include "daemon/requests/workspace.h"

struct request;

/* What is known of a client. */
struct peer {
	size_t max_request_bytes; /* of its transport */
	bool serves_side_files;
	bool cannot_map;
	struct loaded_files loaded;
	bool awaits_exit; /* it asked the daemon to stop */
};

/* What `prepare` returns to be run again when a job has ended, and at the deadline. */
enum {
	REQUEST_NOT_YET = 1
};

/* All that the daemon knows of one kind of request. The failure of any step becomes the reply. */
struct handler {
	/* On the loop. May be NULL. */
	int (*prepare)(struct request *request, struct symd_error *err);

	/* Fills in the empty body of `request->reply`, with memory of the arena, the workspace and
	 * the parts. Unless it knows that `request->pool` is POOL_NONE, it may touch nothing else
	 * but the globals. NULL leaves the body empty. */
	int (*answer)(struct request *request, struct symd_error *err);

	/* On the loop, after an answer that did not fail. May be NULL. */
	void (*conclude)(struct request *request);

	/* The JSON form, which a request has if it has an HTTP route. */
	const char *json_members; /* as read_object() takes them */

	/* Fills in the message's empty body. May be NULL. */
	void (*read_json)(struct json_reader *reader, json_t *object, Symd__Request *message);

	/* Runs in place of `answer`, and writes the members of the reply's object. */
	int (*write_json)(struct request *request, struct buffer *out, struct symd_error *err);

	/* For a request that is none of the protocol's: runs in place of both, and writes all. */
	int (*write_whole)(struct request *request, struct buffer *out, struct symd_error *err);
};

/* From the table of proto/routes.h; NULL for a request that this release does not know. */
const struct handler *handler_for(Symd__Request__BodyCase body);

TAILQ_HEAD(request_queue, request);

/* What all requests share. It belongs to the loop. */
struct dispatcher {
	struct globals *globals;
	struct loop *loop;
	struct modules *modules;
	struct sweeper *sweeper;
	struct callback on_stop; /* a client has asked the daemon to stop */

	/* Set by dispatcher_init(). */
	struct request_queue parked;
	struct event *wake;
	struct request *spare[MAX_SPARE]; /* with their memory, for reuse */
	size_t spare_count;
	struct workspaces workspaces;
};

struct request {
	struct dispatcher *dispatcher;
	struct globals *globals;
	struct user *user;
	struct arena arena;

	/* The transport sets these. `deliver` runs on the loop, perhaps within request_start(), and
	 * then owns the request. The output is empty if not even an error could be encoded. */
	void (*deliver)(struct request *request);
	void *context;
	struct peer *peer; /* for the loop alone; NULL once the request is abandoned */
	bool in_json;
	const Symd__Request *message;
	struct buffer input;        /* what the message points into, besides the arena */
	struct client_file **files; /* the request's references, in an array of the arena */
	size_t file_count;
	size_t charge; /* these three are for the transport's own use */
	size_t forecast;
	TAILQ_ENTRY(request) transport_link;

	/* For the handler. */
	bool has_waited;
	bool expired;
	struct module_view *views;
	size_t view_count;
	enum pool_id pool; /* where to answer */
	struct workspace *workspace;
	Symd__Reply reply;
	int reply_fds[PART_KIND_COUNT]; /* borrowed from the views; `reply.fd_count` of them */

	struct buffer output; /* a frame, or JSON */
	int error_code;       /* if the output is a refusal; else 0 */

	const struct handler *handler;
	bool prepared;
	atomic_bool abandoned;
	size_t taken_count; /* of the views */
	struct event *deadline;
	struct request_queue *queue; /* while parked */
	TAILQ_ENTRY(request) link;
	struct task task;
};

int dispatcher_init(struct dispatcher *dispatcher, struct symd_error *err);
void dispatcher_clear(struct dispatcher *dispatcher);

/* A callback: has every parked request of a dispatcher look again, in a later turn of the loop. */
void dispatcher_wake(void *context);

/* Answers every parked request with what is ready. */
void dispatcher_expire(struct dispatcher *dispatcher);

/* Frees the memory that is kept for reuse. */
void dispatcher_free_spare(struct dispatcher *dispatcher);

/* NULL when memory ran out. */
struct request *request_new(struct dispatcher *dispatcher, struct user *user);

/* For a request that is not started, or was delivered. */
void request_free(struct request *request);

/* For one whose reply cannot be sent: makes its output that error. */
void request_replace_reply(struct request *request, const struct symd_error *err);

/* For one that was delivered, and whose output must wait: frees what else it can. */
void request_shrink(struct request *request);

/* The memory that it holds. */
size_t request_size(const struct request *request);

/* Each leads to one delivery, unless the request is abandoned first. `handler` may be NULL. */
void request_start(struct request *request, const struct handler *handler);
void request_refuse(struct request *request, const struct symd_error *err);

/* Frees a started request that was not delivered, now or when its worker is done. */
void request_abandon(struct request *request);

/* For `prepare`, once: opens a view of the parts of `kinds` of each module. */
int request_use_modules(struct request *request, const ProtobufCBinaryData *build_ids, size_t count,
			uint32_t kinds, struct symd_error *err);

/* The same for one module, when the answer may take any amount of work. */
int request_scan_module(struct request *request, ProtobufCBinaryData build_id, uint32_t kinds,
			struct symd_error *err);

/* For `prepare`: says how much work the answer is, in lookups of one address. */
void request_set_cost(struct request *request, size_t lookup_count);

/* The PART_BITs of a request's list of kinds. */
int part_kinds_from_wire(const Symd__PartKind *kinds, size_t count, uint32_t *ret,
			 struct symd_error *err);
