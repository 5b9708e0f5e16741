#include "base/text.h"
#include "daemon/cache/aliases.h"
#include "daemon/cache/bucket.h"
#include "daemon/requests/request.h"

#define MAX_ALIAS_SIZE 1024
#define MAX_RESOLVED 64

static int prepare(struct request *request, struct symd_error *err)
{
	size_t size = request->message->resolve->alias.len;
	if (size == 0 || size > MAX_ALIAS_SIZE)
		return fail(err, EINVAL, "an alias has 1 to %d bytes, not %zu", MAX_ALIAS_SIZE,
			    size);
	request->pool = request->globals->config->bucket ? POOL_BUCKET : POOL_DISK;
	return 0;
}

/* A name that is no build id, or is there already, is passed over. False when memory ran out. */
static bool add_build_id(struct arena *arena, const char *name, Symd__ResolveReply *reply)
{
	SCOPED(buffer) id = {0};
	if (!text_parse_hex(name, &id) || !id.size)
		return !id.failed;
	for (size_t i = 0; i < reply->n_build_ids; i++)
		if (bytes_equal(bytes_from_wire(reply->build_ids[i]), buffer_bytes(&id)))
			return true;
	const char *kept = arena_string(arena, id.data, id.size);
	reply->build_ids[reply->n_build_ids++] = bytes_to_wire(bytes_of(kept, id.size));
	return kept;
}

static int answer(struct request *request, struct symd_error *err)
{
	struct arena *arena = &request->arena;
	ProtobufCBinaryData given = request->message->resolve->alias;
	const char *alias = arena_string(arena, given.data, given.len);
	Symd__ResolveReply *reply = request->reply.resolve;
	reply->build_ids = arena_array(arena, MAX_RESOLVED, sizeof(*reply->build_ids));
	if (!alias || !reply->build_ids)
		return fail_reply_memory(err);

	SCOPED(buffer) names = {0};
	aliases_list(request->globals, request->user->uid, alias, &names);
	bucket_list_alias(request->globals, alias, &names);
	bool ok = !names.failed;
	for (struct cursor c = cursor_over(buffer_bytes(&names), false);
	     ok && cursor_left(&c) && reply->n_build_ids < MAX_RESOLVED;)
		ok = add_build_id(arena, cursor_string(&c), reply);
	return ok ? 0 : fail_reply_memory(err);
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
