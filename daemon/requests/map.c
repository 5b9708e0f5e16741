#include "daemon/requests/handlers.h"

static int requested_kinds(const struct call *call, uint32_t *ret, struct symd_error *err)
{
	return part_kinds_from_wire(call->request->map->parts, call->request->map->n_parts, ret,
				    err);
}

static int prepare(struct call *call, struct symd_error *err)
{
	if (call->peer->cannot_map)
		return fail(err, EPROTONOSUPPORT,
			    "this daemon's parts have format %d, which the client cannot map",
			    PART_FORMAT);
	uint32_t kinds;
	int r = requested_kinds(call, &kinds, err);
	return r < 0 ? r : call_need(call, &call->request->map->build_id, 1, kinds, err);
}

static int answer(struct call *call, struct symd_error *err)
{
	Symd__MapReply *reply = reply_body_new(call, &symd__map_reply__descriptor);
	if (!reply ||
	    !(reply->parts = arena_array(&call->arena, PART_KIND_COUNT, sizeof(*reply->parts))))
		return fail_reply_memory(err);

	uint32_t kinds;
	int r = requested_kinds(call, &kinds, err);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct stored_part *stored = call->needs[0].stored[kind];
		if (stored && (kinds & PART_BIT(kind))) {
			reply->parts[reply->n_parts++] = (Symd__PartKind)kind;
			call->reply_fds[call->reply.fd_count++] = stored->fd;
		}
	}
	return r;
}

const struct handler map_handler = {
	.body = SYMD__REQUEST__BODY_MAP,
	.prepare = prepare,
	.answer = answer,
};
