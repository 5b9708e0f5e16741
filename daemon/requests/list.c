/* The requests that list what lies in ranges of addresses, a page at a time. */
#include "daemon/requests/handlers.h"
#include "index/listing.h"

static int need_parts(struct call *call, const Symd__Ranges *ranges, uint32_t parts,
		      struct symd_error *err)
{
	if (!ranges || ranges->n_starts != ranges->n_ends)
		return fail(err, EINVAL, "the request needs ranges, with as many starts as ends");
	if (ranges->n_starts > MAX_BATCH)
		return fail(err, E2BIG, "%zu ranges are past the limit of %d in a request",
			    ranges->n_starts, MAX_BATCH);
	/* One range can hold the whole module. */
	call_weigh(call, SIZE_MAX);
	return call_need(call, &ranges->build_id, 1, PART_BIT(PART_SYMBOLS) | parts, err);
}

/* False when memory ran out. A module without symbols has nothing in any range. */
static bool list_page(struct call *call, const Symd__Ranges *ranges, struct listing *listing,
		      bool (*list)(const struct symd_module *, struct listing *, size_t))
{
	const struct symd_module *index = &call->needs[0].index;
	struct symd_range *items = arena_array(&call->arena, ranges->n_starts, sizeof(*items));
	if (!items)
		return false;
	for (size_t i = 0; i < ranges->n_starts; i++)
		items[i] = (struct symd_range){ranges->starts[i], ranges->ends[i]};

	listing->ranges = items;
	listing->range_count = ranges->n_starts;
	if (index->parts[PART_SYMBOLS])
		return list(index, listing, MAX_BATCH);
	listing->next_range = listing->range_count;
	return true;
}

static bool allocate_symbol_columns(struct arena *arena, Symd__ListSymbolsReply *reply,
				    size_t count)
{
	uint64_t *wide = arena_array(arena, 2 * count, sizeof(*wide));
	uint32_t *narrow = arena_array(arena, 3 * count, sizeof(*narrow));
	reply->flags = (ProtobufCBinaryData){count, arena_alloc(arena, count)};
	if (!wide || !narrow || !reply->flags.data)
		return false;

	reply->addresses = wide;
	reply->sizes = wide + count;
	reply->range_indexes = narrow;
	reply->names = narrow + count;
	reply->versions = narrow + 2 * count;
	reply->n_addresses = reply->n_sizes = count;
	reply->n_range_indexes = reply->n_names = reply->n_versions = count;
	return true;
}

static int prepare_symbols(struct call *call, struct symd_error *err)
{
	const Symd__ListSymbolsRequest *request = call->request->list_symbols;
	return need_parts(call, request->ranges,
			  request->demangle ? PART_BIT(PART_DEMANGLED_SYMBOLS) : 0, err);
}

static int answer_symbols(struct call *call, struct symd_error *err)
{
	const Symd__ListSymbolsRequest *request = call->request->list_symbols;
	Symd__ListSymbolsReply *reply = reply_body_new(call, &symd__list_symbols_reply__descriptor);
	SCOPED(listing) listing = {.demangle = request->demangle};
	if (!reply || !list_page(call, request->ranges, &listing, index_list_symbols) ||
	    !allocate_symbol_columns(&call->arena, reply, listing.symbols.count))
		return fail_reply_memory(err);

	reply->finished_count = (uint32_t)listing.next_range;
	reply->resume_address = listing.next_addr;
	for (size_t i = 0; i < listing.symbols.count; i++) {
		const struct symd_symbol *symbol = &listing.symbols.items[i];
		reply->range_indexes[i] = (uint32_t)symbol->range_index;
		reply->names[i] = workspace_string(call->workspace, symbol->name);
		reply->versions[i] = workspace_string(call->workspace, symbol->version);
		reply->addresses[i] = symbol->elf_addr;
		reply->sizes[i] = symbol->size;
		reply->flags.data[i] = (uint8_t)symbol->flags;
	}
	return workspace_finish_strings(call->workspace, &reply->strings, err);
}

static bool allocate_row_columns(struct arena *arena, Symd__ListRowsReply *reply, size_t count)
{
	reply->range_indexes = arena_array(arena, count, sizeof(*reply->range_indexes));
	reply->starts = arena_array(arena, count, sizeof(*reply->starts));
	reply->ends = arena_array(arena, count, sizeof(*reply->ends));
	reply->compilers = (ProtobufCBinaryData){count, arena_alloc(arena, count)};
	reply->n_range_indexes = reply->n_starts = reply->n_ends = count;
	return reply->range_indexes && reply->starts && reply->ends && reply->compilers.data;
}

static int prepare_rows(struct call *call, struct symd_error *err)
{
	return need_parts(call, call->request->list_rows->ranges, PART_BIT(PART_LINES), err);
}

static int answer_rows(struct call *call, struct symd_error *err)
{
	Symd__ListRowsReply *reply = reply_body_new(call, &symd__list_rows_reply__descriptor);
	SCOPED(listing) listing = {0};
	if (!reply ||
	    !list_page(call, call->request->list_rows->ranges, &listing, index_list_rows) ||
	    !allocate_row_columns(&call->arena, reply, listing.rows.count))
		return fail_reply_memory(err);

	reply->finished_count = (uint32_t)listing.next_range;
	reply->resume_address = listing.next_addr;
	for (size_t i = 0; i < listing.rows.count; i++) {
		const struct symd_row *row = &listing.rows.items[i];
		reply->range_indexes[i] = (uint32_t)row->range_index;
		reply->starts[i] = row->start;
		reply->ends[i] = row->end;
		reply->compilers.data[i] = (uint8_t)row->compiler;
	}
	return 0;
}

const struct handler list_symbols_handler = {
	.body = SYMD__REQUEST__BODY_LIST_SYMBOLS,
	.prepare = prepare_symbols,
	.answer = answer_symbols,
};

const struct handler list_rows_handler = {
	.body = SYMD__REQUEST__BODY_LIST_ROWS,
	.prepare = prepare_rows,
	.answer = answer_rows,
};
