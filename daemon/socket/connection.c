#include "daemon/socket/connection.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "daemon/daemon.h"
#include "daemon/socket/outbox.h"
#include "daemon/socket/turnstile.h"

/* Reading stops while a connection's requests and replies take this much. Until its reply exists,
 * a request is taken to need this many times its own size. */
#define HIGH_WATERMARK (64 * MIB)
#define REPLY_GROWTH 32

#define MAX_FRAMES_A_TURN MAX_IN_FLIGHT
#define MAX_DECODED_ON_LOOP (256 * KIB)
#define MAX_SMALL_FRAME (4 * KIB)
#define MAX_IDLE_INBOX (16 * KIB)

enum phase {
	PHASE_OPEN,
	PHASE_LAST_INPUT, /* nothing more will arrive, but the inbox may hold requests */
	PHASE_ANSWERING,  /* no more requests are taken */
	PHASE_DROPPED,
};

struct connection {
	struct user *user;
	struct peer peer;
	int fd;
	enum phase phase;
	struct event *readable;
	struct event *writable; /* also fires to give the connection another turn */
	bool reading;
	bool serving; /* within serve(), which will see to whatever changes */

	struct turn turn;
	struct inbox inbox;
	struct call_queue working;
	struct outbox outbox;
	size_t call_count;
	size_t call_bytes;
	size_t forecast_bytes; /* of the replies that do not exist yet */
	size_t charged;        /* to the user */

	/* A large frame that a worker is decoding. The inbox stays as it is meanwhile. */
	struct decoding {
		struct call *call;
		struct bytes body;
		int result;
		struct symd_error error;
		struct task task;
	} decoding;

	LIST_ENTRY(connection) link;
};

static void serve(struct connection *c);

static void set_charge(struct connection *c, size_t bytes)
{
	user_charge(c->user, RESOURCE_QUEUED_BYTES, (int64_t)bytes - (int64_t)c->charged);
	c->charged = bytes;
}

static void charge_call(struct connection *c, struct call *call, size_t bytes, size_t forecast)
{
	c->call_bytes += bytes - call->charge;
	c->forecast_bytes += forecast - call->forecast;
	call->charge = bytes;
	call->forecast = forecast;
}

static void close_connection(struct connection *c)
{
	struct daemon *daemon = c->user->daemon;
	for (struct call *call; (call = TAILQ_FIRST(&c->working));) {
		TAILQ_REMOVE(&c->working, call, transport_link);
		call_abandon(call);
	}
	outbox_clear(&c->outbox);
	while (c->inbox.fds.count)
		offer_unref(offer_new(c->user, c->inbox.fds.items[--c->inbox.fds.count]));
	inbox_clear(&c->inbox);

	turnstile_leave(c->user, &c->turn);
	event_free(c->readable);
	event_free(c->writable);
	/* Whoever stopped the daemon learns from the end of the stream that it has gone. */
	if (!c->peer.awaits_exit)
		close(c->fd);
	set_charge(c, 0);
	user_charge(c->user, RESOURCE_CONNECTIONS, -1);
	LIST_REMOVE(c, link);
	free(c);
	daemon_note_departure(daemon);
}

static void drop_later(struct connection *c)
{
	c->phase = PHASE_DROPPED;
	set_charge(c, 0);
	event_active(c->writable, 0, 0);
}

static int encode(struct call *call, struct symd_error *err)
{
	return frame_append(&call->output, &call->reply.base, MAX_REPLY_BYTES, err);
}

static void deliver(struct call *call)
{
	struct connection *c = call->context;
	TAILQ_REMOVE(&c->working, call, transport_link);
	outbox_add(&c->outbox, call);
	charge_call(c, call, call->output.size + call->arena.allocated, 0);
	if (call->output.size == 0)
		c->phase = PHASE_DROPPED;
	if (!c->serving)
		serve(c);
}

static const struct transport socket_transport = {encode, deliver};

static struct call *add_call(struct connection *c)
{
	struct call *call = call_new(c->user, &socket_transport, c, &c->peer);
	if (!call) {
		c->phase = PHASE_DROPPED;
		return NULL;
	}
	TAILQ_INSERT_TAIL(&c->working, call, transport_link);
	c->call_count++;
	return call;
}

/* After a fault in the framing, nothing that follows can be trusted to mean what it seems to. */
static void refuse_rest(struct connection *c, struct call *call, const struct symd_error *err)
{
	c->phase = MAX(c->phase, PHASE_ANSWERING);
	if (call || (call = add_call(c)))
		call_refuse(call, err);
}

static int take_offers(struct connection *c, struct call *call, struct symd_error *err)
{
	size_t count = call->request->fd_count;
	if (count == 0)
		return 0;
	if (count > MAX_FILES)
		return fail(err, E2BIG, "%zu descriptors are past the limit of %d in a frame",
			    count, MAX_FILES);
	call->offers = arena_array(&call->arena, count, sizeof(void *));
	if (!call->offers)
		return fail_memory(err, "accepting files");

	int fds[MAX_FILES];
	int r = inbox_take_fds(&c->inbox, count, fds, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++)
		if ((call->offers[call->offer_count] = offer_new(c->user, fds[i])))
			call->offer_count++;
	if (call->offer_count < count)
		return fail_memory(err, "accepting files");
	if (user_exceeds(c->user, RESOURCE_FILES))
		return fail(err, EMFILE,
			    "this user has passed the daemon too many descriptors at once");
	return 0;
}

