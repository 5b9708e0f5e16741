#include "daemon/http/json_forms.h"

#include <assert.h>

#include "render/json.h"

/* A parsed value takes some 100 bytes, however short its text. */
#define MAX_VALUES (4 * MAX_BATCH)

static const struct json_form *form_for(Symd__Request__BodyCase body)
{
	static const struct json_form *const lists[] = {address_forms, stack_forms, module_forms};
	for (size_t i = 0; i < COUNT_OF(lists); i++)
		for (const struct json_form *form = lists[i]; form->body; form++)
			if (form->body == body)
				return form;
	assert(!"every route has a form");
	return NULL;
}

static int parse(struct bytes text, json_t **ret, struct symd_error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	size_t mark_size = strlen(byte_order_mark), value_count = 0;
	if (text.size >= mark_size && memcmp(text.data, byte_order_mark, mark_size) == 0)
		text = bytes_of(text.data + mark_size, text.size - mark_size);
	if (text.size == 0)
		text = bytes_of("{}", 2);
	for (size_t i = 0; i < text.size; i++)
		value_count += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
	if (value_count > MAX_VALUES)
		return fail(err, E2BIG, "the body has more than %d values", MAX_VALUES);

	json_error_t problem;
	*ret = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, &problem);
	if (*ret)
		return 0;
	if (json_error_code(&problem) == json_error_out_of_memory)
		return fail_memory(err, "reading a request");
	return fail(err, EINVAL, "the body is not JSON: %s, at line %d, column %d", problem.text,
		    problem.line, problem.column);
}

static Symd__Request *new_request(struct reader *reader, Symd__Request__BodyCase route)
{
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field(&symd__request__descriptor, route);
	Symd__Request *request = reader_message(reader, &symd__request__descriptor);
	void *body = reader_message(reader, field->descriptor);
	if (!request || !body)
		return NULL;
	memcpy((char *)request + field->offset, &body, sizeof(body));
	request->body_case = route;
	return request;
}

int json_read_request(struct call *call, Symd__Request__BodyCase route, struct bytes build_id,
		      struct bytes body, struct symd_error *err)
{
	json_t *object;
	int r = parse(body, &object, err);
	if (r < 0)
		return r;

	const struct json_form *form = form_for(route);
	struct reader reader = {&call->arena, build_id, .err = err};
	uint32_t timeout_ms = read_number(&reader, object, "timeout_ms");
	json_object_del(object, "timeout_ms");
	read_object(&reader, object, "the body", form->members);
	Symd__Request *request = new_request(&reader, route);
	if (request) {
		request->timeout_ms = timeout_ms;
		if (form->read)
			form->read(&reader, object, request);
	}
	call->request = request;
	json_decref(reader.module_numbers);
	json_decref(object);
	return reader.result;
}

void json_write_error(struct buffer *out, const Symd__Error *error)
{
	json_open(out, NULL, '{');
	json_wire_text(out, "error", error->message);
	json_close(out, "}\n");
}

int json_write_reply(struct call *call, struct symd_error *err)
{
	struct buffer *out = &call->output;
	if (call->reply.body_case == SYMD__REPLY__BODY_ERROR) {
		json_write_error(out, call->reply.error);
		return out->failed ? fail_reply_memory(err) : 0;
	}

	json_open(out, NULL, '{');
	bool written = form_for(call->request->body_case)->write(call, out);
	json_close(out, "}\n");
	if (!written || out->failed)
		return fail_reply_memory(err);
	return json_has_room(out) ? 0 : fail_reply_size(err);
}

const struct symd_answer *json_answers_of(struct call *call, const Symd__SymbolizeReply *reply)
{
	size_t count = reply->statuses.len;
	struct symd_answer *answers = arena_array(&call->arena, count, sizeof(*answers));
	struct symd_frame *frames = arena_array(&call->arena, reply->n_functions, sizeof(*frames));
	return answers && frames && columns_read_answers(reply, count, answers, frames) ? answers
											: NULL;
}

void json_wire_text(struct buffer *out, const char *key, ProtobufCBinaryData text)
{
	if (text.len) {
		json_key(out, key);
		json_append_quoted(out, (const char *)text.data, text.len);
	}
}

void json_module_state(struct buffer *out, const struct call *call)
{
	const Symd__ModuleState *state = &call->needs[0].state;
	json_string(out, "status", status_name((enum symd_status)state->status));
	json_wire_text(out, "reason", state->reason);
	json_known_number(out, "percent_done", state->percent_done);
}
