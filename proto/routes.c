#include "proto/routes.h"

#include "base/text.h"

#define ROUTE(field, FIELD, route) [SYMD__REQUEST__BODY_##FIELD] = (route),
static const char *const names[] = {FOR_EACH_REQUEST(ROUTE)};

const char *route_name(Symd__Request__BodyCase body)
{
	return (size_t)body < COUNT_OF(names) ? names[body] : NULL;
}

Symd__Request__BodyCase route_body(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (names[i] && strcmp(names[i], name) == 0)
			return (Symd__Request__BodyCase)i;
	return SYMD__REQUEST__BODY__NOT_SET;
}

/* A request names its modules in its first field, or in the first field of that. */
struct bytes route_module(const Symd__Request *request)
{
	const char *message = (const char *)request;
	const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
		&symd__request__descriptor, request->body_case);
	while (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
		message = *(const char *const *)(message + field->offset);
		field = message ? protobuf_c_message_descriptor_get_field(field->descriptor, 1)
				: NULL;
	}
	if (!field || !starts_with(field->name, "build_id"))
		return (struct bytes){0};

	const void *value = message + field->offset;
	if (field->label != PROTOBUF_C_LABEL_REPEATED)
		return bytes_from_wire(*(const ProtobufCBinaryData *)value);
	size_t count = *(const size_t *)(message + field->quantifier_offset);
	return count == 1 ? bytes_from_wire(**(ProtobufCBinaryData *const *)value)
			  : (struct bytes){0};
}
