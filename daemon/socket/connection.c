#include "daemon/socket/connection.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "daemon/requests/throttle.h"
#include "daemon/socket/outbox.h"
#include "proto/in_place.h"

/* Reading stops while a connection's requests and replies take this much. Until its reply exists,
 * a request is taken to need this many times its own size. */
#define HIGH_WATERMARK (64 * MIB)
#define REPLY_GROWTH 32

#define MAX_FRAMES_A_TURN MAX_IN_FLIGHT
#define MAX_DECODED_ON_LOOP (256 * KIB)
#define MIN_DECODED_IN_PLACE (32 * KIB)
#define MAX_SMALL_FRAME (4 * KIB)
/* Once workers have this many of a user's requests, all but the smallest frames count as large. */
#define LONG_BACKLOG (2 * MAX_IN_FLIGHT)
#define MAX_SMALL_FRAME_IN_BACKLOG 256
#define MAX_IDLE_INBOX (16 * KIB)

enum phase {
	PHASE_OPEN,
	PHASE_LAST_INPUT, /* nothing more will arrive, but the inbox may hold requests */
	PHASE_ANSWERING,  /* no more requests are taken */
	PHASE_DROPPED,
};

struct socket_connection {
	struct connections *connections;
	struct dispatcher *dispatcher;
	struct user *user;
	struct peer peer;
	int fd;
	enum phase phase;
	struct event *readable;
	struct event *writable; /* also fires to give the connection another turn */
	bool reading;
	bool serving; /* within serve(), which will see to whatever changes */

	struct throttle_ticket ticket;
	struct inbox inbox;
	struct request_queue working;
	struct outbox outbox;
	size_t request_count;
	size_t request_bytes;
	size_t forecast_bytes; /* of the replies that do not exist yet */
	size_t charged;        /* to the user */

	/* A large frame that a worker is decoding. The inbox stays as it is meanwhile. */
	struct decoding {
		struct request *request;
		struct bytes body;
		int result;
		struct symd_error error;
		struct task task;
	} decoding;

	LIST_ENTRY(socket_connection) link;
};

static void serve(struct socket_connection *c);

static void charge_request(struct socket_connection *c, struct request *request, size_t bytes,
			   size_t forecast)
{
	c->request_bytes += bytes - request->charge;
	c->forecast_bytes += forecast - request->forecast;
	request->charge = bytes;
	request->forecast = forecast;
}

static void close_connection(struct socket_connection *c)
{
	for (struct request *request; (request = TAILQ_FIRST(&c->working));) {
		TAILQ_REMOVE(&c->working, request, transport_link);
		request_abandon(request);
	}
	outbox_clear(&c->outbox);
	while (c->inbox.fds.count)
		client_file_unref(
			client_file_new(c->user, c->inbox.fds.items[--c->inbox.fds.count]));
	inbox_clear(&c->inbox);
	loaded_files_clear(&c->peer.loaded);

	throttle_leave(c->user, &c->ticket);
	event_free(c->readable);
	event_free(c->writable);
	/* Whoever stopped the daemon learns from the end of the stream that it has gone. */
	if (!c->peer.awaits_exit)
		close(c->fd);
	user_set_queued(c->user, &c->charged, 0);
	LIST_REMOVE(c, link);
	user_disconnect(c->user);
	free(c);
}

static void drop_later(struct socket_connection *c)
{
	c->phase = PHASE_DROPPED;
	user_set_queued(c->user, &c->charged, 0);
	event_active(c->writable, 0, 0);
}

static void deliver(struct request *request)
{
	struct socket_connection *c = request->context;
	TAILQ_REMOVE(&c->working, request, transport_link);
	outbox_add(&c->outbox, request);
	charge_request(c, request, request_size(request), 0);
	if (request->output.size == 0)
		c->phase = PHASE_DROPPED;
	if (!c->serving)
		serve(c);
}

static struct request *add_request(struct socket_connection *c)
{
	struct request *request = request_new(c->dispatcher, c->user);
	if (!request) {
		c->phase = PHASE_DROPPED;
		return NULL;
	}
	request->deliver = deliver;
	request->context = c;
	request->peer = &c->peer;
	TAILQ_INSERT_TAIL(&c->working, request, transport_link);
	c->request_count++;
	return request;
}

