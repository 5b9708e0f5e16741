#include "daemon/requests/handlers.h"

#include <assert.h>

/* clang-format off */
static const struct handler *const handlers[] = {
	&symbolize_handler,
	&unwind_stacks_handler,
	&unwind_steps_handler,
	&unwind_rules_handler,
	&hello_handler,
	&load_handler,
	&find_handler,
	&list_symbols_handler,
	&list_rows_handler,
	&list_stack_sizes_handler,
	&list_segments_handler,
	&map_handler,
	&status_handler,
	&evict_handler,
	&stop_handler,
	&list_cache_handler,
	&publish_handler,
};
/* clang-format on */

const struct handler *handler_for(Symd__Request__BodyCase body)
{
	for (size_t i = 0; i < COUNT_OF(handlers); i++)
		if (handlers[i]->body == body)
			return handlers[i];
	return NULL;
}

void *message_new(struct call *call, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(&call->arena, type->sizeof_message);
	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

void *messages_new(struct call *call, const ProtobufCMessageDescriptor *type, size_t count)
{
	void **messages = arena_array(&call->arena, count, sizeof(*messages));
	for (size_t i = 0; messages && i < count; i++)
		if (!(messages[i] = message_new(call, type)))
			return NULL;
	return messages;
}

/* A reply's body has the field number of its request's. */
void *reply_body_new(struct call *call, const ProtobufCMessageDescriptor *type)
{
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
		&symd__reply__descriptor, call->handler->body);
	assert(field && field->descriptor == type);

	void *body = message_new(call, type);
	memcpy((char *)&call->reply + field->offset, &body, sizeof(body));
	call->reply.body_case = (Symd__Reply__BodyCase)field->id;
	return body;
}

int part_kinds_from_wire(const Symd__PartKind *kinds, size_t count, uint32_t *ret,
			 struct symd_error *err)
{
	*ret = 0;
	for (size_t i = 0; i < count; i++) {
		if ((uint32_t)kinds[i] >= PART_KIND_COUNT)
			return fail(err, EINVAL, "there is no part of kind %d", (int)kinds[i]);
		*ret |= PART_BIT(kinds[i]);
	}
	return 0;
}
