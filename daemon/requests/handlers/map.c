#include "daemon/requests/request.h"

static int prepare(struct request *request, struct symd_error *err)
{
	if (request->peer->cannot_map)
		return fail(err, EPROTONOSUPPORT,
			    "this daemon's parts have format %d, which the client cannot map",
			    PART_FORMAT);
	const Symd__MapRequest *args = request->message->map;
	uint32_t kinds;
	int r = part_kinds_from_wire(args->parts, args->n_parts, &kinds, err);
	return r < 0 ? r : request_use_modules(request, &args->build_id, 1, kinds, err);
}

static int answer(struct request *request, struct symd_error *err)
{
	Symd__MapReply *reply = request->reply.map;
	reply->parts = arena_array(&request->arena, PART_KIND_COUNT, sizeof(*reply->parts));
	if (!reply->parts)
		return fail_reply_memory(err);

	const Symd__MapRequest *args = request->message->map;
	uint32_t kinds;
	int r = part_kinds_from_wire(args->parts, args->n_parts, &kinds, err);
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
