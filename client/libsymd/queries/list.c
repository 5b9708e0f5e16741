/* The symbols or the rows in ranges of addresses. The result's listing holds the ranges, what has
 * been found, and the address at which the next page starts. */
#include "libsymd/queries/query.h"

#define LISTING "listing a module's contents"

static struct listing *listing_of(const struct query *query)
{
	return &query->batch->result->listing;
}

/* NULL when memory ran out. */
static Symd__Ranges *encode_ranges(struct query *query, struct piece *piece)
{
	const struct listing *listing = listing_of(query);
	struct arena *arena = query_arena(query);
	Symd__Ranges *ranges = arena_alloc(arena, sizeof(*ranges));
	uint64_t *starts = arena_array(arena, piece->count, sizeof(*starts));
	uint64_t *ends = arena_array(arena, piece->count, sizeof(*ends));
	if (!ranges || !starts || !ends)
		return NULL;

	for (size_t i = 0; i < piece->count; i++) {
		starts[i] = listing->ranges[piece->first + i].start;
		ends[i] = listing->ranges[piece->first + i].end;
	}
	starts[0] = MAX(starts[0], listing->next_addr);
	*ranges = (Symd__Ranges)SYMD__RANGES__INIT;
	ranges->build_id = piece->build_ids[0];
	ranges->starts = starts;
	ranges->ends = ends;
	ranges->n_starts = ranges->n_ends = piece->count;
	return ranges;
}

/* Notes how far the daemon got, which must be further than before. */
static int turn_page(struct listing *listing, struct piece *piece, size_t finished_count,
		     uint64_t resume_addr)
{
	uint64_t asked_addr = MAX(listing->ranges[piece->first].start, listing->next_addr);
	if (finished_count > piece->count || (finished_count == 0 && resume_addr <= asked_addr))
		return -EPROTO;
	listing->next_addr = finished_count < piece->count ? resume_addr : 0;
	piece->count = finished_count;
	return 0;
}

static int list(const struct query_type *type, struct batch *batch, const struct symd_range *ranges,
		size_t count, uint32_t flags, uint32_t parts, struct symd_error *err)
{
	if (flags & ~(uint32_t)NAME_FLAGS)
		return fail(err, EINVAL,
			    "a listing takes no flag but SYMD_DEMANGLE and SYMD_SHORT_NAMES: %#x",
			    flags);

	struct listing *listing = &batch->result->listing;
	listing->ranges = ranges;
	listing->range_count = count;
	listing->name_flags = flags;
	listing->next_range = listing->next_addr = 0;
	listing->symbols.count = listing->rows.count = 0;
	if (!array_reserve(&listing->symbols, 1) || !array_reserve(&listing->rows, 1))
		return fail_memory(err, LISTING);

	struct query query = {.batch = batch, .parts = parts, .item_count = count};
	return query_run(type, &query, err);
}

/* ---- Symbols ---- */

static int answer_symbols(struct query *query, struct symd_error *err)
{
	bool ok = index_list_symbols(query_module(query), listing_of(query), SIZE_MAX);
	return ok ? 0 : fail_memory(err, LISTING);
}

static bool encode_symbols(struct query *query, struct piece *piece, Symd__Request *request)
{
	request->list_symbols->demangle = !!(listing_of(query)->name_flags & SYMD_DEMANGLE);
	request->list_symbols->short_names = !!(listing_of(query)->name_flags & SYMD_SHORT_NAMES);
	request->list_symbols->ranges = encode_ranges(query, piece);
	return request->list_symbols->ranges;
}