/* After a fault in the framing, nothing that follows can be trusted to mean what it seems to. */
static void refuse_rest(struct socket_connection *c, struct request *request,
			const struct symd_error *err)
{
	c->phase = MAX(c->phase, PHASE_ANSWERING);
	if (!request)
		request = add_request(c);
	if (request)
		request_refuse(request, err);
}

static int take_files(struct socket_connection *c, struct request *request, struct symd_error *err)
{
	size_t count = request->message->fd_count;
	if (count == 0)
		return 0;
	if (count > MAX_FILES)
		return fail(err, E2BIG, "%zu descriptors are past the limit of %d in a frame",
			    count, MAX_FILES);
	request->files = arena_array(&request->arena, count, sizeof(void *));
	if (!request->files)
		return fail_memory(err, "accepting files");

	int fds[MAX_FILES];
	int r = inbox_take_fds(&c->inbox, count, fds, err);
	if (r < 0)
		return r;
	for (size_t i = 0; i < count; i++) {
		struct client_file *file = client_file_new(c->user, fds[i]);
		if (file)
			request->files[request->file_count++] = file;
	}
	if (request->file_count < count)
		return fail_memory(err, "accepting files");
	if (user_exceeds(c->user, RESOURCE_FILES))
		return fail(err, EMFILE,
			    "this user has passed the daemon too many descriptors at once");
	return 0;
}

static void decode(struct task *task)
{
	struct decoding *decoding = CONTAINER_OF(task, struct decoding, task);
	struct request *request = decoding->request;
	decoding->result = frame_unpack(&symd__request__descriptor, decoding->body, &request->arena,
					&request->message, &decoding->error);
}

static void start_decoded(struct socket_connection *c)
{
	struct request *request = MOVE(c->decoding.request);
	struct symd_error *err = &c->decoding.error;
	size_t forecast = MIN(c->decoding.body.size * REPLY_GROWTH, HIGH_WATERMARK / 4);
	charge_request(c, request, request->arena.allocated + request->input.capacity, forecast);
	if (c->decoding.result < 0 || take_files(c, request, err) < 0)
		refuse_rest(c, request, err);
	else
		request_start(request, handler_for(request->message->body_case));
}

static void resume_after_decoding(struct task *task)
{
	struct socket_connection *c = CONTAINER_OF(task, struct socket_connection, decoding.task);
	c->serving = true;
	start_decoded(c);
	serve(c);
}

/* The request takes the inbox's memory with it, so its frame must be most of that. */
static bool decode_in_place(struct inbox *inbox, struct bytes body, struct request *request)
{
	if (body.size < MAX(MIN_DECODED_IN_PLACE, inbox->bytes.capacity / 2))
		return false;
	request->message = request_unpack_in_place(body, MAX_DECODED_ON_LOOP, &request->arena);
	if (request->message && inbox_hand_over(inbox, &request->input))
		return true;
	request->message = NULL;
	arena_reset(&request->arena);
	return false;
}

static void take_frame(struct socket_connection *c, struct bytes body)
{
	struct request *request = add_request(c);
	if (!request)
		return;

	c->decoding.request = request;
	c->decoding.body = body;
	c->decoding.result = 0;
	if (decode_in_place(&c->inbox, body, request)) {
		start_decoded(c);
	} else if (body.size > MAX_DECODED_ON_LOOP) {
		c->decoding.task = (struct task){
			.run = decode, .done = resume_after_decoding, .owner = (uintptr_t)c};
		loop_submit(c->dispatcher->loop, POOL_WORKERS, &c->decoding.task);
	} else {
		decode(&c->decoding.task);
		start_decoded(c);
	}
}

static bool takes_requests(const struct socket_connection *c)
{
	return c->phase < PHASE_ANSWERING && !c->decoding.request &&
	       c->request_count < MAX_IN_FLIGHT &&
	       c->request_bytes + c->forecast_bytes < HIGH_WATERMARK;
}

/* The inbox holds at most the start of one frame, and so at most that frame's descriptors. */
static int check_remainder(struct socket_connection *c, struct symd_error *err)
{
	size_t size = inbox_size(&c->inbox);
	if (c->inbox.fds.count > (size ? MAX_FILES : 0))
		return fail(err, EBADMSG, "descriptors came that no frame announced");
	if (size && c->phase == PHASE_LAST_INPUT && !c->dispatcher->loop->stopping)
		return fail(err, EBADMSG, "the stream ends inside a frame");

	if (c->phase == PHASE_LAST_INPUT)
		c->phase = PHASE_ANSWERING;
	if (!size && c->inbox.bytes.capacity > MAX_IDLE_INBOX)
		inbox_clear(&c->inbox);
	return 0;
}

