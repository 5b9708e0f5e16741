#include "libsymd/queries/one_module.h"

#define SYMBOLS PART_BIT(PART_SYMBOLS)
/* What a name's tag and length take in a request, at most. */
#define NAME_OVERHEAD 8

static int find_mapped(struct client_module *module, const char *const *names, size_t count,
		       match_array *matches, struct symd_error *err)
{
	const struct part *part = module->index.parts[PART_SYMBOLS];
	for (size_t i = 0; i < count; i++)
		if (!symbols_find(&part->symbols, bytes_of(names[i], strlen(names[i])), i, matches))
			return fail_memory(err, "finding names");
	return 0;
}

static int decode_matches(const Symd__FindReply *reply, size_t first, size_t name_count,
			  match_array *matches, struct symd_error *err)
{
	size_t count = reply->n_name_indexes;
	if (reply->n_addresses != count || reply->n_sizes != count ||
	    (reply->n_versions && reply->n_versions != count))
		return fail_reply(err, "find");
	if (!array_reserve(matches, count))
		return fail_memory(err, "finding names");

	struct reply_strings strings = reply_strings_of(reply->strings);
	for (size_t i = 0; i < count; i++) {
		strings.damaged |= reply->name_indexes[i] >= name_count;
		matches->items[matches->count++] = (struct symd_match){
			.name_index = first + reply->name_indexes[i],
			.elf_addr = reply->addresses[i],
			.size = reply->sizes[i],
			.version = reply->n_versions ? reply_string(&strings, reply->versions[i])
						     : NULL,
		};
	}
	return strings.damaged ? fail_reply(err, "find") : 0;
}

/* Asks for `count` of the names, from `first` on. */
static int ask_for_names(struct batch *batch, ProtobufCBinaryData *names, size_t first,
			 size_t count, struct symd_error *err)
{
	Symd__FindRequest request = SYMD__FIND_REQUEST__INIT;
	request.build_id = bytes_to_wire(batch_module(batch)->build_id);
	request.names = names + first;
	request.n_names = count;

	struct call call = CALL(FIND, .find = &request);
	int r = batch_call_one(batch, &call, SYMBOLS, err);
	if (r < 0)
		return r;
	return decode_matches(call.reply->find, first, count, &batch->result->matches, err);
}

static int ask_daemon(struct batch *batch, const char *const *names, size_t count,
		      struct symd_error *err)
{
	ProtobufCBinaryData *fields = arena_array(&batch->result->arena, count, sizeof(*fields));
	if (!fields)
		return fail_memory(err, "finding names");

	const struct greeting *limits = &batch->symd->connection.greeting;
	size_t first = 0, bytes = 0;
	for (size_t end = 1; end <= count; end++) {
		fields[end - 1] = text_to_wire(names[end - 1]);
		bytes += fields[end - 1].len + NAME_OVERHEAD;
		if (end < count && end - first < limits->max_batch &&
		    bytes < limits->max_request_bytes / 2)
			continue;
		int r = ask_for_names(batch, fields, first, end - first, err);
		if (r < 0)
			return r;
		first = end;
		bytes = 0;
	}
	return 0;
}

int symd_find(struct symd_module *handle, const char *const *names, size_t count,
	      struct symd_result *result, const struct symd_match **ret, size_t *ret_count,
	      struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	struct batch batch;
	int r = batch_begin_one(&batch, module, result, SYMBOLS, err);
	if (r < 0)
		return r;
	if (!array_reserve(&result->matches, 1))
		return fail_memory(err, "finding names");

	r = client_maps(module->symd) ? find_mapped(module, names, count, &result->matches, err)
				      : ask_daemon(&batch, names, count, err);
	*ret = result->matches.items;
	*ret_count = result->matches.count;
	return r;
}
