/* The forms of requests about one whole module, or about the daemon. */
#include "daemon/http/json_forms.h"
#include "render/answer.h"

static const char *string_of(ProtobufCBinaryData strings, uint32_t offset)
{
	return offset ? (const char *)strings.data + offset : NULL;
}

/* ---- load ---- */

static Symd__PartKind read_part_kind(struct reader *reader, json_t *value)
{
	const char *name = (const char *)read_text(reader, value, "a part").data;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (strcmp(name, part_kind_name(kind)) == 0)
			return (Symd__PartKind)kind;
	reader_fail(reader, "there is no part \"%.64s\"; try symbols, lines or unwind", name);
	return 0;
}

static void read_load(struct reader *reader, json_t *object, Symd__Request *request)
{
	Symd__LoadRequest *load = request->load;
	json_t *parts = json_object_get(object, "parts");
	load->build_id = read_own_module(reader);
	load->n_parts = parts ? read_array(reader, parts, "parts") : 0;
	load->parts = reader_alloc(reader, load->n_parts, sizeof(*load->parts));
	for (size_t i = 0; load->parts && i < load->n_parts; i++)
		load->parts[i] = read_part_kind(reader, json_array_get(parts, i));
}

static void write_part(struct arena *arena, struct buffer *out, const Symd__PartInfo *part)
{
	json_open(out, part_kind_name((enum part_kind)part->kind), '{');
	json_number(out, "size", part->size);
	json_number(out, "item_count", part->item_count);
	json_open(out, "inputs", '[');
	for (size_t i = 0; i < part->n_inputs; i++)
		json_string(out, NULL, part->inputs[i]);
	json_close(out, "]");
	json_lines(out, "sources", arena_string(arena, part->sources.data, part->sources.len));
	json_lines(out, "notes", arena_string(arena, part->notes.data, part->notes.len));
	json_close(out, "}");
}

static bool write_load(struct call *call, struct buffer *out)
{
	const Symd__LoadReply *reply = call->reply.load;
	json_hex(out, "build_id", bytes_from_wire(reply->build_id));
	json_module_state(out, call);
	json_known_number(out, "e_machine", reply->machine);
	json_open(out, "parts", '{');
	for (size_t i = 0; i < reply->n_parts; i++)
		write_part(&call->arena, out, reply->parts[i]);
	json_close(out, "}");
	return true;
}

/* ---- find ---- */

static void read_find(struct reader *reader, json_t *object, Symd__Request *request)
{
	Symd__FindRequest *find = request->find;
	json_t *names = json_object_get(object, "names");
	find->build_id = read_own_module(reader);
	find->n_names = read_array(reader, names, "names");
	find->names = reader_alloc(reader, find->n_names, sizeof(*find->names));
	for (size_t i = 0; find->names && i < find->n_names; i++)
		find->names[i] =
			bytes_to_wire(read_text(reader, json_array_get(names, i), "a name"));
}

static bool write_find(struct call *call, struct buffer *out)
{
	const Symd__FindRequest *request = call->request->find;
	const Symd__FindReply *reply = call->reply.find;
	struct symd_match *matches =
		arena_array(&call->arena, reply->n_addresses, sizeof(*matches));
	if (!matches)
		return false;

	json_module_state(out, call);
	json_open(out, "results", '[');
	for (size_t i = 0, at = 0; i < request->n_names && json_has_room(out); i++) {
		size_t count = 0;
		for (; at < reply->n_addresses && reply->name_indexes[at] == i; at++)
			matches[count++] =
				(struct symd_match){i, reply->addresses[at], reply->sizes[at],
						    string_of(reply->strings, reply->versions[at])};
		json_matches(out, (const char *)request->names[i].data, matches, count);
	}
	json_close(out, "]");
	return true;
}

/* ---- Listings ---- */

static Symd__Ranges *read_range(struct reader *reader, json_t *object)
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

static void open_listing(struct buffer *out, const struct call *call, bool is_cut, uint64_t next)
{
	json_module_state(out, call);
	if (is_cut && call->needs[0].index.status == SYMD_OK)
		json_address(out, "next_start", next);
	json_open(out, "results", '[');
}

static void read_symbols(struct reader *reader, json_t *object, Symd__Request *request)
{
	request->list_symbols->ranges = read_range(reader, object);
	request->list_symbols->demangle = read_switch(reader, object, "demangle", true);
}

static bool write_symbols(struct call *call, struct buffer *out)
{
	static const char *const kinds[] = {"label", "function", "object", "function"};
	static const char *const bindings[] = {"local", "global", "weak", "weak"};
	const Symd__ListSymbolsReply *reply = call->reply.list_symbols;
	open_listing(out, call, !reply->finished_count, reply->resume_address);
	for (size_t i = 0; i < reply->n_addresses && json_has_room(out); i++) {
		json_open(out, NULL, '{');
		json_string(out, "name", string_of(reply->strings, reply->names[i]));
		json_string(out, "version", string_of(reply->strings, reply->versions[i]));
		json_address(out, "address", reply->addresses[i]);
		json_number(out, "size", reply->sizes[i]);
		json_string(out, "kind", kinds[reply->flags.data[i] & 3]);
		json_string(out, "binding", bindings[reply->flags.data[i] >> 2 & 3]);
		json_close(out, "}");
	}
	json_close(out, "]");
	return true;
}