static int decode_symbols(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const Symd__ListSymbolsReply *body = reply->list_symbols;
	struct listing *listing = listing_of(query);
	size_t count = body->n_range_indexes;
	if (body->n_names != count || body->n_versions != count || body->n_addresses != count ||
	    body->n_sizes != count || body->flags.len != count)
		return -EPROTO;
	if (!array_reserve(&listing->symbols, count))
		return -ENOMEM;

	struct reply_strings strings = reply_strings_of(body->strings);
	for (size_t i = 0; i < count; i++) {
		const char *name = reply_string(&strings, body->names[i]);
		strings.damaged |= body->range_indexes[i] >= piece->count;
		listing->symbols.items[listing->symbols.count++] = (struct symd_symbol){
			.range_index = piece->first + body->range_indexes[i],
			.name = name ? name : "",
			.version = reply_string(&strings, body->versions[i]),
			.elf_addr = body->addresses[i],
			.size = body->sizes[i],
			.flags = body->flags.data[i],
		};
	}
	if (strings.damaged)
		return -EPROTO;
	return turn_page(listing, piece, body->finished_count, body->resume_address);
}

static const struct query_type symbols_type = {
	.body = SYMD__REQUEST__BODY_LIST_SYMBOLS,
	.doing = LISTING,
	.answer = answer_symbols,
	.encode = encode_symbols,
	.decode = decode_symbols,
};

int batch_list_symbols(struct batch *batch, const struct symd_range *ranges, size_t count,
		       uint32_t flags, struct symd_error *err)
{
	uint32_t parts = symbolize_parts(flags | SYMD_NO_LINES);
	return list(&symbols_type, batch, ranges, count, flags, parts, err);
}

int symd_list_symbols(struct symd_module *module, const struct symd_range *ranges, size_t count,
		      uint32_t flags, struct symd_result *result, const struct symd_symbol **ret,
		      size_t *ret_count, struct symd_error *err)
{
	struct batch batch = batch_begin_one(module, result);
	int r = batch_list_symbols(&batch, ranges, count, flags, err);
	*ret = result->listing.symbols.items;
	*ret_count = result->listing.symbols.count;
	return r;
}

/* ---- Rows ---- */

static int answer_rows(struct query *query, struct symd_error *err)
{
	bool ok = index_list_rows(query_module(query), listing_of(query), SIZE_MAX);
	return ok ? 0 : fail_memory(err, LISTING);
}

static bool encode_rows(struct query *query, struct piece *piece, Symd__Request *request)
{
	request->list_rows->ranges = encode_ranges(query, piece);
	return request->list_rows->ranges;
}

static int decode_rows(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const Symd__ListRowsReply *body = reply->list_rows;
	struct listing *listing = listing_of(query);
	size_t count = body->n_range_indexes;
	if (body->n_starts != count || body->n_ends != count || body->compilers.len != count)
		return -EPROTO;
	if (!array_reserve(&listing->rows, count))
		return -ENOMEM;

	for (size_t i = 0; i < count; i++) {
		if (body->range_indexes[i] >= piece->count)
			return -EPROTO;
		listing->rows.items[listing->rows.count++] = (struct symd_row){
			.range_index = piece->first + body->range_indexes[i],
			.start = body->starts[i],
			.end = body->ends[i],
			.compiler = body->compilers.data[i],
		};
	}
	return turn_page(listing, piece, body->finished_count, body->resume_address);
}

static const struct query_type rows_type = {
	.body = SYMD__REQUEST__BODY_LIST_ROWS,
	.doing = LISTING,
	.answer = answer_rows,
	.encode = encode_rows,
	.decode = decode_rows,
};

int symd_list_rows(struct symd_module *module, const struct symd_range *ranges, size_t count,
		   uint32_t flags, struct symd_result *result, struct symd_rows *ret,
		   struct symd_error *err)
{
	struct batch batch = batch_begin_one(module, result);
	int r = list(&rows_type, &batch, ranges, count, flags, symbolize_parts(0), err);
	if (r < 0)
		return r;

	ret->rows = result->listing.rows.items;
	ret->count = result->listing.rows.count;
	struct symd_address *starts = arena_array(&result->arena, ret->count, sizeof(*starts));
	if (!starts)
		return fail_memory(err, LISTING);
	for (size_t i = 0; i < ret->count; i++)
		starts[i] = (struct symd_address){.module = &batch.only_module->index,
						  .address = ret->rows[i].start};

	batch.only_module = NULL; /* answers have a status of their own */
	return batch_symbolize(&batch, starts, ret->count, flags, &ret->answers, err);
}
