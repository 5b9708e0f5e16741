#include "daemon/requests/request.h"
#include "daemon/requests/resolving.h"

#define MAX_ALIAS_SIZE 1024

static int prepare(struct request *request, struct symd_error *err)
{
	size_t size = request->message->resolve->alias.len;
	if (size == 0 || size > MAX_ALIAS_SIZE)
		return fail(err, EINVAL, "an alias has 1 to %d bytes, not %zu", MAX_ALIAS_SIZE,
			    size);
	request->pool = resolving_pool(request->globals);
	return 0;
}

static int answer(struct request *request, struct symd_error *err)
{
	struct arena *arena = &request->arena;
	ProtobufCBinaryData given = request->message->resolve->alias;
	const char *alias = arena_string(arena, given.data, given.len);
	Symd__ResolveReply *reply = request->reply.resolve;
	reply->build_ids = arena_array(arena, MAX_RESOLVED, sizeof(*reply->build_ids));
	struct resolved_ids found;
	if (!alias || !reply->build_ids ||
	    !resolve_alias(request->globals, request->user, alias, arena, &found))
		return fail_reply_memory(err);

	for (size_t i = 0; i < found.count; i++)
		reply->build_ids[reply->n_build_ids++] = bytes_to_wire(found.ids[i]);
	return 0;
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->resolve->alias =
		bytes_to_wire(read_text(reader, json_object_get(object, "alias"), "alias"));
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	int r = answer(request, err);
	if (r < 0)
		return r;
	json_open(out, "results", '[');
	for (size_t i = 0; i < request->reply.resolve->n_build_ids; i++)
		json_hex(out, NULL, bytes_from_wire(request->reply.resolve->build_ids[i]));
	json_close(out, "]");
	return 0;
}

const struct handler resolve_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "alias",
	.read_json = read_json,
	.write_json = write_json,
};
