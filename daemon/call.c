#include "daemon/call.h"

#include "daemon/daemon.h"
#include "daemon/requests/handlers.h"
#include "daemon/socket/turnstile.h"

/* So many take the loop about as long as handing them to a worker would. */
#define MAX_LOOKUPS_ON_LOOP 256
#define MAX_SPARE_CALLS 8

static void advance(struct call *call);

struct call *call_new(struct user *user, const struct transport *transport, void *context,
		      struct peer *peer)
{
	struct calls *calls = &user->daemon->calls;
	struct call *call = TAILQ_FIRST(&calls->spare);
	if (call) {
		TAILQ_REMOVE(&calls->spare, call, link);
		calls->spare_count--;
	} else if (!(call = calloc(1, sizeof(*call)))) {
		return NULL;
	}

	*call = (struct call){
		.daemon = user->daemon,
		.user = user,
		.arena = call->arena,
		.transport = transport,
		.context = context,
		.peer = peer,
		.reply = SYMD__REPLY__INIT,
		.output = {call->output.data, 0, call->output.capacity, false},
	};
	user_charge(user, RESOURCE_REQUESTS, 1);
	return call;
}

static void unpark(struct call *call)
{
	if (call->queue)
		TAILQ_REMOVE(call->queue, call, link);
	call->queue = NULL;
}

/* Lets go of all that the encoded reply does not need. */
static void release_inputs(struct call *call)
{
	if (call->deadline)
		event_free(MOVE(call->deadline));
	while (call->offer_count)
		offer_unref(call->offers[--call->offer_count]);
	while (call->need_count && !call->reply.fd_count)
		need_close(&call->needs[--call->need_count]);
	workspace_give_back(&call->daemon->workspaces, MOVE(call->workspace));
}

static void destroy(struct call *call)
{
	arena_clear(&call->arena);
	buffer_clear(&call->output);
	free(call);
}

void call_free(struct call *call)
{
	struct calls *calls = &call->daemon->calls;
	unpark(call);
	call->reply.fd_count = 0;
	release_inputs(call);
	user_charge(call->user, RESOURCE_REQUESTS, -1);
	if (calls->spare_count == MAX_SPARE_CALLS) {
		destroy(call);
		return;
	}
	arena_reset(&call->arena);
	TAILQ_INSERT_HEAD(&calls->spare, call, link);
	calls->spare_count++;
}

void call_shrink(struct call *call)
{
	if (!call->need_count)
		arena_clear(&call->arena);
}

void call_abandon(struct call *call)
{
	call->peer = NULL;
	call->abandoned = true;
	if (call->queue)
		call_free(call);
}

void call_replace_reply(struct call *call, const struct symd_error *err)
{
	Symd__Error error = SYMD__ERROR__INIT;
	error.code = (uint32_t)err->code;
	error.message = text_to_wire(err->message);
	call->reply = (Symd__Reply)SYMD__REPLY__INIT;
	call->reply.id = call->request ? call->request->id : 0;
	call->reply.body_case = SYMD__REPLY__BODY_ERROR;
	call->reply.error = &error;

	call->failed = true;
	call->error_code = err->code;
	buffer_clear(&call->output);
	if (call->transport->encode(call, NULL) < 0)
		buffer_clear(&call->output);
	call->reply.error = NULL;
	tally_add(&call->daemon->commons, TALLY_REQUESTS_REFUSED, 1);
}

static void deliver(struct call *call)
{
	release_inputs(call);
	if (call->abandoned)
		call_free(call);
	else
		call->transport->deliver(call);
}

void call_refuse(struct call *call, const struct symd_error *err)
{
	call_replace_reply(call, err);
	deliver(call);
}

static int compose_reply(struct call *call, struct symd_error *err)
{
	call->reply.id = call->request->id;
	call->reply.n_modules = call->need_count;
	call->reply.modules = arena_array(&call->arena, call->need_count, sizeof(void *));
	if (!call->reply.modules || !call->workspace)
		return fail_memory(err, "answering a request");
	for (size_t i = 0; i < call->need_count; i++)
		call->reply.modules[i] = &call->needs[i].state;

	int r = call->handler->answer(call, err);
	return r < 0 ? r : call->transport->encode(call, err);
}

static void answer(struct task *task)
{
	struct call *call = CONTAINER_OF(task, struct call, task);
	struct symd_error err;
	if (call->abandoned)
		call->failed = true;
	else if (compose_reply(call, &err) < 0)
		call_replace_reply(call, &err);
}

static bool is_for_worker(const struct call *call)
{
	return call->pool == call->daemon->pools[POOL_WORKERS];
}

static void conclude(struct task *task)
{
	struct call *call = CONTAINER_OF(task, struct call, task);
	if (is_for_worker(call))
		turnstile_count(call->user, -1);
	if (!call->failed && call->handler->conclude)
		call->handler->conclude(call);
	deliver(call);
}

