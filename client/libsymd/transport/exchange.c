/* Moves requests and replies over a socket that is connected. */
#include <fcntl.h>
#include <poll.h>

#include "libsymd/transport/connection.h"

/* Enough to keep the daemon's workers busy while replies are being read. */
#define WINDOW 8

struct exchange {
	struct connection *connection;
	struct call *calls;
	size_t count;
	struct arena *arena;
	uint64_t first_id;
	size_t packed; /* calls before this one have been given to the sender */
	size_t in_flight;
	bool refused;
};

void fd_list_clear(struct fd_list *list)
{
	while (list->count)
		close(list->fds[--list->count]);
}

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

static bool has_unwritten(const struct exchange *x)
{
	return sender_is_busy(&x->connection->sender);
}

/* Returns 1 if there is something to write. */
static int pack_next(struct exchange *x, struct symd_error *err)
{
	if (has_unwritten(x))
		return 1;
	while (x->packed < x->count && x->calls[x->packed].reply)
		x->packed++;
	if (x->packed == x->count || x->in_flight == WINDOW)
		return 0;

	struct connection *connection = x->connection;
	struct call *call = &x->calls[x->packed];
	call->request.id = x->first_id + x->packed++;
	call->request.fd_count = call->offered ? (uint32_t)call->offered->count : 0;
	x->in_flight++;
	int r = sender_load(&connection->sender, &call->request.base,
			    connection->greeting.max_request_bytes, err);
	return r < 0 ? r : 1;
}

/* Until the window or the socket is full. */
static int write_requests(struct exchange *x, struct symd_error *err)
{
	struct sender *sender = &x->connection->sender;
	int r;
	while ((r = pack_next(x, err)) > 0) {
		const struct fd_list *offered =
			sender->sent ? NULL : x->calls[x->packed - 1].offered;
		r = sender_send(sender, x->connection->fd, offered ? offered->fds : NULL,
				offered ? offered->count : 0);
		if (r == -EAGAIN && x->count > 1)
			return 0;
		if (r < 0)
			return transfer_failure(x->connection, r, err);
	}
	return r;
}

int refusal_of(const Symd__Error *error, struct symd_error *err)
{
	int code = error->code > 0 && error->code < 4096 ? (int)error->code : EPROTO;
	return fail(err, code, "%.*s", (int)MIN(error->message.len, sizeof(err->message)),
		    error->message.len ? (const char *)error->message.data : "");
}

static int take_reply(struct exchange *x, struct bytes frame, struct symd_error *err)
{
	const Symd__Reply *reply;
	int r = frame_unpack(&symd__reply__descriptor, frame, x->arena, &reply, err);
	if (r < 0)
		return r;

	uint64_t position = reply->id - x->first_id;
	struct call *call = position < x->packed ? &x->calls[position] : NULL;
	if (reply->body_case == SYMD__REPLY__BODY_ERROR) {
		x->refused = call != NULL;
		return refusal_of(reply->error, err);
	}
	if (!call || call->reply || (int)reply->body_case != (int)call->request.body_case ||
	    reply->fd_count > (call->received ? MAX_FILES : 0))
		return fail(err, EPROTO, "the daemon at %s sent a reply that fits no request",
			    x->connection->path);

	if (call->received) {
		r = inbox_take_fds(&x->connection->inbox, reply->fd_count, call->received->fds,
				   err);
		call->received->count = r < 0 ? 0 : reply->fd_count;
	}
	call->reply = reply;
	x->in_flight--;
	return r;
}

/* The daemon stops reading from a client that does not read, so wait for either direction. */
static ssize_t wait_for_socket(const struct exchange *x)
{
	struct pollfd waiting = {x->connection->fd, POLLIN | (has_unwritten(x) ? POLLOUT : 0), 0};
	int ready = poll(&waiting, 1, (int)x->connection->patience_ms);
	if (ready < 0 && errno != EINTR)
		return -errno;
	return ready == 0 ? -EAGAIN : 1;
}

static bool is_readable(void *context)
{
	const struct connection *connection = context;
	return poll(&(struct pollfd){connection->fd, POLLIN, 0}, 1, 0) > 0;
}

static int read_replies(struct exchange *x, struct symd_error *err)
{
	struct connection *connection = x->connection;
	if (x->count == 1)
		spin_until(&connection->spinner, is_readable, connection);
	ssize_t got = inbox_receive(&connection->inbox, connection->fd);
	if (got == -EAGAIN && x->count > 1)
		got = wait_for_socket(x);
	if (got == -EAGAIN && x->calls->may_take_long)
		return 0;
	if (got <= 0)
		return transfer_failure(connection, got, err);

	struct bytes frame;
	int r;
	while ((r = inbox_take_frame(&connection->inbox, MAX_REPLY_BYTES, &frame, err)) > 0)
		if ((r = take_reply(x, frame, err)) < 0)
			break;
	return r;
}

int exchange(struct connection *connection, struct call *calls, size_t count, struct arena *arena,
	     bool *ret_in_step, struct symd_error *err)
{
	struct exchange x = {connection, calls, count, arena, .first_id = connection->next_id};
	connection->next_id += count;
	sender_cancel(&connection->sender);

	/* A single call blocks, which spares it these system calls. */
	if (count > 1)
		fcntl(connection->fd, F_SETFL, O_NONBLOCK);
	int r;
	while ((r = write_requests(&x, err)) == 0 && x.in_flight)
		if ((r = read_replies(&x, err)) < 0)
			break;
	if (count > 1)
		fcntl(connection->fd, F_SETFL, 0);

	*ret_in_step = r == 0 || (x.refused && x.in_flight == 1);
	return r;
}
