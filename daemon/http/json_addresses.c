/* The forms of requests that take a list of addresses: symbolize and unwind-rules. */
#include "daemon/http/json_forms.h"
#include "render/answer.h"
#include "render/rule.h"

#define BATCH_MEMBERS "addresses modules offset return_addresses"

static void read_group(struct reader *reader, json_t *group, Symd__Addresses *batch)
{
	json_t *addresses = json_object_get(group, "addresses");
	uint32_t module = read_module(reader, json_object_get(group, "build_id"));
	for (size_t i = 0; reader->result == 0 && i < json_array_size(addresses); i++) {
		batch->modules[batch->n_modules++] = module;
		batch->addresses[batch->n_addresses++] =
			read_address(reader, json_array_get(addresses, i), "an address");
	}
}

/* On a module's own route, the body is the one group. */
static size_t count_addresses(struct reader *reader, json_t *object, json_t *groups)
{
	if (reader->build_id.size && !groups)
		return read_array(reader, json_object_get(object, "addresses"), "addresses");
	if (json_object_get(object, "addresses"))
		reader_fail(reader,
			    "\"addresses\" go to /v1/modules/BUILD_ID/, or within \"modules\"");

	size_t count = 0;
	for (size_t i = 0, end = read_array(reader, groups, "modules"); i < end; i++) {
		json_t *group = json_array_get(groups, i);
		read_object(reader, group, "a module", "build_id addresses");
		count += read_array(reader, json_object_get(group, "addresses"), "addresses");
	}
	return count;
}

static uint8_t read_flags(struct reader *reader, json_t *object)
{
	return (read_switch(reader, object, "offset", false) ? SYMD_FILE_OFFSET : 0) |
	       (read_switch(reader, object, "return_addresses", false) ? SYMD_RETURN_ADDRESS : 0) |
	       (read_switch(reader, object, "data", false) ? SYMD_DATA : 0);
}

static Symd__Addresses *read_batch(struct reader *reader, json_t *object)
{
	json_t *groups = json_object_get(object, "modules");
	size_t count = count_addresses(reader, object, groups);
	Symd__Addresses *batch = reader_message(reader, &symd__addresses__descriptor);
	if (!batch || !(batch->addresses = reader_alloc(reader, count, sizeof(uint64_t))) ||
	    !(batch->modules = reader_alloc(reader, count, sizeof(uint32_t))) ||
	    !(batch->flags.data = reader_alloc(reader, count, 1)))
		return NULL;

	batch->flags.len = count;
	memset(batch->flags.data, read_flags(reader, object), count);
	if (!groups)
		read_group(reader, object, batch);
	for (size_t i = 0; i < json_array_size(groups); i++)
		read_group(reader, json_array_get(groups, i), batch);
	batch->build_ids = reader->build_ids;
	batch->n_build_ids = reader->module_count;
	return batch;
}

static void read_symbolize(struct reader *reader, json_t *object, Symd__Request *request)
{
	request->symbolize->batch = read_batch(reader, object);
	request->symbolize->demangle = read_switch(reader, object, "demangle", true);
	request->symbolize->no_lines = !read_switch(reader, object, "lines", true) ||
				       read_switch(reader, object, "data", false);
}

static bool write_symbolize(struct call *call, struct buffer *out)
{
	const Symd__Addresses *batch = call->request->symbolize->batch;
	const struct symd_answer *answers = json_answers_of(call, call->reply.symbolize);
	json_open(out, "results", '[');
	for (size_t i = 0; answers && i < batch->n_addresses && json_has_room(out); i++)
		json_answer(out, batch->addresses[i], &answers[i]);
	json_close(out, "]");
	return answers;
}

static void read_rules(struct reader *reader, json_t *object, Symd__Request *request)
{
	request->unwind_rules->batch = read_batch(reader, object);
}

static bool write_rules(struct call *call, struct buffer *out)
{
	const Symd__Addresses *batch = call->request->unwind_rules->batch;
	const Symd__UnwindRulesReply *reply = call->reply.unwind_rules;
	struct symd_register_rule *items =
		arena_array(&call->arena, reply->n_columns, sizeof(*items));
	struct symd_rule *rules = arena_array(&call->arena, reply->sources.len, sizeof(*rules));
	if (!items || !rules || !columns_read_rules(reply, batch->n_addresses, items, rules))
		return false;

	json_open(out, "results", '[');
	for (size_t i = 0; i < batch->n_addresses && json_has_room(out); i++) {
		enum symd_status status = reply->statuses.data[i];
		struct symd_rule_answer answer = {
			.rule = reply->rules[i] ? &rules[reply->rules[i]] : NULL,
			.start = reply->starts[i],
			.end = reply->ends[i],
			.reason = rules_reason(&call->needs[batch->modules[i]].index, status),
			.status = status,
		};
		json_rule_answer(out, batch->addresses[i], &answer);
	}
	json_close(out, "]");
	return true;
}

const struct json_form address_forms[] = {
	{SYMD__REQUEST__BODY_SYMBOLIZE, BATCH_MEMBERS " data lines demangle", read_symbolize,
	 write_symbolize},
	{SYMD__REQUEST__BODY_UNWIND_RULES, BATCH_MEMBERS, read_rules, write_rules},
	{0},
};
