#include "libsymd/queries/batch.h"

/* Small enough that the daemon's workers share a batch of a few thousand. */
#define PIECE_SIZE 1024

#define ALL_FLAGS (SYMD_NO_LINES | SYMD_DEMANGLE | SYMD_ELF_ADDRESSES)

static int decode_replies(const struct pieces *pieces, size_t count, struct symd_result *result,
			  struct symd_error *err)
{
	struct answers *out = &result->answers;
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
		/* A daemon of the first release sends none. */
		if (result->elf_addrs && reply->n_elf_addresses == reply->statuses.len)
			memcpy(result->elf_addrs + out->answers.count, reply->elf_addresses,
			       reply->n_elf_addresses * sizeof(uint64_t));
		out->answers.count += reply->statuses.len;
		out->frames.count += reply->n_functions;
	}
	return 0;
}

static int ask_daemon(struct batch *batch, const struct symd_address *addresses, size_t count,
		      uint32_t flags, struct symd_error *err)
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
		requests[i].elf_addresses = !!(flags & SYMD_ELF_ADDRESSES);
		pieces.calls[i] = CALL(SYMBOLIZE, .symbolize = &requests[i]);
	}
	r = batch_call(batch, &pieces, symbolize_parts(flags), err);
	return r < 0 ? r : decode_replies(&pieces, count, batch->result, err);
}

/* Without mapped parts file offsets stay unknown here, and the daemon's reply fills them in. */
static bool list_elf_addrs(struct symd_result *result, const struct symd_address *addresses,
			   size_t count)
{
	result->elf_addrs = arena_array(&result->arena, count, sizeof(uint64_t));
	for (size_t i = 0; result->elf_addrs && i < count; i++)
		result->elf_addrs[i] = address_to_elf_addr(&addresses[i]);
	return result->elf_addrs;
}

int batch_symbolize(struct batch *batch, const struct symd_address *addresses, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err)
{
	if (flags & ~(uint32_t)ALL_FLAGS)
		return fail(err, EINVAL, "unknown symbolize flags in %#x", flags);
	uint32_t flags_of_all = 0;
	int r = batch_add_addresses(batch, addresses, count, &flags_of_all, err);
	if (flags_of_all & SYMD_DATA)
		flags |= SYMD_NO_LINES;
	if (r < 0 || (r = batch_prepare(batch, symbolize_parts(flags), err)) < 0)
		return r;

	if ((flags & SYMD_ELF_ADDRESSES) && !list_elf_addrs(batch->result, addresses, count))
		return fail_memory(err, "symbolizing");

	struct answers *out = &batch->result->answers;
	r = client_maps(batch->symd) || count == 0
		    ? index_symbolize(addresses, count, flags, out, err)
		    : ask_daemon(batch, addresses, count, flags, err);
	*ret = batch->result->first_answer = out->answers.items;
	return r;
}

int symd_symbolize(struct symd *symd, const struct symd_address *addresses, size_t count,
		   uint32_t flags, struct symd_result *result, const struct symd_answer **ret,
		   struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	return batch_symbolize(&batch, addresses, count, flags, ret, err);
}