static void decode(struct task *task)
{
	struct decoding *decoding = CONTAINER_OF(task, struct decoding, task);
	struct call *call = decoding->call;
	decoding->result = frame_unpack(&symd__request__descriptor, decoding->body, &call->arena,
					&call->request, &decoding->error);
}

static void start_decoded(struct connection *c)
{
	struct call *call = MOVE(c->decoding.call);
	struct symd_error *err = &c->decoding.error;
	size_t forecast = MIN(c->decoding.body.size * REPLY_GROWTH, HIGH_WATERMARK / 4);
	charge_call(c, call, call->arena.allocated, forecast);
	if (c->decoding.result < 0 || take_offers(c, call, err) < 0)
		refuse_rest(c, call, err);
	else
		call_start(call);
}

static void resume_after_decoding(struct task *task)
{
	struct connection *c = CONTAINER_OF(task, struct connection, decoding.task);
	c->serving = true;
	start_decoded(c);
	serve(c);
}

static void take_frame(struct connection *c, struct bytes body)
{
	struct call *call = add_call(c);
	if (!call)
		return;

	c->decoding.call = call;
	c->decoding.body = body;
	if (body.size > MAX_DECODED_ON_LOOP) {
		c->decoding.task = (struct task){
			.run = decode, .done = resume_after_decoding, .owner = (uintptr_t)c};
		pool_submit(c->user->daemon->pools[POOL_WORKERS], &c->decoding.task);
		return;
	}
	decode(&c->decoding.task);
	start_decoded(c);
}

static bool takes_requests(const struct connection *c)
{
	return c->phase < PHASE_ANSWERING && !c->decoding.call && c->call_count < MAX_IN_FLIGHT &&
	       c->call_bytes + c->forecast_bytes < HIGH_WATERMARK;
}

/* The inbox holds at most the start of one frame, and so at most that frame's descriptors. */
static int check_remainder(struct connection *c, struct symd_error *err)
{
	size_t size = inbox_size(&c->inbox);
	if (c->inbox.fds.count > (size ? MAX_FILES : 0))
		return fail(err, EBADMSG, "descriptors came that no frame announced");
	if (size && c->phase == PHASE_LAST_INPUT && !c->user->daemon->stopping)
		return fail(err, EBADMSG, "the stream ends inside a frame");

	if (c->phase == PHASE_LAST_INPUT)
		c->phase = PHASE_ANSWERING;
	if (!size && c->inbox.bytes.capacity > MAX_IDLE_INBOX)
		inbox_clear(&c->inbox);
	return 0;
}

/* Returns false once the inbox has no whole frame. */
static bool take_request(struct connection *c)
{
	struct bytes body;
	struct symd_error err;
	int r = inbox_take_frame(&c->inbox, MAX_REQUEST_BYTES, &body, &err);
	if (r > 0)
		take_frame(c, body);
	else if (r < 0 || check_remainder(c, &err) < 0)
		refuse_rest(c, NULL, &err);
	return r > 0;
}

static void send_replies(struct connection *c)
{
	struct call *call;
	int r = 0;
	while (c->phase != PHASE_DROPPED && (r = outbox_send(&c->outbox, &call)) > 0) {
		charge_call(c, call, 0, 0);
		c->call_count--;
		call_free(call);
	}
	if (r < 0)
		c->phase = PHASE_DROPPED;
}

/* A user past the budget loses the connection that holds most. */
static void enforce_byte_budget(struct user *user)
{
	struct daemon *daemon = user->daemon;
	struct connection *c, *fattest = NULL;
	LIST_FOREACH(c, &daemon->connections, link)
		if (c->user == user && (!fattest || c->charged > fattest->charged))
			fattest = c;
	if (!fattest)
		return;

	log_line(&daemon->commons.logger, LOG_WARNING,
		 "dropped a connection of uid %u that had %zu bytes queued; see --user-bytes",
		 user->uid, fattest->charged);
	tally_add(&daemon->commons, TALLY_CONNECTIONS_DROPPED, 1);
	drop_later(fattest);
}

static void await_events(struct connection *c, bool needs_input, bool needs_turn)
{
	bool reading = needs_input && c->phase == PHASE_OPEN;
	int r = 0;
	if (reading != c->reading)
		r = reading ? event_add(c->readable, NULL) : event_del(c->readable);
	c->reading = reading;
	if (r == 0 && c->phase != PHASE_DROPPED && (needs_turn || !outbox_is_empty(&c->outbox)))
		r = event_add(c->writable, NULL);
	if (r < 0)
		drop_later(c);
}

/* A client that has only shut down its sending side still gets its replies. */
static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){fd, 0, 0}, 1, 0) > 0;
}

