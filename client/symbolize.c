#include "client/batch.h"

/* Small enough that the daemon's workers share a batch of a few thousand. */
#define PIECE_SIZE 1024

#define ALL_FLAGS (SYMD_NO_LINES | SYMD_DEMANGLE)

/* The caller's arrays are passed to the index, and the index's to the caller, as they are. */
_Static_assert(offsetof(struct symd_module, index) == 0 &&
		       SAME_MEMBER(symd_address, query, address) &&
		       SAME_MEMBER(symd_address, query, flags),
	       "an address is a query");
_Static_assert(SAME_MEMBER(symd_frame, frame, function) && SAME_MEMBER(symd_frame, frame, file) &&
		       SAME_MEMBER(symd_frame, frame, line) &&
		       SAME_MEMBER(symd_frame, frame, column) &&
		       SAME_MEMBER(symd_frame, frame, discriminator) &&
		       SAME_MEMBER(symd_frame, frame, start_line),
	       "one layout of frames");
_Static_assert(SAME_MEMBER(symd_answer, answer, frames) &&
		       SAME_MEMBER(symd_answer, answer, frame_count) &&
		       SAME_MEMBER(symd_answer, answer, status) &&
		       SAME_MEMBER(symd_answer, answer, symbol_name) &&
		       SAME_MEMBER(symd_answer, answer, symbol_start) &&
		       SAME_MEMBER(symd_answer, answer, symbol_size) &&
		       SAME_MEMBER(symd_answer, answer, reason),
	       "one layout of answers");
_Static_assert(SAME_VALUE(SYMD_FILE_OFFSET, QUERY_FILE_OFFSET) &&
		       SAME_VALUE(SYMD_RETURN_ADDRESS, QUERY_RETURN_ADDRESS) &&
		       SAME_VALUE(SYMD_DATA, QUERY_DATA) &&
		       SAME_VALUE(SYMD_NO_LINES, SYMBOLIZE_NO_LINES) &&
		       SAME_VALUE(SYMD_DEMANGLE, SYMBOLIZE_DEMANGLE) &&
		       SAME_VALUE(SYMD_FAILED, STATUS_FAILED),
	       "one set of values");

static int decode_replies(const struct pieces *pieces, size_t count, struct answers *out,
			  struct error *err)
{
	size_t frame_count = 0;
	for (size_t i = 0; i < pieces->count; i++)
		frame_count += pieces->calls[i].reply->symbolize->n_functions;
	out->answers.count = out->frames.count = 0;
	if (!array_reserve(&out->answers, count) || !array_reserve(&out->frames, frame_count + 1))
		return fail_memory(err, "decoding answers");

	for (size_t i = 0; i < pieces->count; i++) {
		const Symd__SymbolizeReply *reply = pieces->calls[i].reply->symbolize;
		if (!columns_read_answers(reply, pieces->items[i].addresses.n_addresses,
					  out->answers.items + out->answers.count,
					  out->frames.items + out->frames.count))
			return fail_reply(err, "symbolize");
		out->answers.count += reply->statuses.len;
		out->frames.count += reply->n_functions;
	}
	return 0;
}

static int ask_daemon(struct batch *batch, const struct symd_address *addresses, size_t count,
		      uint32_t flags, struct error *err)
{
	struct pieces pieces;
	int r = batch_cut(batch, addresses, count, PIECE_SIZE, &pieces, err);
	if (r < 0)
		return r;
	Symd__SymbolizeRequest *requests =
		arena_array(&batch->result->arena, pieces.count, sizeof(*requests));
	if (!requests)
		return fail_memory(err, "making requests");

	for (size_t i = 0; i < pieces.count; i++) {
		requests[i] = (Symd__SymbolizeRequest)SYMD__SYMBOLIZE_REQUEST__INIT;
		requests[i].batch = &pieces.items[i].addresses;
		requests[i].no_lines = !!(flags & SYMD_NO_LINES);
		requests[i].demangle = !!(flags & SYMD_DEMANGLE);
		pieces.calls[i] = CALL(SYMBOLIZE, .symbolize = &requests[i]);
	}
	r = batch_call(batch, &pieces, symbolize_parts(flags), err);
	return r < 0 ? r : decode_replies(&pieces, count, &batch->result->answers, err);
}

int batch_symbolize(struct batch *batch, const struct symd_address *addresses, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct error *err)
{
	if (flags & ~(uint32_t)ALL_FLAGS)
		return fail(err, EINVAL, "unknown symbolize flags in %#x", flags);
	uint32_t flags_of_all = 0;
	int r = batch_add_addresses(batch, addresses, count, &flags_of_all, err);
	if (flags_of_all & SYMD_DATA)
		flags |= SYMD_NO_LINES;
	if (r < 0 || (r = batch_prepare(batch, symbolize_parts(flags), err)) < 0)
		return r;

	struct answers *out = &batch->result->answers;
	r = client_maps(batch->symd) || count == 0
		    ? index_symbolize((const struct query *)addresses, count, flags, out, err)
		    : ask_daemon(batch, addresses, count, flags, err);
	*ret = (const struct symd_answer *)out->answers.items;
	return r;
}

int symd_symbolize(struct symd *symd, const struct symd_address *addresses, size_t count,
		   uint32_t flags, struct symd_result *result, const struct symd_answer **ret,
		   struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	return batch_symbolize(&batch, addresses, count, flags, ret, own_error(err));
}
