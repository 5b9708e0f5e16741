#include "libsymd/queries/list.h"

#define fail_sizes_memory(err) fail_memory(err, "listing stack sizes")

/* In the result's arena. */
struct entries {
	struct symd_stack_size *items;
	size_t count;
};

static int read_mapped(struct batch *batch, struct entries *entries, struct symd_error *err)
{
	const struct symbols_part *part = &batch_module(batch)->index.parts[PART_SYMBOLS]->symbols;
	entries->count = part->stack_size_count;
	entries->items =
		arena_array(&batch->result->arena, entries->count, sizeof(*entries->items));
	if (!entries->items)
		return fail_sizes_memory(err);
	for (size_t i = 0; i < entries->count; i++)
		entries->items[i] =
			(struct symd_stack_size){.elf_addr = part->stack_sizes[i].elf_addr,
						 .size = part->stack_sizes[i].size};
	return 0;
}

/* Adds a page to the entries, which the first one allocates. */
static int decode_page(const Symd__ListStackSizesReply *reply, uint64_t total_count,
		       struct entries *entries, struct arena *arena, struct symd_error *err)
{
	size_t count = reply->n_addresses, left = total_count - entries->count;
	if (reply->total_count != total_count || reply->n_sizes != count || count > left ||
	    (left && !count))
		return fail_reply(err, "list_stack_sizes");
	if (!entries->items &&
	    !(entries->items = arena_array(arena, total_count, sizeof(*entries->items))))
		return fail_sizes_memory(err);
	for (size_t i = 0; i < count; i++)
		entries->items[entries->count++] = (struct symd_stack_size){
			.elf_addr = reply->addresses[i], .size = reply->sizes[i]};
	return 0;
}

static int ask_daemon(struct batch *batch, struct entries *entries, struct symd_error *err)
{
	Symd__ListStackSizesRequest request = SYMD__LIST_STACK_SIZES_REQUEST__INIT;
	request.build_id = bytes_to_wire(batch_module(batch)->build_id);
	uint64_t total_count = 0;
	int r;
	do {
		request.first = entries->count;
		struct call call = CALL(LIST_STACK_SIZES, .list_stack_sizes = &request);
		if ((r = batch_call_one(batch, &call, PART_BIT(PART_SYMBOLS), err)) < 0)
			return r;
		const Symd__ListStackSizesReply *reply = call.reply->list_stack_sizes;
		total_count = request.first ? total_count : reply->total_count;
		r = decode_page(reply, total_count, entries, &batch->result->arena, err);
	} while (r == 0 && entries->count < total_count);
	return r;
}

/* Hands each entry the functions among the symbols of its range. */
static void share_out(struct listing *listing, struct entries *entries)
{
	struct symd_symbol *kept = listing->symbols.items;
	ARRAY_FOREACH(symbol, &listing->symbols) {
		struct symd_stack_size *entry = &entries->items[symbol->range_index];
		if (!(symbol->flags & SYMD_SYMBOL_FUNCTION))
			continue;
		if (entry->symbol_count++ == 0)
			entry->symbols = kept;
		*kept++ = *symbol;
	}
}

static int name_entries(struct batch *batch, struct entries *entries, uint32_t parts,
			struct symd_error *err)
{
	struct listing *listing = &batch->result->listing;
	struct symd_range *ranges =
		arena_array(&batch->result->arena, entries->count, sizeof(*ranges));
	if (!ranges || !array_reserve(&listing->symbols, entries->count))
		return fail_sizes_memory(err);
	for (size_t i = 0; i < entries->count; i++) {
		uint64_t elf_addr = entries->items[i].elf_addr;
		ranges[i] = (struct symd_range){elf_addr, add_saturating(elf_addr, 1)};
	}

	int r = batch_list_symbols(batch, ranges, entries->count, parts, err);
	if (r == 0)
		share_out(listing, entries);
	return r;
}

int symd_list_stack_sizes(struct symd_module *handle, uint32_t flags, struct symd_result *result,
			  const struct symd_stack_size **ret, size_t *ret_count,
			  struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	struct batch batch;
	uint32_t parts;
	int r = list_symbols_parts(flags, &parts, err);
	if (r < 0 || (r = batch_begin_one(&batch, module, result, parts, err)) < 0)
		return r;

	struct entries entries = {0};
	r = client_maps(module->symd) ? read_mapped(&batch, &entries, err)
				      : ask_daemon(&batch, &entries, err);
	if (r < 0 || (r = name_entries(&batch, &entries, parts, err)) < 0)
		return r;
	*ret = entries.items;
	*ret_count = entries.count;
	return 0;
}
