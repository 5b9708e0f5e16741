/* The requests that list what lies in ranges of addresses, a page at a time. */
#include "daemon/requests/handlers/batch.h"
#include "index/listing.h"

static int use_module(struct request *request, const Symd__Ranges *ranges, uint32_t parts,
		      struct symd_error *err)
{
	if (!ranges || ranges->n_starts != ranges->n_ends)
		return fail(err, EINVAL, "the request needs ranges, with as many starts as ends");
	if (ranges->n_starts > MAX_BATCH)
		return fail_too_many(err, ranges->n_starts, "ranges", MAX_BATCH);
	/* One range can hold the whole module. */
	return request_scan_module(request, ranges->build_id, parts, err);
}

/* False when memory ran out. A module without symbols has nothing in any range. */
static bool list_page(struct request *request, const Symd__Ranges *ranges, struct listing *listing,
		      bool (*list)(const struct symd_module *, struct listing *, size_t))
{
	const struct symd_module *module = &request->views[0].ready;
	struct symd_range *items = arena_array(&request->arena, ranges->n_starts, sizeof(*items));
	if (!items)
		return false;
	for (size_t i = 0; i < ranges->n_starts; i++)
		items[i] = (struct symd_range){.start = ranges->starts[i], .end = ranges->ends[i]};

	listing->ranges = items;
	listing->range_count = ranges->n_starts;
	if (module->parts[PART_SYMBOLS])
		return list(module, listing, MAX_BATCH);
	listing->next_range = listing->range_count;
	return true;
}

static int prepare_symbols(struct request *request, struct symd_error *err)
{
	const Symd__ListSymbolsRequest *args = request->message->list_symbols;
	return use_module(request, args->ranges,
			  PART_BIT(part_kind_of_names(PART_SYMBOLS, NAME_FLAGS_OF(args))), err);
}

static int answer_symbols(struct request *request, struct symd_error *err)
{
	const Symd__ListSymbolsRequest *args = request->message->list_symbols;
	Symd__ListSymbolsReply *reply = request->reply.list_symbols;
	SCOPED(listing) listing = {.name_flags = NAME_FLAGS_OF(args)};
	if (!list_page(request, args->ranges, &listing, index_list_symbols) ||
	    !ADD_COLUMN(&request->arena, reply, range_indexes, listing.symbols.count) ||
	    !ADD_COLUMN(&request->arena, reply, names, listing.symbols.count) ||
	    !ADD_COLUMN(&request->arena, reply, versions, listing.symbols.count) ||
	    !ADD_COLUMN(&request->arena, reply, addresses, listing.symbols.count) ||
	    !ADD_COLUMN(&request->arena, reply, sizes, listing.symbols.count) ||
	    !ADD_BYTE_COLUMN(&request->arena, reply, flags, listing.symbols.count))
		return fail_reply_memory(err);

	reply->finished_count = (uint32_t)listing.next_range;
	reply->resume_address = listing.next_addr;
	for (size_t i = 0; i < listing.symbols.count; i++) {
		const struct symd_symbol *symbol = &listing.symbols.items[i];
		reply->range_indexes[i] = (uint32_t)symbol->range_index;
		reply->names[i] = workspace_string(request->workspace, symbol->name);
		reply->versions[i] = workspace_string(request->workspace, symbol->version);
		reply->addresses[i] = symbol->elf_addr;
		reply->sizes[i] = symbol->size;
		reply->flags.data[i] = (uint8_t)symbol->flags;
	}
	return workspace_finish_strings(request->workspace, &reply->strings, err);
}

static int prepare_rows(struct request *request, struct symd_error *err)
{
	return use_module(request, request->message->list_rows->ranges, PART_BIT(PART_LINES), err);
}