static void read_rows(struct reader *reader, json_t *object, Symd__Request *request)
{
	request->list_rows->ranges = read_range(reader, object);
}

static bool write_rows(struct call *call, struct buffer *out)
{
	static const char *const compilers[] = {NULL, "gcc", "llvm", "go"};
	const Symd__ListRowsReply *reply = call->reply.list_rows;
	open_listing(out, call, !reply->finished_count, reply->resume_address);
	for (size_t i = 0; i < reply->n_starts; i++) {
		json_open(out, NULL, '{');
		json_address(out, "start", reply->starts[i]);
		json_address(out, "end", reply->ends[i]);
		if (reply->compilers.data[i] < COUNT_OF(compilers))
			json_string(out, "compiler", compilers[reply->compilers.data[i]]);
		json_close(out, "}");
	}
	json_close(out, "]");
	return true;
}

static void read_stack_sizes(struct reader *reader, json_t *object, Symd__Request *request)
{
	request->list_stack_sizes->build_id = read_own_module(reader);
	request->list_stack_sizes->first = read_number(reader, object, "first");
}

static bool write_stack_sizes(struct call *call, struct buffer *out)
{
	const Symd__ListStackSizesReply *reply = call->reply.list_stack_sizes;
	json_number(out, "total_count", reply->total_count);
	open_listing(out, call, false, 0);
	for (size_t i = 0; i < reply->n_addresses; i++) {
		json_open(out, NULL, '{');
		json_address(out, "address", reply->addresses[i]);
		json_number(out, "size", reply->sizes[i]);
		json_close(out, "}");
	}
	json_close(out, "]");
	return true;
}

static void read_segments(struct reader *reader, UNUSED json_t *object, Symd__Request *request)
{
	request->list_segments->build_id = read_own_module(reader);
}

static bool write_segments(struct call *call, struct buffer *out)
{
	const Symd__ListSegmentsReply *reply = call->reply.list_segments;
	open_listing(out, call, false, 0);
	for (size_t i = 0; i < reply->n_segments; i++) {
		json_open(out, NULL, '{');
		json_address(out, "address", reply->segments[i]->address);
		json_number(out, "memory_size", reply->segments[i]->memory_size);
		json_address(out, "offset", reply->segments[i]->file_offset);
		json_number(out, "file_size", reply->segments[i]->file_size);
		json_number(out, "flags", reply->segments[i]->flags);
		json_close(out, "}");
	}
	json_close(out, "]");
	return true;
}

/* ---- The daemon ---- */

static bool write_hello(struct call *call, struct buffer *out)
{
	const Symd__HelloReply *reply = call->reply.hello;
	json_number(out, "version", reply->version);
	json_string(out, "release", reply->release);
	json_number(out, "max_request_bytes", reply->max_request_bytes);
	json_number(out, "max_batch", reply->max_batch);
	json_number(out, "max_modules", reply->max_modules);
	return true;
}

static void write_jobs(struct buffer *out, const char *key, Symd__Job *const *jobs, size_t count)
{
	json_open(out, key, '[');
	for (size_t i = 0; i < count; i++) {
		json_open(out, NULL, '{');
		json_wire_text(out, "subject", jobs[i]->subject);
		json_number(out, "age_ms", jobs[i]->age_ms);
		json_known_number(out, "percent_done", jobs[i]->percent_done);
		json_wire_text(out, "reason", jobs[i]->reason);
		json_close(out, "}");
	}
	json_close(out, "]");
}

static bool write_status(struct call *call, struct buffer *out)
{
	const Symd__StatusReply *reply = call->reply.status;
	json_string(out, "release", reply->release);
	json_number(out, "uptime_ms", reply->uptime_ms);
	json_open(out, "counters", '{');
	for (size_t i = 0; i < reply->n_counters; i++)
		json_number(out, reply->counters[i]->name, reply->counters[i]->value);
	json_close(out, "}");
	json_open(out, "limits", '{');
	for (size_t i = 0; i < reply->n_counters; i++)
		json_known_number(out, reply->counters[i]->name, reply->counters[i]->limit);
	json_close(out, "}");
	write_jobs(out, "jobs", reply->jobs, reply->n_jobs);
	write_jobs(out, "failures", reply->failures, reply->n_failures);
	return true;
}

const struct json_form module_forms[] = {
	{SYMD__REQUEST__BODY_LOAD, "parts", read_load, write_load},
	{SYMD__REQUEST__BODY_FIND, "names", read_find, write_find},
	{SYMD__REQUEST__BODY_LIST_SYMBOLS, "start end demangle", read_symbols, write_symbols},
	{SYMD__REQUEST__BODY_LIST_ROWS, "start end", read_rows, write_rows},
	{SYMD__REQUEST__BODY_LIST_STACK_SIZES, "first", read_stack_sizes, write_stack_sizes},
	{SYMD__REQUEST__BODY_LIST_SEGMENTS, "", read_segments, write_segments},
	{SYMD__REQUEST__BODY_HELLO, "", NULL, write_hello},
	{SYMD__REQUEST__BODY_STATUS, "", NULL, write_status},
	{0},
};
