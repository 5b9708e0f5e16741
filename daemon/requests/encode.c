#include "daemon/requests/encode.h"

void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(arena, type->sizeof_message);
	if (message)
		protobuf_c_message_init(type, message);
	return message;
}

void *messages_new(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t count)
{
	void **messages = arena_array(arena, count, sizeof(*messages));
	for (size_t i = 0; messages && i < count; i++)
		if (!(messages[i] = message_new(arena, type)))
			return NULL;
	return messages;
}

bool message_add_body(struct arena *arena, ProtobufCMessage *message, unsigned number)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field(message->descriptor, number);
	void *body = message_new(arena, field->descriptor);
	memcpy((char *)message + field->offset, &body, sizeof(body));
	memcpy((char *)message + field->quantifier_offset, &field->id, sizeof(field->id));
	return body;
}

void encode_error(struct buffer *out, bool in_json, uint64_t id, const struct symd_error *err)
{
	if (in_json) {
		json_open(out, NULL, '{');
		json_string(out, "error", err->message);
		json_close(out, "}\n");
	} else {
		Symd__Error error = SYMD__ERROR__INIT;
		error.code = (uint32_t)err->code;
		error.message = text_to_wire(err->message);
		Symd__Reply reply = SYMD__REPLY__INIT;
		reply.id = id;
		reply.body_case = SYMD__REPLY__BODY_ERROR;
		reply.error = &error;
		frame_append(out, &reply.base, MAX_REPLY_BYTES, NULL);
	}
	if (out->failed)
		buffer_clear(out);
}

void json_module_state(struct buffer *out, const struct module_view *view)
{
	json_string(out, "status", status_name(view->ready.status));
	json_string(out, "reason", view->ready.reason);
	json_known_number(out, "percent_done", view->state.percent_done);
}
