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
	*outbox = (struct outbox){.socket = socket,
				  .requests = TAILQ_HEAD_INITIALIZER(outbox->requests)};
	set_buffer_size(socket, WIDE_BUFFER_SIZE);
}

void outbox_clear(struct outbox *outbox)
{
	for (struct request *request; (request = TAILQ_FIRST(&outbox->requests));) {
		TAILQ_REMOVE(&outbox->requests, request, transport_link);
		request_free(request);
	}
}

void outbox_add(struct outbox *outbox, struct request *request)
{
	if (!TAILQ_EMPTY(&outbox->requests))
		request_shrink(request);
	TAILQ_INSERT_TAIL(&outbox->requests, request, transport_link);
}

/* Linux counts unread descriptors against their sender's limit. A narrow buffer keeps a client that
 * does not read from holding more than a few dozen. */
static ssize_t send_with_fds(int socket, struct request *request)
{
	set_buffer_size(socket, NARROW_BUFFER_SIZE);
	ssize_t sent = frame_send(socket, buffer_bytes(&request->output), request->reply_fds,
				  request->reply.fd_count);
	if (sent != -EAGAIN)
		set_buffer_size(socket, WIDE_BUFFER_SIZE);
	if (sent != -ETOOMANYREFS)
		return sent;

	struct symd_error err;
	error_set(&err, ETOOMANYREFS,
		  "clients have left too many of the daemon's descriptors unread");
	request_replace_reply(request, &err);
	return request->output.size ? frame_send(socket, buffer_bytes(&request->output), NULL, 0)
				    : sent;
}

int outbox_send(struct outbox *outbox, struct request **ret)
{
	struct request *request = TAILQ_FIRST(&outbox->requests);
	if (!request)
		return 0;

	struct bytes rest =
		bytes_of(request->output.data + outbox->sent, request->output.size - outbox->sent);
	ssize_t sent = request->reply.fd_count && !outbox->sent
			       ? send_with_fds(outbox->socket, request)
			       : frame_send(outbox->socket, rest, NULL, 0);
	if (sent < 0)
		return sent == -EAGAIN ? 0 : (int)sent;
	outbox->sent += (size_t)sent;
	if (outbox->sent < request->output.size)
		return 0;

	TAILQ_REMOVE(&outbox->requests, request, transport_link);
	outbox->sent = 0;
	*ret = request;
	return 1;
}
