#include "daemon/requests/handlers.h"

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__HelloRequest *request = call->request->hello;
	if (request->version > PROTOCOL_VERSION)
		return fail(err, EPROTONOSUPPORT,
			    "the client speaks version %u, and this daemon %d", request->version,
			    PROTOCOL_VERSION);

	call->peer->serves_side_files = request->serves_side_files;
	call->peer->cannot_map = request->n_part_formats > 0;
	for (size_t i = 0; i < request->n_part_formats; i++)
		if (request->part_formats[i] == PART_FORMAT)
			call->peer->cannot_map = false;
	return 0;
}

static int answer(struct call *call, struct symd_error *err)
{
	Symd__HelloReply *reply = reply_body_new(call, &symd__hello_reply__descriptor);
	if (!reply)
		return fail_reply_memory(err);

	reply->version = PROTOCOL_VERSION;
	reply->release = (char *)SYMD_VERSION;
	reply->part_format = PART_FORMAT;
	reply->max_request_bytes =
		(uint32_t)(call->peer->max_request_bytes ? call->peer->max_request_bytes
							 : MAX_REQUEST_BYTES);
	reply->max_batch = MAX_BATCH;
	reply->max_modules =
		(uint32_t)MIN(MAX_MODULES, call->daemon->users.limits[RESOURCE_MODULES]);
	reply->max_files = MAX_FILES;
	return 0;
}

const struct handler hello_handler = {
	.body = SYMD__REQUEST__BODY_HELLO,
	.prepare = prepare,
	.answer = answer,
};
