#include "proto/sender.h"

/* A shorter field is cheaper to copy than to list, and so is all of a shorter frame. It is also far
 * more than protobuf-c ever hands over from a buffer of its own. */
#define MIN_LISTED_FIELD (2 * KIB)
#define MIN_LISTED_FRAME (16 * KIB)
/* The kernel reads the whole list on each call, though it may take only the start. */
#define MAX_RUNS_A_SEND 128

struct gatherer {
	ProtobufCBuffer base;
	struct sender *sender;
};

void sender_clear(struct sender *sender)
{
	buffer_clear(&sender->packed);
	free(sender->runs.items);
	*sender = (struct sender){0};
}

/* Both arrays have room for all that comes, so nothing moves. */
static void gather(ProtobufCBuffer *base, size_t size, const uint8_t *data)
{
	struct sender *sender = CONTAINER_OF(base, struct gatherer, base)->sender;
	uint8_t *end = sender->packed.data + sender->packed.size;
	if (size < MIN_LISTED_FIELD) {
		buffer_append(&sender->packed, data, size);
		array_last(&sender->runs)->iov_len += size;
	} else {
		sender->runs.items[sender->runs.count++] = (struct iovec){(void *)data, size};
		sender->runs.items[sender->runs.count++] = (struct iovec){end, 0};
	}
}

int sender_load(struct sender *sender, const ProtobufCMessage *message, size_t limit,
		struct symd_error *err)
{
	struct buffer *packed = &sender->packed;
	size_t size = protobuf_c_message_get_packed_size(message);
	sender->runs.count = sender->next_run = sender->sent = packed->size = 0;
	packed->failed = false;
	if (size > limit)
		return fail_message_size(err, size, limit);
	if (!buffer_reserve(packed, FRAME_PREFIX_SIZE + size) ||
	    !array_reserve(&sender->runs, 2 * (size / MIN_LISTED_FIELD) + 1))
		return fail_memory(err, "packing a message");

	buffer_append(packed, &(uint32_t){(uint32_t)size}, FRAME_PREFIX_SIZE);
	struct iovec *first = &sender->runs.items[sender->runs.count++];
	*first = (struct iovec){packed->data, packed->size};
	if (size < MIN_LISTED_FRAME)
		first->iov_len += protobuf_c_message_pack(message, packed->data + packed->size);
	else
		protobuf_c_message_pack_to_buffer(message,
						  &(struct gatherer){{gather}, sender}.base);
	return 0;
}

int sender_send(struct sender *sender, int socket, const int *fds, size_t fd_count)
{
	struct iovec *run = sender->runs.items + sender->next_run;
	struct iovec *end = sender->runs.items + sender->runs.count;
	ssize_t sent = frame_send_runs(socket, run, MIN(end - run, MAX_RUNS_A_SEND), fds, fd_count);
	if (sent < 0)
		return (int)sent;

	sender->sent += (size_t)sent;
	for (; run < end && run->iov_len <= (size_t)sent; run++)
		sent -= (ssize_t)run->iov_len;
	if (run < end)
		*run = (struct iovec){(uint8_t *)run->iov_base + sent, run->iov_len - sent};
	sender->next_run = run - sender->runs.items;
	return 0;
}