/* Returns false once the inbox has no whole frame. */
static bool take_request(struct socket_connection *c)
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

static void send_replies(struct socket_connection *c)
{
	struct request *request;
	int r = 0;
	while (c->phase != PHASE_DROPPED && (r = outbox_send(&c->outbox, &request)) > 0) {
		charge_request(c, request, 0, 0);
		c->request_count--;
		request_free(request);
	}
	if (r < 0)
		c->phase = PHASE_DROPPED;
}

/* Returns false if no connection of the user holds anything. */
static bool drop_largest(struct connections *connections, struct user *user)
{
	struct globals *globals = connections->dispatcher->globals;
	struct socket_connection *c, *largest = NULL;
	LIST_FOREACH(c, &connections->list, link)
		if (c->user == user && (!largest || c->charged > largest->charged))
			largest = c;
	if (!largest || !largest->charged)
		return false;

	log_line(&globals->logger, LOG_WARNING,
		 "dropped a connection of uid %u that had %zu bytes queued; see --user-bytes",
		 (uid_t)user->uid, largest->charged);
	counter_add(globals, COUNTER_CONNECTIONS_DROPPED, 1);
	/* Its turn comes only after all the others have had theirs, and have queued more. */
	outbox_clear(&largest->outbox);
	drop_later(largest);
	return true;
}

static void await_events(struct socket_connection *c, bool needs_input, bool needs_turn)
{
	bool reading = needs_input && c->phase == PHASE_OPEN;
	int r = 0;
	if (reading != c->reading)
		r = reading ? event_add(c->readable, NULL) : event_del(c->readable);
	c->reading = reading;
	if (r == 0 && c->phase != PHASE_DROPPED &&
	    (needs_turn || !TAILQ_EMPTY(&c->outbox.requests)))
		r = event_add(c->writable, NULL);
	if (r < 0)
		drop_later(c);
}

/* A client that has only shut down its sending side still gets its replies. */
static bool has_hung_up(int fd)
{
	return poll(&(struct pollfd){fd, 0, 0}, 1, 0) > 0;
}

static void receive(struct socket_connection *c)
{
	ssize_t size = c->phase == PHASE_OPEN ? inbox_receive(&c->inbox, c->fd) : -EAGAIN;
	struct symd_error err;
	if (size == -E2BIG) {
		error_set(&err, E2BIG, "the descriptors are past the limit of %d in a frame",
			  MAX_FILES);
		refuse_rest(c, NULL, &err);
	} else if (size == -EMFILE) {
		error_set(&err, EMFILE,
			  "descriptors were lost, since the daemon has no room for them");
		refuse_rest(c, NULL, &err);
	} else if (size == 0) {
		c->phase = has_hung_up(c->fd) ? PHASE_DROPPED : PHASE_LAST_INPUT;
	} else if (size < 0 && size != -EAGAIN) {
		c->phase = PHASE_DROPPED;
	}
}

/* What a connection must wait for before it takes another request. */
enum wait_for {
	WAIT_FOR_OTHERS, /* a reply, a worker or its ticket, which will each resume it */
	WAIT_FOR_INPUT,
	WAIT_FOR_TURN, /* of the loop: it has had its share */
};

static enum wait_for take_requests(struct socket_connection *c)
{
	bool has_read_more = false;
	for (size_t taken = 0; takes_requests(c); taken++) {
		size_t size = inbox_next_frame_size(&c->inbox);
		bool in_backlog = c->user->used[RESOURCE_BATCHES] >= LONG_BACKLOG;
		bool is_large =
			size > (in_backlog ? MAX_SMALL_FRAME_IN_BACKLOG : MAX_SMALL_FRAME) &&
			size <= MAX_REQUEST_BYTES;
		if (taken == MAX_FRAMES_A_TURN)
			return WAIT_FOR_TURN;
		if (is_large && !throttle_admit(c->user, &c->ticket))
			return WAIT_FOR_OTHERS;

		bool took = take_request(c);
		if (!took && is_large && !has_read_more) {
			has_read_more = true;
			receive(c);
			took = takes_requests(c) && take_request(c);
		}
		throttle_release(c->user, &c->ticket);
		send_replies(c);
		if (!took)
			return WAIT_FOR_INPUT;
	}
	return WAIT_FOR_OTHERS;
}

