#include "daemon/requests/request.h"

#include "daemon/requests/throttle.h"

/* So many take the loop about as long as handing them to a worker would. */
#define MAX_LOOKUPS_ON_LOOP 256

static void advance(struct request *request);

struct request *request_new(struct dispatcher *dispatcher, struct user *user)
{
	struct request *request = dispatcher->spare_count
					  ? dispatcher->spare[--dispatcher->spare_count]
					  : calloc(1, sizeof(*request));
	if (!request)
		return NULL;

	*request = (struct request){
		.dispatcher = dispatcher,
		.globals = dispatcher->globals,
		.user = user,
		.arena = request->arena,
		.pool = POOL_NONE,
		.reply = SYMD__REPLY__INIT,
		.output = {.data = request->output.data, .capacity = request->output.capacity},
	};
	user_charge(user, RESOURCE_REQUESTS, 1);
	return request;
}

static void unpark(struct request *request)
{
	if (request->queue)
		TAILQ_REMOVE(request->queue, request, link);
	request->queue = NULL;
}

/* Lets go of all that the encoded reply does not need. */
static void release_inputs(struct request *request)
{
	event_clear(&request->deadline);
	buffer_clear(&request->input);
	while (request->file_count)
		client_file_unref(request->files[--request->file_count]);
	while (request->view_count && !request->reply.fd_count)
		view_close(&request->views[--request->view_count]);
}

static void destroy(struct request *request)
{
	arena_clear(&request->arena);
	buffer_clear(&request->output);
	free(request);
}

void request_free(struct request *request)
{
	struct dispatcher *dispatcher = request->dispatcher;
	unpark(request);
	request->reply.fd_count = 0;
	release_inputs(request);
	user_charge(request->user, RESOURCE_REQUESTS, -1);
	/* Memory is kept for speed, and not by a user who is short of it. */
	const struct user *user = request->user;
	uint64_t wanted = user->used[RESOURCE_QUEUED_BYTES] + request_size(request);
	if (dispatcher->spare_count == MAX_SPARE || request->abandoned ||
	    wanted > user->users->limits[RESOURCE_QUEUED_BYTES] / 2) {
		destroy(request);
		return;
	}
	arena_reset(&request->arena);
	dispatcher->spare[dispatcher->spare_count++] = request;
}

void request_shrink(struct request *request)
{
	if (!request->view_count) {
		request->message = NULL;
		arena_clear(&request->arena);
	}

	/* A copy leaves a hole that the next reply fits, as shrinking in place would not. */
	struct buffer *output = &request->output;
	bool is_roomy = output->capacity - output->size > output->size / 8;
	uint8_t *data = is_roomy ? malloc(output->size + 1) : NULL;
	if (!data)
		return;
	if (output->size)
		memcpy(data, output->data, output->size);
	free(output->data);
	output->data = data;
	output->capacity = output->size + 1;
}

size_t request_size(const struct request *request)
{
	return sizeof(*request) + request->arena.allocated + request->output.capacity;
}

void request_abandon(struct request *request)
{
	request->peer = NULL;
	request->abandoned = true;
	if (request->queue)
		request_free(request);
}

void request_replace_reply(struct request *request, const struct symd_error *err)
{
	request->error_code = err->code;
	request->reply.fd_count = 0;
	buffer_clear(&request->output);
	encode_error(&request->output, request->in_json,
		     request->message ? request->message->id : 0, err);
	counter_add(request->globals, COUNTER_REQUESTS_REFUSED, 1);
}

static void deliver(struct request *request)
{
	release_inputs(request);
	if (request->abandoned)
		request_free(request);
	else
		request->deliver(request);
}

void request_refuse(struct request *request, const struct symd_error *err)
{
	request_replace_reply(request, err);
	deliver(request);
}

static int check_output(const struct buffer *out, struct symd_error *err)
{
	if (out->failed)
		return fail_reply_memory(err);
	return json_has_room(out) ? 0 : fail_reply_size(err);
}

static int compose_json(struct request *request, struct symd_error *err)
{
	struct buffer *out = &request->output;
	json_open(out, NULL, '{');
	int r = request->handler->write_json(request, out, err);
	json_close(out, "}\n");
	return r < 0 ? r : check_output(out, err);
}