static void receive(struct connection *c)
{
	ssize_t size = c->phase == PHASE_OPEN ? inbox_receive(&c->inbox, c->fd) : -EAGAIN;
	if (size == -EMFILE) {
		struct symd_error err;
		error_set(&err, EMFILE,
			  "descriptors were lost: a frame may have %d, if the daemon has room for "
			  "them",
			  MAX_FILES);
		refuse_rest(c, NULL, &err);
	} else if (size == 0) {
		c->phase = has_hung_up(c->fd) ? PHASE_DROPPED : PHASE_LAST_INPUT;
	} else if (size < 0 && size != -EAGAIN) {
		c->phase = PHASE_DROPPED;
	}
}

enum hindrance {
	NEEDS_NOTHING, /* that it could do anything about */
	NEEDS_INPUT,
	NEEDS_TURN, /* of the loop: it has had its share */
};

static enum hindrance take_requests(struct connection *c)
{
	bool topped_up = false;
	for (size_t taken = 0; takes_requests(c); taken++) {
		size_t size = inbox_next_frame_size(&c->inbox);
		bool is_large = size > MAX_SMALL_FRAME && size <= MAX_REQUEST_BYTES;
		if (taken == MAX_FRAMES_A_TURN)
			return NEEDS_TURN;
		if (is_large && !turnstile_pass(c->user, &c->turn))
			return NEEDS_NOTHING;

		bool took = take_request(c);
		if (!took && is_large && !topped_up) {
			topped_up = true;
			receive(c);
			took = takes_requests(c) && take_request(c);
		}
		turnstile_yield(c->user, &c->turn);
		send_replies(c);
		if (!took)
			return NEEDS_INPUT;
	}
	return NEEDS_NOTHING;
}

/* Does all that can be done now, within a fair share of the loop. It may free the connection. */
static void serve(struct connection *c)
{
	c->serving = true;
	send_replies(c);
	enum hindrance hindrance = take_requests(c);
	turnstile_yield(c->user, &c->turn);
	c->serving = false;

	bool done = c->phase == PHASE_DROPPED || (c->phase == PHASE_ANSWERING && !c->call_count);
	if (done && !c->decoding.call) {
		close_connection(c);
		return;
	}
	await_events(c, hindrance == NEEDS_INPUT, hindrance == NEEDS_TURN);
	set_charge(c, done ? 0 : c->inbox.bytes.capacity + c->call_bytes);
	if (user_exceeds(c->user, RESOURCE_QUEUED_BYTES))
		enforce_byte_budget(c->user);
}

static void on_readable(UNUSED int fd, UNUSED short what, void *context)
{
	struct connection *c = context;
	c->serving = true;
	receive(c);
	serve(c);
}

static void on_writable(UNUSED int fd, UNUSED short what, void *context)
{
	serve(context);
}

static struct connection *connection_new(struct user *user, int fd)
{
	AUTO_FREE struct connection *c = calloc(1, sizeof(*c));
	if (!c)
		return NULL;
	c->readable = event_new(user->daemon->base, fd, EV_READ | EV_PERSIST, on_readable, c);
	c->writable =
		c->readable ? event_new(user->daemon->base, fd, EV_WRITE, on_writable, c) : NULL;
	if (!c->writable) {
		if (c->readable)
			event_free(c->readable);
		return NULL;
	}

	c->user = user;
	c->turn.event = c->writable;
	c->fd = fd;
	TAILQ_INIT(&c->working);
	outbox_init(&c->outbox, fd);
	LIST_INSERT_HEAD(&user->daemon->connections, c, link);
	user_charge(user, RESOURCE_CONNECTIONS, 1);
	return MOVE(c);
}

static int check_admission(const struct user *user, struct symd_error *err)
{
	if (user_exceeds(user, RESOURCE_CONNECTIONS))
		return fail(err, EUSERS,
			    "a user may have %" PRIu64 " connections; see --user-connections",
			    user->daemon->users.limits[RESOURCE_CONNECTIONS]);
	if (user_exceeds(user, RESOURCE_FILES))
		return fail(err, EMFILE,
			    "the daemon still holds too many descriptors of this user");
	return 0;
}

void connection_open(struct daemon *daemon, int fd)
{
	struct ucred peer;
	struct user *user = NULL;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
	    peer.uid != SHARED_OWNER)
		user = user_get(daemon, peer.uid);
	struct connection *c = user ? connection_new(user, fd) : NULL;
	if (!c) {
		close(fd);
		return;
	}

	tally_add(&daemon->commons, TALLY_CONNECTIONS, 1);
	struct symd_error err;
	c->serving = true;
	if (check_admission(user, &err) < 0) {
		log_line(&daemon->commons.logger, LOG_WARNING, "refused uid %u: %s", user->uid,
			 err.message);
		tally_add(&daemon->commons, TALLY_CONNECTIONS_DROPPED, 1);
		refuse_rest(c, NULL, &err);
	}
	serve(c);
}

void connections_drain(struct daemon *daemon)
{
	struct connection *c;
	LIST_FOREACH(c, &daemon->connections, link)
		shutdown(c->fd, SHUT_RD);
}

void connections_drop(struct daemon *daemon)
{
	struct connection *c;
	LIST_FOREACH(c, &daemon->connections, link)
		drop_later(c);
}
