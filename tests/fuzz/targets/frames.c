/* What a client sends to a real daemon, which runs in this process: a byte that says how many
 * descriptors of a module go with it, and then frames. Every request must get a sound reply. */

#include <sys/socket.h>

#include "fuzz.h"
#include "proto/in_place.h"
#include "world.h"

#define MAX_INPUT_SIZE (64 * KIB) /* fits a socket's buffer */

/* The daemon tries this only on frames that are longer than most inputs. */
static void check_decoding_in_place(struct bytes body)
{
	SCOPED(arena) arena = {0};
	const Symd__Request *ours = request_unpack_in_place(body, body.size, &arena), *expected;
	if (!ours)
		return;

	SCOPED(buffer) a = {0};
	SCOPED(buffer) b = {0};
	if (frame_unpack(&symd__request__descriptor, body, &arena, &expected, NULL) < 0 ||
	    frame_append(&a, &ours->base, SIZE_MAX, NULL) < 0 ||
	    frame_append(&b, &expected->base, SIZE_MAX, NULL) < 0)
		abort();
	assert(a.size == b.size && memcmp(a.data, b.data, a.size) == 0);
}

/* Of the frames up to the first that is malformed; -1 if one would stop the daemon. */
static int count_requests(struct bytes stream)
{
	SCOPED(arena) arena = {0};
	struct cursor c = cursor_over(stream, false);
	for (int count = 0;; count++) {
		struct bytes body = cursor_bytes(&c, cursor_u32(&c));
		const Symd__Request *request;
		check_decoding_in_place(body);
		if (c.overrun ||
		    frame_unpack(&symd__request__descriptor, body, &arena, &request, NULL) < 0)
			return count;
		if (request->body_case == SYMD__REQUEST__BODY_STOP)
			return -1;
	}
}

/* Returns how many replies came, or INT_MAX if one ended the conversation. */
static int read_replies(struct daemon *daemon, int fd)
{
	SCOPED(inbox) inbox = {0};
	for (ssize_t size; (size = inbox_receive(&inbox, fd)) > 0 || size == -EAGAIN;)
		if (size < 0)
			event_base_loop(daemon->loop.base, EVLOOP_ONCE);

	int count = 0;
	SCOPED(arena) arena = {0};
	for (struct bytes body; inbox_take_frame(&inbox, MAX_REPLY_BYTES, &body, NULL) > 0;) {
		const Symd__Reply *reply = NULL;
		frame_unpack(&symd__reply__descriptor, body, &arena, &reply, NULL);
		assert(reply && reply->body_case != SYMD__REPLY__BODY__NOT_SET);
		bool is_last = reply->body_case == SYMD__REPLY__BODY_ERROR &&
			       (reply->error->code == EBADMSG || reply->error->code == E2BIG);
		count = is_last ? INT_MAX : count + (count < INT_MAX);
	}
	assert(inbox_size(&inbox) == 0);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2 || size > MAX_INPUT_SIZE)
		return 0;
	struct bytes stream = bytes_of(data + 1, size - 1);
	int request_count = count_requests(stream), pair[2];
	if (request_count < 0)
		return 0;
	struct daemon *daemon = world_daemon("--http=");
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
		abort();

	AUTO_CLOSE int client = pair[0];
	AUTO_CLOSE int module = open_regular(FUZZ_MODULE);
	frame_send(client, stream, (int[]){module, module, module}, data[0] % 4);
	shutdown(client, SHUT_WR);
	connection_open(&daemon->connections, pair[1]);

	int reply_count = read_replies(daemon, client);
	assert(reply_count == request_count || reply_count == INT_MAX);
	return 0;
}
