#include "libsymd/queries/list.h"

#define fail_listing_memory(err) fail_memory(err, "listing a module's contents")

/* Asks for a page of `ranges`, adds it to the result's listing, and moves that on. */
typedef int ask_page(struct batch *batch, Symd__Ranges *ranges, uint32_t parts,
		     struct symd_error *err);

/* False unless the daemon got further. */
static bool resume_after(struct listing *listing, const Symd__Ranges *asked, size_t finished_count,
			 uint64_t resume_addr)
{
	listing->next_range += finished_count;
	listing->next_addr = finished_count < asked->n_starts ? resume_addr : 0;
	return finished_count ? finished_count <= asked->n_starts : resume_addr > asked->starts[0];
}

static bool decode_symbols(const Symd__ListSymbolsReply *reply, size_t range_count,
			   struct listing *listing)
{
	size_t count = reply->n_range_indexes;
	if (reply->n_names != count || reply->n_versions != count || reply->n_addresses != count ||
	    reply->n_sizes != count || reply->flags.len != count)
		return false;

	struct reply_strings strings = reply_strings_of(reply->strings);
	for (size_t i = 0; i < count; i++) {
		const char *name = reply_string(&strings, reply->names[i]);
		strings.damaged |= reply->range_indexes[i] >= range_count;
		listing->symbols.items[listing->symbols.count++] = (struct symd_symbol){
			.range_index = listing->next_range + reply->range_indexes[i],
			.name = name ? name : "",
			.version = reply_string(&strings, reply->versions[i]),
			.elf_addr = reply->addresses[i],
			.size = reply->sizes[i],
			.flags = reply->flags.data[i],
		};
	}
	return !strings.damaged;
}

static int ask_for_symbols(struct batch *batch, Symd__Ranges *ranges, uint32_t parts,
			   struct symd_error *err)
{
	struct listing *listing = &batch->result->listing;
	Symd__ListSymbolsRequest request = SYMD__LIST_SYMBOLS_REQUEST__INIT;
	request.ranges = ranges;
	request.demangle = listing->demangle;
	struct call call = CALL(LIST_SYMBOLS, .list_symbols = &request);
	int r = batch_call_one(batch, &call, parts, err);
	if (r < 0)
		return r;

	const Symd__ListSymbolsReply *reply = call.reply->list_symbols;
	if (!array_reserve(&listing->symbols, reply->n_range_indexes))
		return fail_listing_memory(err);
	if (!decode_symbols(reply, ranges->n_starts, listing) ||
	    !resume_after(listing, ranges, reply->finished_count, reply->resume_address))
		return fail_reply(err, "list_symbols");
	return 0;
}

static bool decode_rows(const Symd__ListRowsReply *reply, size_t range_count,
			struct listing *listing)
{
	size_t count = reply->n_range_indexes;
	if (reply->n_starts != count || reply->n_ends != count || reply->compilers.len != count)
		return false;

	for (size_t i = 0; i < count; i++) {
		if (reply->range_indexes[i] >= range_count)
			return false;
		listing->rows.items[listing->rows.count++] = (struct symd_row){
			.range_index = listing->next_range + reply->range_indexes[i],
			.start = reply->starts[i],
			.end = reply->ends[i],
			.compiler = reply->compilers.data[i],
		};
	}
	return true;
}

static int ask_for_rows(struct batch *batch, Symd__Ranges *ranges, uint32_t parts,
			struct symd_error *err)
{
	struct listing *listing = &batch->result->listing;
	Symd__ListRowsRequest request = SYMD__LIST_ROWS_REQUEST__INIT;
	request.ranges = ranges;
	struct call call = CALL(LIST_ROWS, .list_rows = &request);
	int r = batch_call_one(batch, &call, parts, err);
	if (r < 0)
		return r;

	const Symd__ListRowsReply *reply = call.reply->list_rows;
	if (!array_reserve(&listing->rows, reply->n_range_indexes))
		return fail_listing_memory(err);
	if (!decode_rows(reply, ranges->n_starts, listing) ||
	    !resume_after(listing, ranges, reply->finished_count, reply->resume_address))
		return fail_reply(err, "list_rows");
	return 0;
}

