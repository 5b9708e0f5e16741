/* Moves requests and replies over a socket that is connected. */
#include <poll.h>

#include "base/io.h"
#include "libsymd/transport/connection.h"

/* Enough to keep the daemon's workers busy while replies are being read. */
#define WINDOW 8

/* Calls on their way. */
struct pipeline {
	struct connection *connection;
	struct client_call *calls;
	size_t count;
	struct arena *arena;
	uint64_t first_id;
	size_t packed; /* calls before this one have been given to the sender */
	size_t in_flight;
	bool refused;
};

static int transfer_failure(const struct connection *connection, ssize_t r, struct symd_error *err)
{
	if (r == 0 || r == -EPIPE || r == -ECONNRESET)
		return fail(err, ECONNRESET, "the daemon at %s closed the connection",
			    connection->path);
	if (r == -EAGAIN)
		return fail(err, ETIMEDOUT, "the daemon at %s has been silent for %u seconds",
			    connection->path, connection->patience_ms / 1000);
	return fail(err, (int)-r, "cannot talk to the daemon at %s: %s", connection->path,
		    strerrordesc_np((int)-r));
}

/* Returns 1 if there is something to write. */
static int pack_next(struct pipeline *p, struct symd_error *err)
{
	struct connection *connection = p->connection;
	if (sender_is_busy(&connection->sender))
		return 1;
	while (p->packed < p->count && p->calls[p->packed].reply)
		p->packed++;
	if (p->packed == p->count || p->in_flight == WINDOW)
		return 0;

	struct client_call *call = &p->calls[p->packed];
	call->request.id = p->first_id + p->packed++;
	call->request.fd_count = call->offered ? (uint32_t)call->offered->count : 0;
	p->in_flight++;
	int r = sender_load(&connection->sender, &call->request,
			    connection->greeting.max_request_bytes, err);
	return r < 0 ? r : 1;
}

/* Until the window or the socket is full. */
static int write_requests(struct pipeline *p, struct symd_error *err)
{
	struct sender *sender = &p->connection->sender;
	int r;
	while ((r = pack_next(p, err)) > 0) {
		const struct fd_list *offered =
			sender->sent ? NULL : p->calls[p->packed - 1].offered;
		r = sender_send(sender, p->connection->fd, offered ? offered->fds : NULL,
				offered ? offered->count : 0);
		if (r == -EAGAIN)
			return 0;
		if (r < 0)
			return transfer_failure(p->connection, r, err);
	}
	return r;
}

static int take_reply(struct pipeline *p, struct bytes frame, struct symd_error *err)
{
	const Symd__Reply *reply;
	int r = frame_unpack(&symd__reply__descriptor, frame, p->arena, &reply, err);
	if (r < 0)
		return r;

	uint64_t position = reply->id - p->first_id;
	struct client_call *call = position < p->packed ? &p->calls[position] : NULL;
	if (reply->body_case == SYMD__REPLY__BODY_ERROR) {
		p->refused = call != NULL;
		return refusal_of(reply->error, err);
	}
	if (!call || call->reply || (int)reply->body_case != (int)call->request.body_case ||
	    reply->fd_count > (call->received ? MAX_FILES : 0))
		return fail(err, EPROTO, "the daemon at %s sent a reply that fits no request",
			    p->connection->path);

	if (call->received) {
		r = inbox_take_fds(&p->connection->inbox, reply->fd_count, call->received->fds,
				   err);
		call->received->count = r < 0 ? 0 : reply->fd_count;
	}
	call->reply = reply;
	p->in_flight--;
	return r;
}

int wait_for_events(int fd, short events, uint32_t wait_ms)
{
	uint64_t deadline_ms = monotonic_ms() + wait_ms;
	for (uint64_t now_ms; (now_ms = monotonic_ms()) < deadline_ms;) {
		int ready = poll(&(struct pollfd){fd, events, 0}, 1, (int)(deadline_ms - now_ms));
		if (ready > 0)
			return 0;
		if (ready < 0 && errno != EINTR)
			return -errno;
	}
	/* This process may itself have been stopped meanwhile. */
	return poll(&(struct pollfd){fd, events, 0}, 1, 0) > 0 ? 0 : -EAGAIN;
}

static bool is_readable(void *context)
{
	const struct connection *connection = context;
	return poll(&(struct pollfd){connection->fd, POLLIN, 0}, 1, 0) > 0;
}

/* The daemon stops reading from a client that does not read, so wait for either direction. */
static int wait_for_socket(struct pipeline *p)
{
	struct connection *connection = p->connection;
	bool is_sending = sender_is_busy(&connection->sender);
	if (p->count == 1 && !is_sending &&
	    spin_until(&connection->spinner, is_readable, connection))
		return 0;
	int r;
	do
		r = wait_for_events(connection->fd, is_sending ? POLLIN | POLLOUT : POLLIN,
				    connection->patience_ms);
	while (r == -EAGAIN && p->calls->may_take_long && connection_is_alive(connection));
	return r;
}

static int read_replies(struct pipeline *p, struct symd_error *err)
{
	struct connection *connection = p->connection;
	int r = wait_for_socket(p);
	if (r < 0)
		return transfer_failure(connection, r, err);
	ssize_t got = inbox_receive(&connection->inbox, connection->fd);
	if (got == -EAGAIN)
		return 0;
	if (got <= 0)
		return transfer_failure(connection, got, err);

	struct bytes frame;
	while ((r = inbox_take_frame(&connection->inbox, MAX_REPLY_BYTES, &frame, err)) > 0)
		if ((r = take_reply(p, frame, err)) < 0)
			break;
	return r;
}

int exchange(struct connection *connection, struct client_call *calls, size_t count,
	     struct arena *arena, bool *ret_in_step, struct symd_error *err)
{
	struct pipeline p = {
		.connection = connection,
		.calls = calls,
		.count = count,
		.arena = arena,
		.first_id = connection->next_id,
	};
	connection->next_id += count;
	sender_cancel(&connection->sender);

	int r;
	while ((r = write_requests(&p, err)) == 0 && p.in_flight)
		if ((r = read_replies(&p, err)) < 0)
			break;

	*ret_in_step = r == 0 || (p.refused && p.in_flight == 1);
	return r;
}
