#include "daemon/requests/handlers/describe.h"
#include "daemon/requests/request.h"

static int requested_kinds(const struct request *request, uint32_t *ret, struct symd_error *err)
{
	return part_kinds_from_wire(request->message->map->parts, request->message->map->n_parts,
				    ret, err);
}

static int prepare(struct request *request, struct symd_error *err)
{
	if (request->peer->cannot_map)
		return fail(err, EPROTONOSUPPORT,
			    "this daemon's parts have format %d, which the client cannot map",
			    PART_FORMAT);
	uint32_t kinds;
	int r = requested_kinds(request, &kinds, err);
	return r < 0 ? r
		     : request_use_modules(request, &request->message->map->build_id, 1, kinds,
					   err);
}

static int answer(struct request *request, struct symd_error *err)
{
	Symd__MapReply *reply = request->reply.map;
	reply->parts = arena_array(&request->arena, PART_KIND_COUNT, sizeof(*reply->parts));
	if (!reply->parts)
		return fail_reply_memory(err);

	uint32_t kinds;
	int r = requested_kinds(request, &kinds, err);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct stored_part *stored = request->views[0].stored[kind];
		if (stored && (kinds & PART_BIT(kind))) {
			reply->parts[reply->n_parts++] = (Symd__PartKind)kind;
			request->reply_fds[request->reply.fd_count++] = stored->fd;
		}
	}
	return r;
}

const struct handler map_handler = {
	.prepare = prepare,
	.answer = answer,
};
