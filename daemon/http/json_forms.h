/* Requests and replies in JSON, translated to and from the messages that the handlers know. */
#pragma once

#include "daemon/call.h"
#include "daemon/http/json_reader.h"
#include "proto/columns.h"

/* Sets `call->request`, on any thread. An empty body stands for "{}". */
int json_read_request(struct call *call, Symd__Request__BodyCase route, struct bytes build_id,
		      struct bytes body, struct symd_error *err);
/* A transport's `encode`. */
int json_write_reply(struct call *call, struct symd_error *err);
void json_write_error(struct buffer *out, const Symd__Error *error);

/* ---- For the forms themselves ---- */

struct json_form {
	Symd__Request__BodyCase body;
	const char *members; /* of the request, as read_object() takes them */
	/* Fills in the request's empty body. May be NULL. */
	void (*read)(struct reader *reader, json_t *object, Symd__Request *request);
	/* Writes the members of the reply's object. False when memory ran out. */
	bool (*write)(struct call *call, struct buffer *out);
};

/* Each list ends with a form that has no body. */
extern const struct json_form address_forms[];
extern const struct json_form stack_forms[];
extern const struct json_form module_forms[];

/* Whether a reply may go on growing; one that may not is refused once the form returns. */
static inline bool json_has_room(const struct buffer *out)
{
	return out->size <= MAX_REPLY_BYTES && !out->failed;
}

/* The reply's columns as rows in the call's arena; NULL when memory ran out. */
const struct symd_answer *json_answers_of(struct call *call, const Symd__SymbolizeReply *reply);

/* Writes nothing for an empty field. */
void json_wire_text(struct buffer *out, const char *key, ProtobufCBinaryData text);
/* The status of the request's one module, and why. */
void json_module_state(struct buffer *out, const struct call *call);