/* Does all that can be done now, within a fair share of the loop. It may free the connection. */
static void serve(struct socket_connection *c)
{
	c->serving = true;
	send_replies(c);
	enum wait_for wait_for = take_requests(c);
	throttle_release(c->user, &c->ticket);
	c->serving = false;

	bool done = c->phase == PHASE_DROPPED || (c->phase == PHASE_ANSWERING && !c->request_count);
	if (done && !c->decoding.request) {
		close_connection(c);
		return;
	}
	await_events(c, wait_for == WAIT_FOR_INPUT, wait_for == WAIT_FOR_TURN);
	user_set_queued(c->user, &c->charged,
			done ? 0 : c->inbox.bytes.capacity + c->request_bytes);
	while (user_exceeds(c->user, RESOURCE_QUEUED_BYTES) &&
	       drop_largest(c->connections, c->user))
		continue;
}

static void on_readable(UNUSED int fd, UNUSED short what, void *context)
{
	struct socket_connection *c = context;
	c->serving = true;
	receive(c);
	serve(c);
}

static void on_writable(UNUSED int fd, UNUSED short what, void *context)
{
	serve(context);
}

static struct socket_connection *connection_new(struct connections *connections, struct user *user,
						int fd)
{
	AUTO_FREE struct socket_connection *c = calloc(1, sizeof(*c));
	if (!c)
		return NULL;
	struct event_base *base = connections->dispatcher->loop->base;
	c->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, c);
	c->writable = event_new(base, fd, EV_WRITE, on_writable, c);
	if (!c->readable || !c->writable) {
		event_clear(&c->readable);
		event_clear(&c->writable);
		return NULL;
	}

	c->connections = connections;
	c->dispatcher = connections->dispatcher;
	c->user = user;
	c->peer.max_request_bytes = MAX_REQUEST_BYTES;
	c->ticket.event = c->writable;
	c->fd = fd;
	TAILQ_INIT(&c->working);
	outbox_init(&c->outbox, fd);
	LIST_INSERT_HEAD(&connections->list, c, link);
	user_charge(user, RESOURCE_CONNECTIONS, 1);
	return MOVE(c);
}

static int check_admission(const struct user *user, struct symd_error *err)
{
	if (user->uid == STAGING_OWNER)
		return fail(err, EPERM, "uid %u is reserved", STAGING_OWNER);
	if (user_exceeds(user, RESOURCE_CONNECTIONS))
		return fail(err, EUSERS,
			    "a user may have %" PRIu64 " connections; see --user-connections",
			    user->users->limits[RESOURCE_CONNECTIONS]);
	if (user_exceeds(user, RESOURCE_FILES))
		return fail(err, EMFILE,
			    "the daemon still holds too many descriptors of this user");
	return 0;
}

void connection_open(struct connections *connections, int fd)
{
	struct globals *globals = connections->dispatcher->globals;
	struct ucred peer;
	struct user *user = NULL;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
	    peer.uid != SHARED_OWNER)
		user = user_get(connections->dispatcher->modules->users, peer.uid);
	struct socket_connection *c = user ? connection_new(connections, user, fd) : NULL;
	if (!c) {
		close(fd);
		return;
	}

	counter_add(globals, COUNTER_CONNECTIONS, 1);
	struct symd_error err;
	c->serving = true;
	if (check_admission(user, &err) < 0) {
		log_line(&globals->logger, LOG_WARNING, "refused uid %u: %s", peer.uid,
			 err.message);
		counter_add(globals, COUNTER_CONNECTIONS_DROPPED, 1);
		refuse_rest(c, NULL, &err);
	}
	serve(c);
}

void connections_drain(struct connections *connections)
{
	struct socket_connection *c;
	LIST_FOREACH(c, &connections->list, link)
		shutdown(c->fd, SHUT_RD);
}

void connections_drop(struct connections *connections)
{
	struct socket_connection *c;
	LIST_FOREACH(c, &connections->list, link)
		drop_later(c);
}