static int ask_daemon(struct batch *batch, ask_page *ask, uint32_t parts, struct symd_error *err)
{
	struct listing *listing = &batch->result->listing;
	size_t most = MIN(listing->range_count, batch->symd->connection.greeting.max_batch);
	Symd__Ranges ranges = SYMD__RANGES__INIT;
	ranges.build_id = bytes_to_wire(batch_module(batch)->build_id);
	ranges.starts = arena_array(&batch->result->arena, most, sizeof(*ranges.starts));
	ranges.ends = arena_array(&batch->result->arena, most, sizeof(*ranges.ends));
	if (!ranges.starts || !ranges.ends)
		return fail_listing_memory(err);

	int r = 0;
	while (r == 0 && listing->next_range < listing->range_count) {
		ranges.n_starts = MIN(listing->range_count - listing->next_range, most);
		ranges.n_ends = ranges.n_starts;
		for (size_t i = 0; i < ranges.n_starts; i++) {
			ranges.starts[i] = listing->ranges[listing->next_range + i].start;
			ranges.ends[i] = listing->ranges[listing->next_range + i].end;
		}
		ranges.starts[0] = MAX(ranges.starts[0], listing->next_addr);
		r = ask(batch, &ranges, parts, err);
	}
	return r;
}

/* False when memory ran out. */
static bool start_listing(struct listing *listing, const struct symd_range *ranges, size_t count,
			  uint32_t parts)
{
	listing->ranges = ranges;
	listing->range_count = count;
	listing->demangle = parts & PART_BIT(PART_DEMANGLED_SYMBOLS);
	listing->next_range = listing->next_addr = 0;
	listing->symbols.count = listing->rows.count = 0;
	return array_reserve(&listing->symbols, 1) && array_reserve(&listing->rows, 1);
}

int batch_list_symbols(struct batch *batch, const struct symd_range *ranges, size_t count,
		       uint32_t parts, struct symd_error *err)
{
	struct listing *listing = &batch->result->listing;
	if (!start_listing(listing, ranges, count, parts))
		return fail_listing_memory(err);
	if (!client_maps(batch->symd))
		return ask_daemon(batch, ask_for_symbols, parts, err);
	return index_list_symbols(&batch_module(batch)->index, listing, SIZE_MAX)
		       ? 0
		       : fail_listing_memory(err);
}

static int batch_list_rows(struct batch *batch, const struct symd_range *ranges, size_t count,
			   uint32_t parts, struct symd_error *err)
{
	struct listing *listing = &batch->result->listing;
	if (!start_listing(listing, ranges, count, parts))
		return fail_listing_memory(err);
	if (!client_maps(batch->symd))
		return ask_daemon(batch, ask_for_rows, parts, err);
	return index_list_rows(&batch_module(batch)->index, listing, SIZE_MAX)
		       ? 0
		       : fail_listing_memory(err);
}

static int symbolize_rows(struct batch *batch, uint32_t flags, const struct symd_answer **ret,
			  struct symd_error *err)
{
	const struct listing *listing = &batch->result->listing;
	struct symd_address *starts =
		arena_array(&batch->result->arena, listing->rows.count, sizeof(*starts));
	if (!starts)
		return fail_listing_memory(err);
	for (size_t i = 0; i < listing->rows.count; i++)
		starts[i] = (struct symd_address){&batch_module(batch)->index,
						  listing->rows.items[i].start, 0};
	return batch_symbolize(batch, starts, listing->rows.count, flags, ret, err);
}

static int check_flags(uint32_t flags, struct symd_error *err)
{
	return flags & ~(uint32_t)SYMD_DEMANGLE
		       ? fail(err, EINVAL, "a listing takes no flag but SYMD_DEMANGLE: %#x", flags)
		       : 0;
}

int list_symbols_parts(uint32_t flags, uint32_t *ret, struct symd_error *err)
{
	*ret = symbolize_parts(flags | SYMD_NO_LINES);
	return check_flags(flags, err);
}

int symd_list_symbols(struct symd_module *handle, const struct symd_range *ranges, size_t count,
		      uint32_t flags, struct symd_result *result, const struct symd_symbol **ret,
		      size_t *ret_count, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	struct batch batch;
	uint32_t parts;
	int r = list_symbols_parts(flags, &parts, err);
	if (r < 0 || (r = batch_begin_one(&batch, module, result, parts, err)) < 0)
		return r;

	r = batch_list_symbols(&batch, ranges, count, parts, err);
	*ret = result->listing.symbols.items;
	*ret_count = result->listing.symbols.count;
	return r;
}

int symd_list_rows(struct symd_module *handle, const struct symd_range *ranges, size_t count,
		   uint32_t flags, struct symd_result *result, struct symd_rows *ret,
		   struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	struct batch batch;
	uint32_t parts = symbolize_parts(0);
	int r = check_flags(flags, err);
	if (r < 0 || (r = batch_begin_one(&batch, module, result, parts, err)) < 0 ||
	    (r = batch_list_rows(&batch, ranges, count, parts, err)) < 0)
		return r;

	ret->rows = result->listing.rows.items;
	ret->count = result->listing.rows.count;
	return symbolize_rows(&batch, flags, &ret->answers, err);
}
