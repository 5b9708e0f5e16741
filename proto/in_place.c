/* protobuf-c copies every field. So it gets a message whose copies of stacks are empty, and those
 * are filled in afterwards. */
#include "proto/in_place.h"

#include "base/cursor.h"

#define MAX_VARINT_SIZE 10

struct hollow_request {
	struct buffer packed;
	size_t limit; /* on its size */
	ARRAY(ProtobufCBinaryData) copies;
};

static void hollow_request_clear(struct hollow_request *hollow)
{
	buffer_clear(&hollow->packed);
	free(hollow->copies.items);
}

struct wire_field {
	uint32_t number;
	struct bytes head;  /* all that comes before the value */
	size_t length_size; /* of the head's last varint; 0 unless the field has a length */
	struct bytes value;
};

static uint64_t read_varint(struct cursor *c)
{
	struct cursor start =
		cursor_over(bytes_of(c->at, MIN(cursor_left(c), MAX_VARINT_SIZE)), false);
	uint64_t value = cursor_uleb(&start);
	cursor_skip(c, start.overrun ? UINT64_MAX : (uint64_t)(start.at - c->at));
	return value;
}

static struct wire_field read_field(struct cursor *c)
{
	const uint8_t *start = c->at;
	uint64_t tag = read_varint(c), size = 0;
	struct wire_field field = {.number = (uint32_t)(tag >> 3)};
	if (tag > UINT32_MAX)
		cursor_fail(c);
	const uint8_t *after_tag = c->at;
	switch (tag & 7) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
		read_varint(c);
		break;
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		size = 8;
		break;
	case PROTOBUF_C_WIRE_TYPE_32BIT:
		size = 4;
		break;
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		size = read_varint(c);
		field.length_size = (size_t)(c->at - after_tag);
		break;
	default:
		cursor_fail(c);
	}
	field.head = bytes_of(start, (size_t)(c->at - start));
	field.value = cursor_bytes(c, size);
	return field;
}

/* A varint may have more bytes than its value needs. */
static void overwrite_varint(uint8_t *to, size_t size, size_t value)
{
	for (size_t i = 0; i < size; i++, value >>= 7)
		to[i] = (uint8_t)((value & 0x7f) | (i + 1 < size ? 0x80 : 0));
}

static bool keep(struct hollow_request *hollow, struct bytes bytes)
{
	if (hollow->packed.size + bytes.size > hollow->limit)
		return false;
	buffer_append(&hollow->packed, bytes.data, bytes.size);
	return !hollow->packed.failed;
}

static bool leads_to_copies(const ProtobufCFieldDescriptor *field)
{
	return field->descriptor == &symd__unwind_stacks_request__descriptor ||
	       field->descriptor == &symd__unwind_steps_request__descriptor ||
	       field->descriptor == &symd__stack_copies__descriptor;
}

static bool add_message(struct hollow_request *hollow, const ProtobufCMessageDescriptor *type,
			struct bytes message);

static bool add_value(struct hollow_request *hollow, const ProtobufCMessageDescriptor *type,
		      const struct wire_field *field)
{
	const ProtobufCFieldDescriptor *known =
		field->length_size ? protobuf_c_message_descriptor_get_field(type, field->number)
				   : NULL;
	if (known && leads_to_copies(known))
		return add_message(hollow, known->descriptor, field->value);
	if (known && type == &symd__stack_copies__descriptor &&
	    known->offset == offsetof(Symd__StackCopies, contents))
		return array_push(&hollow->copies, bytes_to_wire(field->value));
	return keep(hollow, field->value);
}

static bool add_message(struct hollow_request *hollow, const ProtobufCMessageDescriptor *type,
			struct bytes message)
{
	struct buffer *packed = &hollow->packed;
	for (struct cursor c = cursor_over(message, false); cursor_left(&c);) {
		struct wire_field field = read_field(&c);
		size_t value_at = packed->size + field.head.size;
		if (c.overrun || !keep(hollow, field.head) || !add_value(hollow, type, &field))
			return false;
		overwrite_varint(packed->data + value_at - field.length_size, field.length_size,
				 packed->size - value_at);
	}
	return true;
}

static Symd__StackCopies *stacks_of(const Symd__Request *request)
{
	if (request->body_case == SYMD__REQUEST__BODY_UNWIND_STACKS)
		return request->unwind_stacks->stacks;
	if (request->body_case == SYMD__REQUEST__BODY_UNWIND_STEPS)
		return request->unwind_steps->stacks;
	return NULL;
}

const Symd__Request *request_unpack_in_place(struct bytes body, size_t limit, struct arena *arena)
{
	SCOPED(hollow_request) hollow = {.limit = limit};
	const ProtobufCMessageDescriptor *type = &symd__request__descriptor;
	const Symd__Request *request;
	if (!add_message(&hollow, type, body) || !hollow.copies.count ||
	    frame_unpack(type, buffer_bytes(&hollow.packed), arena, &request, NULL) < 0)
		return NULL;

	/* There are fewer if a later body has replaced an earlier one. */
	Symd__StackCopies *stacks = stacks_of(request);
	if (!stacks || stacks->n_contents != hollow.copies.count)
		return NULL;
	memcpy(stacks->contents, hollow.copies.items,
	       stacks->n_contents * sizeof(*stacks->contents));
	return request;
}