static int answer_rows(struct request *request, struct symd_error *err)
{
	Symd__ListRowsReply *reply = request->reply.list_rows;
	SCOPED(listing) listing = {0};
	if (!list_page(request, request->message->list_rows->ranges, &listing, index_list_rows) ||
	    !ADD_COLUMN(&request->arena, reply, range_indexes, listing.rows.count) ||
	    !ADD_COLUMN(&request->arena, reply, starts, listing.rows.count) ||
	    !ADD_COLUMN(&request->arena, reply, ends, listing.rows.count) ||
	    !ADD_BYTE_COLUMN(&request->arena, reply, compilers, listing.rows.count))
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

/* ---- JSON, which has one range ---- */

static Symd__Ranges *read_range(struct json_reader *reader, json_t *object)
{
	json_t *start = json_object_get(object, "start"), *end = json_object_get(object, "end");
	Symd__Ranges *ranges = reader_message(reader, &symd__ranges__descriptor);
	uint64_t *bounds = reader_alloc(reader, 2, sizeof(*bounds));
	if (!ranges || !bounds)
		return NULL;
	bounds[0] = start ? read_address(reader, start, "\"start\"") : 0;
	bounds[1] = end ? read_address(reader, end, "\"end\"") : UINT64_MAX;
	ranges->build_id = read_own_module(reader);
	ranges->starts = &bounds[0];
	ranges->ends = &bounds[1];
	ranges->n_starts = ranges->n_ends = 1;
	return ranges;
}

static void open_results(struct buffer *out, const struct module_view *view,
			 const struct listing *listing)
{
	json_module_state(out, view);
	if (listing->next_range == 0 && view->ready.status == SYMD_OK)
		json_address(out, "next_start", listing->next_addr);
	json_open(out, "results", '[');
}

static void read_symbols(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->list_symbols->ranges = read_range(reader, object);
	message->list_symbols->demangle = read_switch(reader, object, "demangle", true);
	message->list_symbols->short_names = read_switch(reader, object, "short", false);
}

static int write_symbols(struct request *request, struct buffer *out, struct symd_error *err)
{
	static const char *const kinds[] = {"label", "function", "object", "function"};
	static const char *const bindings[] = {"local", "global", "weak", "weak"};
	const Symd__ListSymbolsRequest *args = request->message->list_symbols;
	SCOPED(listing) listing = {.name_flags = NAME_FLAGS_OF(args)};
	if (!list_page(request, args->ranges, &listing, index_list_symbols))
		return fail_reply_memory(err);

	open_results(out, &request->views[0], &listing);
	for (size_t i = 0; i < listing.symbols.count && json_has_room(out); i++) {
		const struct symd_symbol *symbol = &listing.symbols.items[i];
		json_open(out, NULL, '{');
		json_string(out, "name", symbol->name);
		json_string(out, "version", symbol->version);
		json_address(out, "address", symbol->elf_addr);
		json_number(out, "size", symbol->size);
		json_string(out, "kind", kinds[symbol->flags & 3]);
		json_string(out, "binding", bindings[symbol->flags >> 2 & 3]);
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

static void read_rows(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->list_rows->ranges = read_range(reader, object);
}

static int write_rows(struct request *request, struct buffer *out, struct symd_error *err)
{
	static const char *const compilers[] = {NULL, "gcc", "llvm", "go"};
	SCOPED(listing) listing = {0};
	if (!list_page(request, request->message->list_rows->ranges, &listing, index_list_rows))
		return fail_reply_memory(err);

	open_results(out, &request->views[0], &listing);
	ARRAY_FOREACH(row, &listing.rows) {
		json_open(out, NULL, '{');
		json_address(out, "start", row->start);
		json_address(out, "end", row->end);
		if (row->compiler < COUNT_OF(compilers))
			json_string(out, "compiler", compilers[row->compiler]);
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler list_symbols_handler = {
	.prepare = prepare_symbols,
	.answer = answer_symbols,
	.json_members = "start end demangle short",
	.read_json = read_symbols,
	.write_json = write_symbols,
};

const struct handler list_rows_handler = {
	.prepare = prepare_rows,
	.answer = answer_rows,
	.json_members = "start end",
	.read_json = read_rows,
	.write_json = write_rows,
};
