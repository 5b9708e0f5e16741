/* Frames on a Unix stream socket, as both ends see them. docs/protocol.md specifies them. */
#pragma once

#include <sys/uio.h>

#include "base/arena.h"
#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"
#include "proto/symd.pb-c.h"

#define PROTOCOL_VERSION 1
#define FRAME_PREFIX_SIZE 4

#define MAX_REQUEST_BYTES (32 * MIB)
#define MAX_REPLY_BYTES (256 * MIB)
#define MAX_BATCH 131072         /* addresses, names or samples in a request */
#define MAX_MODULES 4096         /* build ids in a request */
#define MAX_EARLY_ADDRESSES 1024 /* in a batch that need not wait for the whole index */
#define MAX_FILES 64             /* descriptors in a frame */
#define MAX_IN_FLIGHT 64         /* requests of a connection that the daemon works on at once */
#define DEFAULT_TIMEOUT_MS 60000

static inline struct bytes bytes_from_wire(ProtobufCBinaryData field)
{
	return bytes_of(field.data, field.len);
}

/* Packing only reads what it is given. */
static inline ProtobufCBinaryData bytes_to_wire(struct bytes bytes)
{
	return (ProtobufCBinaryData){.len = bytes.size, .data = (uint8_t *)bytes.data};
}

/* NULL gives an empty field. */
static inline ProtobufCBinaryData text_to_wire(const char *text)
{
	return bytes_to_wire(bytes_of(text, text ? strlen(text) : 0));
}

#define fail_message_size(err, size, limit)                                                        \
	fail(err, E2BIG, "a message of %zu bytes is past the limit of %zu", size, limit)

/* Appends the length prefix and the message. Fails with E2BIG past `limit`, or with ENOMEM. */
int frame_append(struct buffer *out, const ProtobufCMessage *message, size_t limit,
		 struct symd_error *err);

/* Decodes a frame's body into `arena`, which then holds all of the result.
 * `ret` points to a pointer of the type that `type` describes. Fails with EBADMSG, with ENOMEM, or
 * with E2BIG if the result would be out of proportion to `body`. */
int frame_unpack(const ProtobufCMessageDescriptor *type, struct bytes body, struct arena *arena,
		 void *ret, struct symd_error *err);

/* One send, which raises no SIGPIPE and is repeated after a signal. Returns how many bytes went,
 * or a negative errno. If any did, so did all the descriptors, at most MAX_FILES. */
ssize_t frame_send_runs(int socket, const struct iovec *runs, size_t run_count, const int *fds,
			size_t fd_count);

static inline ssize_t frame_send(int socket, struct bytes bytes, const int *fds, size_t fd_count)
{
	struct iovec run = {(void *)bytes.data, bytes.size};
	return frame_send_runs(socket, &run, 1, fds, fd_count);
}

/* What has arrived on a socket and is not yet taken. Zero is empty. libevent's
 * evbuffer_read() loses the descriptors that come with the bytes. */
struct inbox {
	struct buffer bytes;
	size_t taken;
	ARRAY(int) fds;
};

/* Also closes the descriptors that nobody took. */
void inbox_clear(struct inbox *inbox);

/* One receive, repeated after a signal; it blocks if the socket does. Returns how many bytes came,
 * 0 at the end, or a negative errno: E2BIG if more descriptors came than a frame may have, and
 * EMFILE if some were lost on the way. */
ssize_t inbox_receive(struct inbox *inbox, int socket);

/* Takes the body of the next frame, which is valid until the next receive. Returns 1, 0 if it has
 * not all arrived, or fails with E2BIG as soon as its prefix is past `limit`. */
int inbox_take_frame(struct inbox *inbox, size_t limit, struct bytes *ret, struct symd_error *err);

/* Hands over the memory of the frames that were taken. False when memory ran out. */
bool inbox_hand_over(struct inbox *inbox, struct buffer *ret);

/* Hands over the oldest `count` descriptors. Fails with EBADMSG if fewer have arrived. */
int inbox_take_fds(struct inbox *inbox, size_t count, int *ret, struct symd_error *err);

/* How many bytes wait to be taken. */
static inline size_t inbox_size(const struct inbox *inbox)
{
	return inbox->bytes.size - inbox->taken;
}

/* Of the next frame's body, once its prefix has arrived; else 0. */
static inline size_t inbox_next_frame_size(const struct inbox *inbox)
{
	return inbox_size(inbox) < FRAME_PREFIX_SIZE ? 0
						     : load_u32(inbox->bytes.data + inbox->taken);
}