static void dispatch(struct call *call)
{
	if (call->deadline)
		event_free(MOVE(call->deadline));
	call->workspace = workspace_borrow(&call->daemon->workspaces, call->pool != NULL);
	/* Workers are shared out among connections, and the other pools among users. */
	uint64_t owner = is_for_worker(call) ? (uintptr_t)call->context : call->user->uid;
	call->task = (struct task){.run = answer, .done = conclude, .owner = owner};
	if (is_for_worker(call))
		turnstile_count(call->user, 1);
	if (call->pool) {
		pool_submit(call->pool, &call->task);
		return;
	}
	call->daemon->loop.replied = true;
	answer(&call->task);
	conclude(&call->task);
}

static void expire(UNUSED int fd, UNUSED short what, void *context)
{
	struct call *call = context;
	call->expired = true;
	advance(call);
}

static int park(struct call *call, struct symd_error *err)
{
	if (!call->deadline) {
		uint32_t timeout_ms = call->request->timeout_ms;
		call->deadline = evtimer_new(call->daemon->base, expire, call);
		if (!call->deadline ||
		    timer_start(call->deadline, timeout_ms ? timeout_ms : DEFAULT_TIMEOUT_MS) < 0)
			return fail_memory(err, "waiting for a job");
	}
	call->has_waited = true;
	call->queue = &call->daemon->calls.parked;
	TAILQ_INSERT_TAIL(call->queue, call, link);
	return 0;
}

/* Returns 0 when the call can be answered, CALL_NOT_YET, or a failure. */
static int gather(struct call *call, struct symd_error *err)
{
	if (!call->prepared) {
		int r = call->handler->prepare ? call->handler->prepare(call, err) : 0;
		if (r != 0)
			return r;
		call->prepared = true;
	}
	for (; call->taken_count < call->need_count; call->taken_count++) {
		struct need *need = &call->needs[call->taken_count];
		if (call->has_waited)
			need_review(need);
		if (!call->expired && !need_is_settled(need))
			return CALL_NOT_YET;
		need_take(need, &call->arena);
	}
	return 0;
}

static void advance(struct call *call)
{
	unpark(call);
	struct symd_error err;
	int r = gather(call, &err);
	if (r == 0)
		dispatch(call);
	else if (r < 0 || park(call, &err) < 0)
		call_refuse(call, &err);
}

void call_start(struct call *call)
{
	tally_add(&call->daemon->commons, TALLY_REQUESTS, 1);
	call->handler = handler_for(call->request->body_case);
	if (call->handler) {
		advance(call);
		return;
	}
	struct symd_error err;
	error_set(&err, EOPNOTSUPP, "the request is empty, or unknown to symd " SYMD_VERSION);
	call_refuse(call, &err);
}

int call_need(struct call *call, const ProtobufCBinaryData *build_ids, size_t count, uint32_t kinds,
	      struct symd_error *err)
{
	if (count > MAX_MODULES)
		return fail(err, E2BIG, "%zu modules are past the limit of %d in a request", count,
			    MAX_MODULES);
	call->needs = arena_array(&call->arena, count, sizeof(*call->needs));
	if (!call->needs)
		return fail_memory(err, "accepting a request");

	for (; call->need_count < count; call->need_count++) {
		int r = need_open(&call->needs[call->need_count], call->user,
				  bytes_from_wire(build_ids[call->need_count]), kinds, err);
		if (r < 0)
			return r;
	}
	return 0;
}

void call_weigh(struct call *call, size_t lookup_count)
{
	call->pool = lookup_count > MAX_LOOKUPS_ON_LOOP ? call->daemon->pools[POOL_WORKERS] : NULL;
}

/* Any call may be freed by the advance of another, so they wait their turn in a queue. */
static void advance_parked(struct daemon *daemon, bool expired)
{
	struct call_queue turn = TAILQ_HEAD_INITIALIZER(turn);
	TAILQ_CONCAT(&turn, &daemon->calls.parked, link);
	struct call *call;
	TAILQ_FOREACH(call, &turn, link) {
		call->queue = &turn;
		call->expired |= expired;
	}
	while ((call = TAILQ_FIRST(&turn))) {
		TAILQ_REMOVE(&turn, call, link);
		call->queue = NULL;
		advance(call);
	}
}

static void on_wake(UNUSED int fd, UNUSED short what, void *daemon)
{
	advance_parked(daemon, false);
}

void calls_wake(struct daemon *daemon)
{
	event_active(daemon->calls.wake, 0, 0);
}

void calls_expire(struct daemon *daemon)
{
	advance_parked(daemon, true);
}

int calls_init(struct daemon *daemon, struct symd_error *err)
{
	TAILQ_INIT(&daemon->calls.parked);
	TAILQ_INIT(&daemon->calls.spare);
	daemon->calls.wake = evtimer_new(daemon->base, on_wake, daemon);
	return daemon->calls.wake ? 0 : fail_memory(err, "starting");
}

void calls_free_spare(struct calls *calls)
{
	for (struct call *call = TAILQ_FIRST(&calls->spare), *next; call; call = next) {
		next = TAILQ_NEXT(call, link);
		destroy(call);
	}
	TAILQ_INIT(&calls->spare);
	calls->spare_count = 0;
}

void calls_clear(struct calls *calls)
{
	calls_free_spare(calls);
	if (calls->wake)
		event_free(MOVE(calls->wake));
}
