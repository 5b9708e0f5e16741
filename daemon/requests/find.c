#include "index/find.h"
#include "daemon/requests/handlers.h"

/* What a match takes in a reply, without its version's text. */
#define MATCH_WIRE_SIZE 24

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__FindRequest *request = call->request->find;
	if (request->n_names > MAX_BATCH)
		return fail(err, E2BIG, "%zu names are past the limit of %d in a request",
			    request->n_names, MAX_BATCH);
	/* One name can match any number of symbols. */
	call_weigh(call, SIZE_MAX);
	return call_need(call, &request->build_id, 1, PART_BIT(PART_SYMBOLS), err);
}

static int report_matches(struct call *call, const match_array *matches, struct symd_error *err)
{
	size_t count = matches->count;
	Symd__FindReply *reply = reply_body_new(call, &symd__find_reply__descriptor);
	uint64_t *wide = arena_array(&call->arena, 2 * count, sizeof(*wide));
	uint32_t *narrow = arena_array(&call->arena, 2 * count, sizeof(*narrow));
	if (!reply || !wide || !narrow)
		return fail_reply_memory(err);

	reply->n_name_indexes = reply->n_addresses = reply->n_sizes = reply->n_versions = count;
	reply->addresses = wide;
	reply->sizes = wide + count;
	reply->name_indexes = narrow;
	reply->versions = narrow + count;
	for (size_t i = 0; i < count; i++) {
		const struct symd_match *match = &matches->items[i];
		reply->name_indexes[i] = (uint32_t)match->name_index;
		reply->addresses[i] = match->elf_addr;
		reply->sizes[i] = match->size;
		reply->versions[i] = workspace_string(call->workspace, match->version);
	}
	return workspace_finish_strings(call->workspace, &reply->strings, err);
}

static int answer(struct call *call, struct symd_error *err)
{
	const Symd__FindRequest *request = call->request->find;
	const struct part *part = call->needs[0].index.parts[PART_SYMBOLS];
	AUTO_FREE match_array matches = {0};
	for (size_t i = 0; part && i < request->n_names; i++) {
		if (!symbols_find(&part->symbols, bytes_from_wire(request->names[i]), i, &matches))
			return fail_reply_memory(err);
		if (matches.count > MAX_REPLY_BYTES / MATCH_WIRE_SIZE)
			return fail_reply_size(err);
	}
	return report_matches(call, &matches, err);
}

const struct handler find_handler = {
	.body = SYMD__REQUEST__BODY_FIND,
	.prepare = prepare,
	.answer = answer,
};