static int compose_whole(struct request *request, struct symd_error *err)
{
	int r = request->handler->write_whole(request, &request->output, err);
	return r < 0 ? r : check_output(&request->output, err);
}

static int compose_frame(struct request *request, struct symd_error *err)
{
	Symd__Reply *reply = &request->reply;
	reply->id = request->message->id;
	reply->n_modules = request->view_count;
	reply->modules = arena_array(&request->arena, request->view_count, sizeof(void *));
	if (!reply->modules)
		return fail_memory(err, "answering a request");
	for (size_t i = 0; i < request->view_count; i++)
		reply->modules[i] = &request->views[i].state;

	int r = request->handler->answer ? request->handler->answer(request, err) : 0;
	return r < 0 ? r : frame_append(&request->output, &reply->base, MAX_REPLY_BYTES, err);
}

/* A reply's body has the field number of its request's. */
static int compose_reply(struct request *request, struct symd_error *err)
{
	if (request->workspace && request->handler->write_whole)
		return compose_whole(request, err);
	if (!request->workspace ||
	    !message_add_body(&request->arena, &request->reply.base, request->message->body_case))
		return fail_memory(err, "answering a request");
	return request->in_json ? compose_json(request, err) : compose_frame(request, err);
}

static void answer(struct task *task)
{
	struct request *request = CONTAINER_OF(task, struct request, task);
	struct symd_error err;
	if (request->abandoned) {
		request->error_code = ECANCELED;
		return;
	}
	struct workspaces *workspaces = &request->dispatcher->workspaces;
	request->workspace = workspace_borrow(workspaces, request->pool != POOL_NONE);
	if (compose_reply(request, &err) < 0)
		request_replace_reply(request, &err);
	workspace_give_back(workspaces, MOVE(request->workspace));
}

static void conclude(struct task *task)
{
	struct request *request = CONTAINER_OF(task, struct request, task);
	if (request->pool == POOL_WORKERS)
		throttle_count_batches(request->user, -1);
	if (!request->error_code && request->handler->conclude)
		request->handler->conclude(request);
	deliver(request);
}

static void dispatch(struct request *request)
{
	event_clear(&request->deadline);
	uint64_t owner = user_share(request->user, request->pool, request->context);
	request->task = (struct task){.run = answer, .done = conclude, .owner = owner};
	if (request->pool == POOL_WORKERS)
		throttle_count_batches(request->user, 1);
	request->dispatcher->loop->replied |= request->pool == POOL_NONE;
	loop_submit(request->dispatcher->loop, request->pool, &request->task);
}

static void expire(UNUSED int fd, UNUSED short what, void *context)
{
	struct request *request = context;
	request->expired = true;
	advance(request);
}

static int park(struct request *request, struct symd_error *err)
{
	if (!request->deadline) {
		uint32_t timeout_ms = request->message->timeout_ms ? request->message->timeout_ms
								   : DEFAULT_TIMEOUT_MS;
		request->deadline = evtimer_new(request->dispatcher->loop->base, expire, request);
		if (!request->deadline || timer_start(request->deadline, timeout_ms) < 0)
			return fail_memory(err, "waiting for a job");
	}
	request->has_waited = true;
	request->queue = &request->dispatcher->parked;
	TAILQ_INSERT_TAIL(request->queue, request, link);
	return 0;
}

/* Returns 0 when the request can be answered, REQUEST_NOT_YET, or a failure. */
static int gather(struct request *request, struct symd_error *err)
{
	if (!request->handler)
		return fail(err, EOPNOTSUPP,
			    "the request is empty, or unknown to symd " SYMD_VERSION);
	if (!request->prepared) {
		int r = request->handler->prepare ? request->handler->prepare(request, err) : 0;
		if (r != 0)
			return r;
		request->prepared = true;
	}
	for (; request->taken_count < request->view_count; request->taken_count++) {
		struct module_view *view = &request->views[request->taken_count];
		if (request->has_waited)
			view_review(view);
		if (!request->expired && !view_is_settled(view))
			return REQUEST_NOT_YET;
		view_take(view, &request->arena);
	}
	return 0;
}

static void advance(struct request *request)
{
	unpark(request);
	struct symd_error err;
	int r = gather(request, &err);
	if (r == 0)
		dispatch(request);
	else if (r < 0 || park(request, &err) < 0)
		request_refuse(request, &err);
}

