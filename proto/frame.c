#include "proto/frame.h"

#include <assert.h>
#include <sys/socket.h>

#define MIN_RECEIVE_BYTES (4 * KIB)

/* Decoding takes a copy of each field and some 50 bytes for each entry, which a hostile message
 * can spell in 2. These leave room for any message within the protocol's limits. */
#define UNPACK_BASE_BYTES (64 * MIB)
#define UNPACK_GROWTH 2

/* With room for one too many, to tell that from descriptors that were lost. */
union fd_control {
	struct cmsghdr header;
	char space[CMSG_SPACE((MAX_FILES + 1) * sizeof(int))];
};

int frame_append(struct buffer *out, const ProtobufCMessage *message, size_t limit,
		 struct symd_error *err)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	if (size > limit)
		return fail_message_size(err, size, limit);

	uint8_t *to = buffer_reserve(out, FRAME_PREFIX_SIZE + size);
	if (!to)
		return fail_memory(err, "packing a message");
	memcpy(to, &(uint32_t){(uint32_t)size}, FRAME_PREFIX_SIZE);
	out->size += FRAME_PREFIX_SIZE + protobuf_c_message_pack(message, to + FRAME_PREFIX_SIZE);
	return 0;
}

struct unpacking {
	struct arena *arena;
	int failure;
};

static void *unpacking_allocate(void *context, size_t size)
{
	struct unpacking *unpacking = context;
	struct arena *arena = unpacking->arena;
	void *memory = arena_alloc(arena, size);
	if (!memory)
		unpacking->failure =
			add_saturating(arena->allocated, size) > arena->limit ? E2BIG : ENOMEM;
	return memory;
}

static void unpacking_release(UNUSED void *context, UNUSED void *memory)
{
}

int frame_unpack(const ProtobufCMessageDescriptor *type, struct bytes body, struct arena *arena,
		 void *ret, struct symd_error *err)
{
	struct unpacking unpacking = {.arena = arena};
	ProtobufCAllocator allocator = {unpacking_allocate, unpacking_release, &unpacking};

	size_t limit = arena->limit;
	arena->limit = arena->allocated + UNPACK_BASE_BYTES + UNPACK_GROWTH * body.size;
	void *message = protobuf_c_message_unpack(type, &allocator, body.size, body.data);
	arena->limit = limit;

	if (unpacking.failure == ENOMEM)
		return fail_memory(err, "decoding a message");
	if (unpacking.failure == E2BIG)
		return fail(err, E2BIG, "the %s message has too many entries", type->name);
	if (!message)
		return fail(err, EBADMSG, "the frame is not a %s message", type->name);
	memcpy(ret, &message, sizeof(message));
	return 0;
}

ssize_t frame_send_runs(int socket, const struct iovec *runs, size_t run_count, const int *fds,
			size_t fd_count)
{
	assert(fd_count <= MAX_FILES);
	struct msghdr message = {.msg_iov = (struct iovec *)runs, .msg_iovlen = run_count};
	union fd_control control;
	if (fd_count) {
		control = (union fd_control){.space = {0}};
		control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	/* send() is quicker, and is all that the indexer's sandbox allows. */
	ssize_t sent = TEMP_FAILURE_RETRY(
		run_count == 1 && !fd_count
			? send(socket, runs->iov_base, runs->iov_len, MSG_NOSIGNAL)
			: sendmsg(socket, &message, MSG_NOSIGNAL));
	return sent < 0 ? -errno : sent;
}

void inbox_clear(struct inbox *inbox)
{
	ARRAY_FOREACH(fd, &inbox->fds)
		close(*fd);
	free(inbox->fds.items);
	buffer_clear(&inbox->bytes);
	*inbox = (struct inbox){0};
}

/* Drops what was taken, and makes room for the rest of the frame that has begun. */
static uint8_t *inbox_make_room(struct inbox *inbox)
{
	struct buffer *bytes = &inbox->bytes;
	if (inbox->taken) {
		bytes->size -= inbox->taken;
		memmove(bytes->data, bytes->data + inbox->taken, bytes->size);
		inbox->taken = 0;
	}
	bytes->failed = false;

	size_t frame_size =
		FRAME_PREFIX_SIZE + MIN(inbox_next_frame_size(inbox), MAX_REQUEST_BYTES);
	size_t room = MAX(frame_size, MIN_RECEIVE_BYTES);
	return buffer_reserve(bytes, room > bytes->size ? room - bytes->size : MIN_RECEIVE_BYTES);
}

static bool inbox_keep_fds(struct inbox *inbox, struct msghdr *message)
{
	bool kept = true;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= c->cmsg_len; i++) {
			int fd = (int)load_u32(CMSG_DATA(c) + i * sizeof(int));
			if (!array_push(&inbox->fds, fd)) {
				close(fd);
				kept = false;
			}
		}
	}
	return kept;
}

ssize_t inbox_receive(struct inbox *inbox, int socket)
{
	uint8_t *to = inbox_make_room(inbox);
	if (!to)
		return -ENOMEM;

	union fd_control control;
	struct msghdr message = {
		.msg_iov = &(struct iovec){to, inbox->bytes.capacity - inbox->bytes.size - 1},
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
	if (size < 0)
		return -errno;

	inbox->bytes.size += (size_t)size;
	size_t fd_count = inbox->fds.count;
	if (!inbox_keep_fds(inbox, &message))
		return -ENOMEM;
	if (inbox->fds.count - fd_count > MAX_FILES)
		return -E2BIG;
	return message.msg_flags & MSG_CTRUNC ? -EMFILE : size;
}

int inbox_take_frame(struct inbox *inbox, size_t limit, struct bytes *ret, struct symd_error *err)
{
	size_t size = inbox_next_frame_size(inbox);
	if (size > limit)
		return fail(err, E2BIG, "a frame of %zu bytes is past the limit of %zu", size,
			    limit);
	if (inbox_size(inbox) < FRAME_PREFIX_SIZE + size)
		return 0;

	*ret = bytes_of(inbox->bytes.data + inbox->taken + FRAME_PREFIX_SIZE, size);
	inbox->taken += FRAME_PREFIX_SIZE + size;
	return 1;
}

bool inbox_hand_over(struct inbox *inbox, struct buffer *ret)
{
	struct buffer rest = {0};
	if (inbox_size(inbox))
		buffer_append(&rest, inbox->bytes.data + inbox->taken, inbox_size(inbox));
	if (rest.failed)
		return false;
	*ret = inbox->bytes;
	inbox->bytes = rest;
	inbox->taken = 0;
	return true;
}

int inbox_take_fds(struct inbox *inbox, size_t count, int *ret, struct symd_error *err)
{
	if (count > inbox->fds.count)
		return fail(err, EBADMSG,
			    "the frame announces %zu descriptors, but %zu came with it", count,
			    inbox->fds.count);
	if (count == 0)
		return 0;

	inbox->fds.count -= count;
	memcpy(ret, inbox->fds.items, count * sizeof(int));
	memmove(inbox->fds.items, inbox->fds.items + count, inbox->fds.count * sizeof(int));
	return 0;
}
