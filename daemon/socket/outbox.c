#include "daemon/socket/outbox.h"

#include <sys/socket.h>

/* The kernel grants what it can. */
#define WIDE_BUFFER_SIZE (512 * KIB)
#define NARROW_BUFFER_SIZE (4 * KIB)

static void set_buffer_size(int socket, int size)
{
	setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
}

void outbox_init(struct outbox *outbox, int socket)
{
	*outbox = (struct outbox){.socket = socket, .calls = TAILQ_HEAD_INITIALIZER(outbox->calls)};
	set_buffer_size(socket, WIDE_BUFFER_SIZE);
}

void outbox_clear(struct outbox *outbox)
{
	for (struct call *call; (call = TAILQ_FIRST(&outbox->calls));) {
		TAILQ_REMOVE(&outbox->calls, call, transport_link);
		call_free(call);
	}
}

void outbox_add(struct outbox *outbox, struct call *call)
{
	if (!outbox_is_empty(outbox))
		call_shrink(call);
	TAILQ_INSERT_TAIL(&outbox->calls, call, transport_link);
}

/* Linux counts unread descriptors against their sender's limit. A narrow buffer keeps a client that
 * does not read from holding more than a few dozen. */
static ssize_t send_with_fds(int socket, struct call *call)
{
	set_buffer_size(socket, NARROW_BUFFER_SIZE);
	ssize_t sent = frame_send(socket, buffer_bytes(&call->output), call->reply_fds,
				  call->reply.fd_count);
	if (sent != -EAGAIN)
		set_buffer_size(socket, WIDE_BUFFER_SIZE);
	if (sent != -ETOOMANYREFS)
		return sent;

	struct symd_error err;
	error_set(&err, ETOOMANYREFS,
		  "clients have left too many of the daemon's descriptors unread");
	call_replace_reply(call, &err);
	return call->output.size ? frame_send(socket, buffer_bytes(&call->output), NULL, 0) : sent;
}

int outbox_send(struct outbox *outbox, struct call **ret)
{
	struct call *call = TAILQ_FIRST(&outbox->calls);
	if (!call)
		return 0;

	struct bytes rest =
		bytes_of(call->output.data + outbox->sent, call->output.size - outbox->sent);
	ssize_t sent = call->reply.fd_count && !outbox->sent
			       ? send_with_fds(outbox->socket, call)
			       : frame_send(outbox->socket, rest, NULL, 0);
	if (sent < 0)
		return sent == -EAGAIN ? 0 : (int)sent;
	outbox->sent += (size_t)sent;
	if (outbox->sent < call->output.size)
		return 0;

	TAILQ_REMOVE(&outbox->calls, call, transport_link);
	outbox->sent = 0;
	*ret = call;
	return 1;
}
