#include "proto/sender.h"

/* A shorter copy of a stack is cheaper to copy again than to list, and so is a shorter frame. */
#define MIN_LISTED_COPY (2 * KIB)
#define MIN_LISTED_FRAME (16 * KIB)
/* The kernel reads the whole list on each call, though it may take only the start. */
#define MAX_RUNS_A_SEND 128

void sender_clear(struct sender *sender)
{
	buffer_clear(&sender->packed);
	free(sender->runs.items);
	*sender = (struct sender){0};
}

/* ---- Packing. Both arrays have room for all that comes, so nothing moves. ---- */

static uint8_t *packed_end(const struct sender *sender)
{
	return sender->packed.data + sender->packed.size;
}

static void put_message(struct sender *sender, const ProtobufCMessage *message)
{
	sender->packed.size += protobuf_c_message_pack(message, packed_end(sender));
}

static void put_varint(struct sender *sender, size_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_append(&sender->packed, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
	buffer_append(&sender->packed, &(uint8_t){(uint8_t)value}, 1);
}

/* What comes before the `size` bytes of a field. */
static void put_field_head(struct sender *sender, uint32_t field, size_t size)
{
	put_varint(sender, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	put_varint(sender, size);
}

static void end_run(struct sender *sender)
{
	struct iovec *run = array_last(&sender->runs);
	run->iov_len = (size_t)(packed_end(sender) - (uint8_t *)run->iov_base);
}

static uint32_t field_number(const ProtobufCMessage *message, const char *name)
{
	return protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name)->id;
}

static void put_copies(struct sender *sender, const Symd__StackCopies *copies)
{
	Symd__StackCopies rest = *copies;
	rest.n_contents = 0;
	put_message(sender, &rest.base);

	uint32_t field = field_number(&copies->base, "contents");
	for (size_t i = 0; i < copies->n_contents; i++) {
		ProtobufCBinaryData copy = copies->contents[i];
		put_field_head(sender, field, copy.len);
		if (copy.len < MIN_LISTED_COPY) {
			buffer_append(&sender->packed, copy.data, copy.len);
			continue;
		}
		end_run(sender);
		sender->runs.items[sender->runs.count++] = (struct iovec){copy.data, copy.len};
		sender->runs.items[sender->runs.count++] = (struct iovec){packed_end(sender), 0};
	}
}

/* A message's fields may come in any order. So at each level protobuf-c packs all but the field
 * that leads to the copies, and that one follows. `rest` is `body` without its `stacks`. */
static void put_in_runs(struct sender *sender, const Symd__Request *request,
			const ProtobufCMessage *body, const ProtobufCMessage *rest,
			const Symd__StackCopies *copies)
{
	Symd__Request head = *request;
	head.body_case = SYMD__REQUEST__BODY__NOT_SET;
	put_message(sender, &head.base);
	put_field_head(sender, request->body_case, protobuf_c_message_get_packed_size(body));
	put_message(sender, rest);
	put_field_head(sender, field_number(body, "stacks"),
		       protobuf_c_message_get_packed_size(&copies->base));
	put_copies(sender, copies);
}

static void put_long_request(struct sender *sender, const Symd__Request *request)
{
	Symd__Request__BodyCase kind = request->body_case;
	if (kind == SYMD__REQUEST__BODY_UNWIND_STACKS && request->unwind_stacks->stacks) {
		const Symd__UnwindStacksRequest *body = request->unwind_stacks;
		Symd__UnwindStacksRequest rest = *body;
		rest.stacks = NULL;
		put_in_runs(sender, request, &body->base, &rest.base, body->stacks);
	} else if (kind == SYMD__REQUEST__BODY_UNWIND_STEPS && request->unwind_steps->stacks) {
		const Symd__UnwindStepsRequest *body = request->unwind_steps;
		Symd__UnwindStepsRequest rest = *body;
		rest.stacks = NULL;
		put_in_runs(sender, request, &body->base, &rest.base, body->stacks);
	} else {
		put_message(sender, &request->base);
	}
}

int sender_load(struct sender *sender, const Symd__Request *request, size_t limit,
		struct symd_error *err)
{
	struct buffer *packed = &sender->packed;
	size_t size = protobuf_c_message_get_packed_size(&request->base);
	sender->runs.count = sender->next_run = sender->sent = packed->size = 0;
	packed->failed = false;
	if (size > limit)
		return fail_message_size(err, size, limit);
	if (!buffer_reserve(packed, FRAME_PREFIX_SIZE + size) ||
	    !array_reserve(&sender->runs, 2 * (size / MIN_LISTED_COPY) + 1))
		return fail_memory(err, "packing a message");

	sender->runs.items[sender->runs.count++] = (struct iovec){packed->data, 0};
	buffer_append(packed, &(uint32_t){(uint32_t)size}, FRAME_PREFIX_SIZE);
	if (size < MIN_LISTED_FRAME)
		put_message(sender, &request->base);
	else
		put_long_request(sender, request);
	end_run(sender);
	return 0;
}

/* ---- Sending ---- */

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
