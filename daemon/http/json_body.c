#include "daemon/http/json_body.h"

#include "daemon/requests/handlers/table.h"

/* A parsed value takes some 100 bytes, however short its text. */
#define MAX_VALUES (4 * MAX_BATCH)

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

int json_body_read(struct request *request, Symd__Request__BodyCase route, struct bytes build_id,
		   struct bytes body, struct symd_error *err)
{
	json_t *object;
	int r = parse(body, &object, err);
	if (r < 0)
		return r;

	const struct handler *handler = handler_for(route);
	struct json_reader reader = {.arena = &request->arena, .build_id = build_id, .err = err};
	uint32_t timeout_ms = read_number(&reader, object, "timeout_ms");
	json_object_del(object, "timeout_ms");
	read_object(&reader, object, "the body", handler->json_members);
	Symd__Request *message = reader_message(&reader, &symd__request__descriptor);
	if (message && !message_add_body(&request->arena, &message->base, route))
		reader.result = fail_memory(err, "reading a request");
	if (message && reader.result == 0) {
		message->timeout_ms = timeout_ms;
		if (handler->read_json)
			handler->read_json(&reader, object, message);
	}
	request->message = message;
	json_decref(reader.module_numbers);
	json_decref(object);
	return reader.result;
}
