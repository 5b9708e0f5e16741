/* What replies are written with, in protobuf and in JSON. Memory comes from an arena, and NULL or
 * false means that it ran out. */
#pragma once

#include "daemon/modules/view.h"
#include "render/json.h"

/* Gives `message` a repeated field, or a field of bytes, with `count` entries that are not set. */
#define ADD_COLUMN(arena, message, field, count)                                                   \
	((message)->n_##field = (count),                                                           \
	 (message)->field = arena_array(arena, count, sizeof(*(message)->field)))
#define ADD_BYTE_COLUMN(arena, message, field, count)                                              \
	((message)->field.len = (count), (message)->field.data = arena_alloc(arena, count))

/* An empty message of that type. */
void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type);

/* An array of pointers to `count` of them. */
void *messages_new(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t count);

/* Gives a Request or a Reply an empty body, of the field that has this number. */
bool message_add_body(struct arena *arena, ProtobufCMessage *message, unsigned number);

/* Fills an empty buffer with a refusal, as a frame or in JSON. It stays empty if that fails. */
void encode_error(struct buffer *out, bool in_json, uint64_t id, const struct symd_error *err);

/* Whether a JSON reply may go on growing. One that may not is refused once its handler returns. */
static inline bool json_has_room(const struct buffer *out)
{
	return out->size <= MAX_REPLY_BYTES && !out->failed;
}

/* The module's status, and why. */
void json_module_state(struct buffer *out, const struct module_view *view);
