#include "daemon/requests/request.h"
#include "proto/allowance.h"

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__HelloRequest *args = request->message->hello;
	if (args->version > PROTOCOL_VERSION)
		return fail(err, EPROTONOSUPPORT,
			    "the client speaks version %u, and this daemon %d", args->version,
			    PROTOCOL_VERSION);

	request->peer->serves_side_files = args->serves_side_files;
	request->peer->cannot_map = args->n_part_formats > 0;
	for (size_t i = 0; i < args->n_part_formats; i++)
		if (args->part_formats[i] == PART_FORMAT)
			request->peer->cannot_map = false;
	return 0;
}

static int describe_inheritance(struct request *request, struct symd_error *err)
{
	Symd__OnDemand *kept = message_new(&request->arena, &symd__on_demand__descriptor);
	if (!kept || !ADD_COLUMN(&request->arena, kept, allowances, ALLOWANCE_COUNT))
		return fail_reply_memory(err);
	allowances_measure(kept->allowances);
	kept->debuginfod_urls = text_to_wire(getenv("DEBUGINFOD_URLS"));
	request->reply.hello->on_demand = kept;
	return 0;
}

static int answer(struct request *request, struct symd_error *err)
{
	Symd__HelloReply *reply = request->reply.hello;
	reply->version = PROTOCOL_VERSION;
	reply->release = (char *)SYMD_VERSION;
	reply->part_format = PART_FORMAT;
	reply->max_request_bytes = (uint32_t)request->peer->max_request_bytes;
	reply->max_batch = MAX_BATCH;
	reply->max_modules =
		(uint32_t)MIN(MAX_MODULES, request->user->users->limits[RESOURCE_MODULES]);
	reply->max_files = MAX_FILES;
	bool tells = getenv(ON_DEMAND_VARIABLE) && user_is_administrator(request->user);
	return tells ? describe_inheritance(request, err) : 0;
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	answer(request, err);
	const Symd__HelloReply *reply = request->reply.hello;
	json_number(out, "version", reply->version);
	json_string(out, "release", reply->release);
	json_number(out, "max_request_bytes", reply->max_request_bytes);
	json_number(out, "max_batch", reply->max_batch);
	json_number(out, "max_modules", reply->max_modules);
	return 0;
}

const struct handler hello_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "",
	.write_json = write_json,
};