/* Moves the request to a user whose modules and parts nobody is answered from. */
static int stage(struct request *request, struct symd_error *err)
{
	if (!user_is_administrator(request->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may replace a publication");
	struct user *staging = user_get(request->user->users, STAGING_OWNER);
	if (!staging)
		return fail_memory(err, "accepting a request");
	user_charge(request->user, RESOURCE_REQUESTS, -1);
	user_charge(staging, RESOURCE_REQUESTS, 1);
	request->user = staging;
	return 0;
}

void request_start(struct request *request, const struct handler *handler)
{
	counter_add(request->globals, COUNTER_REQUESTS, 1);
	request->handler = handler;
	struct symd_error err;
	if (handler && request->message->staged && stage(request, &err) < 0)
		request_refuse(request, &err);
	else
		advance(request);
}

int request_use_modules(struct request *request, const ProtobufCBinaryData *build_ids, size_t count,
			uint32_t kinds, struct symd_error *err)
{
	if (count > MAX_MODULES)
		return fail_too_many(err, count, "modules", MAX_MODULES);
	request->views = arena_array(&request->arena, count, sizeof(*request->views));
	if (!request->views)
		return fail_memory(err, "accepting a request");

	for (; request->view_count < count; request->view_count++) {
		struct bytes key = loaded_files_key(
			&request->peer->loaded, bytes_from_wire(build_ids[request->view_count]));
		int r = view_open(&request->views[request->view_count],
				  request->dispatcher->modules, request->user, key, kinds, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int request_scan_module(struct request *request, ProtobufCBinaryData build_id, uint32_t kinds,
			struct symd_error *err)
{
	request->pool = POOL_WORKERS;
	return request_use_modules(request, &build_id, 1, kinds, err);
}

int part_kinds_from_wire(const Symd__PartKind *kinds, size_t count, uint32_t *ret,
			 struct symd_error *err)
{
	*ret = 0;
	for (size_t i = 0; i < count; i++) {
		if ((uint32_t)kinds[i] >= PART_KIND_COUNT)
			return fail(err, EINVAL, "there is no part of kind %d", (int)kinds[i]);
		*ret |= PART_BIT(kinds[i]);
	}
	return 0;
}

void request_set_cost(struct request *request, size_t lookup_count)
{
	request->pool = lookup_count > MAX_LOOKUPS_ON_LOOP ? POOL_WORKERS : POOL_NONE;
}

/* Any request may be freed by the advance of another, so they wait their turn in a queue. */
static void advance_parked(struct dispatcher *dispatcher, bool expired)
{
	struct request_queue turn = TAILQ_HEAD_INITIALIZER(turn);
	TAILQ_CONCAT(&turn, &dispatcher->parked, link);
	struct request *request;
	TAILQ_FOREACH(request, &turn, link) {
		request->queue = &turn;
		request->expired |= expired;
	}
	while ((request = TAILQ_FIRST(&turn))) {
		TAILQ_REMOVE(&turn, request, link);
		request->queue = NULL;
		advance(request);
	}
}

static void on_wake(UNUSED int fd, UNUSED short what, void *dispatcher)
{
	advance_parked(dispatcher, false);
}

void dispatcher_wake(void *context)
{
	struct dispatcher *dispatcher = context;
	event_active(dispatcher->wake, 0, 0);
}

void dispatcher_expire(struct dispatcher *dispatcher)
{
	advance_parked(dispatcher, true);
}

int dispatcher_init(struct dispatcher *dispatcher, struct symd_error *err)
{
	TAILQ_INIT(&dispatcher->parked);
	pthread_mutex_init(&dispatcher->workspaces.mutex, NULL);
	dispatcher->wake = evtimer_new(dispatcher->loop->base, on_wake, dispatcher);
	return dispatcher->wake ? 0 : fail_memory(err, "starting");
}

void dispatcher_free_spare(struct dispatcher *dispatcher)
{
	while (dispatcher->spare_count)
		destroy(dispatcher->spare[--dispatcher->spare_count]);
	workspaces_clear(&dispatcher->workspaces);
}

void dispatcher_clear(struct dispatcher *dispatcher)
{
	dispatcher_free_spare(dispatcher);
	event_clear(&dispatcher->wake);
}
