#include "daemon/requests/request.h"
#include "render/answer.h"

/* What a match takes in a reply, without its version's text. */
#define MATCH_WIRE_SIZE 24

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__FindRequest *args = request->message->find;
	if (args->n_names > MAX_BATCH)
		return fail_too_many(err, args->n_names, "names", MAX_BATCH);
	/* One name can match any number of symbols. */
	return request_scan_module(request, args->build_id, PART_BIT(PART_SYMBOLS), err);
}

static int find_matches(const struct request *request, match_array *matches, struct symd_error *err)
{
	const Symd__FindRequest *args = request->message->find;
	const struct part *part = request->views[0].ready.parts[PART_SYMBOLS];
	for (size_t i = 0; part && i < args->n_names; i++) {
		if (!symbols_find(&part->symbols, bytes_from_wire(args->names[i]), i, matches))
			return fail_reply_memory(err);
		if (matches->count > MAX_REPLY_BYTES / MATCH_WIRE_SIZE)
			return fail_reply_size(err);
	}
	return 0;
}

static int answer(struct request *request, struct symd_error *err)
{
	AUTO_FREE match_array matches = {0};
	int r = find_matches(request, &matches, err);
	if (r < 0)
		return r;

	Symd__FindReply *reply = request->reply.find;
	struct arena *arena = &request->arena;
	if (!ADD_COLUMN(arena, reply, name_indexes, matches.count) ||
	    !ADD_COLUMN(arena, reply, addresses, matches.count) ||
	    !ADD_COLUMN(arena, reply, sizes, matches.count) ||
	    !ADD_COLUMN(arena, reply, versions, matches.count))
		return fail_reply_memory(err);
	for (size_t i = 0; i < matches.count; i++) {
		const struct symd_match *match = &matches.items[i];
		reply->name_indexes[i] = (uint32_t)match->name_index;
		reply->addresses[i] = match->elf_addr;
		reply->sizes[i] = match->size;
		reply->versions[i] = workspace_string(request->workspace, match->version);
	}
	return workspace_finish_strings(request->workspace, &reply->strings, err);
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	Symd__FindRequest *find = message->find;
	json_t *names = json_object_get(object, "names");
	find->build_id = read_own_module(reader);
	find->n_names = read_array(reader, names, "names");
	find->names = reader_alloc(reader, find->n_names, sizeof(*find->names));
	for (size_t i = 0; find->names && i < find->n_names; i++)
		find->names[i] =
			bytes_to_wire(read_text(reader, json_array_get(names, i), "a name"));
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	const Symd__FindRequest *args = request->message->find;
	AUTO_FREE match_array matches = {0};
	int r = find_matches(request, &matches, err);
	if (r < 0)
		return r;

	json_module_state(out, &request->views[0]);
	json_open(out, "results", '[');
	for (size_t i = 0, end = 0; i < args->n_names && json_has_room(out); i++) {
		size_t first = end;
		while (end < matches.count && matches.items[end].name_index == i)
			end++;
		json_matches(out, (const char *)args->names[i].data,
			     end > first ? &matches.items[first] : NULL, end - first);
	}
	json_close(out, "]");
	return 0;
}

const struct handler find_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "names",
	.read_json = read_json,
	.write_json = write_json,
};
