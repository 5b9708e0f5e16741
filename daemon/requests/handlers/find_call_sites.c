#include "daemon/requests/handlers/batch.h"

/* One address can have MAX_TAIL_CALLS sites, and all of them must fit a reply. */
#define MAX_ADDRESSES 256

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->find_call_sites->batch;
	if (batch_size(batch) > MAX_ADDRESSES)
		return fail_too_many(err, batch_size(batch), "addresses", MAX_ADDRESSES);
	return batch_prepare(request, batch, PART_BIT(PART_SYMBOLS) | PART_BIT(PART_CALL_SITES),
			     err);
}

/* NULL when memory ran out. */
static const struct symd_call_sites *look_up(struct request *request, const Symd__Addresses *batch)
{
	const struct symd_address *addresses = batch_addresses(request, batch);
	struct symd_call_sites *answers =
		arena_array(&request->arena, batch_size(batch) + 1, sizeof(*answers));
	for (size_t i = 0; addresses && answers && i < batch_size(batch); i++)
		if (!index_find_call_sites(&addresses[i], &request->arena, &answers[i]))
			return NULL;
	return addresses ? answers : NULL;
}

static bool add_columns(struct arena *arena, Symd__FindCallSitesReply *reply,
			const struct symd_call_sites *answers, size_t count)
{
	size_t site_count = 0;
	for (size_t i = 0; i < count; i++)
		site_count += answers[i].site_count;
	return ADD_BYTE_COLUMN(arena, reply, has_dwarf, count) &&
	       ADD_COLUMN(arena, reply, entries, count) &&
	       ADD_COLUMN(arena, reply, site_counts, count) &&
	       ADD_COLUMN(arena, reply, addresses, site_count) &&
	       ADD_BYTE_COLUMN(arena, reply, flags, site_count) &&
	       ADD_COLUMN(arena, reply, targets, site_count) &&
	       ADD_COLUMN(arena, reply, target_names, site_count);
}

static int answer(struct request *request, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->find_call_sites->batch;
	Symd__FindCallSitesReply *reply = request->reply.find_call_sites;
	const struct symd_call_sites *answers = look_up(request, batch);
	if (!answers || !add_columns(&request->arena, reply, answers, batch_size(batch)))
		return fail_reply_memory(err);

	for (size_t i = 0, at = 0; i < batch_size(batch); i++) {
		reply->has_dwarf.data[i] = (uint8_t)answers[i].has_dwarf;
		reply->entries[i] = answers[i].entry_addr;
		reply->site_counts[i] = answers[i].site_count;
		for (size_t s = 0; s < answers[i].site_count; s++, at++) {
			const struct symd_call_site *site = &answers[i].sites[s];
			reply->addresses[at] = site->elf_addr;
			reply->flags.data[at] = (uint8_t)site->flags;
			reply->targets[at] = site->target_addr;
			reply->target_names[at] =
				workspace_string(request->workspace, site->target_name);
		}
	}
	return workspace_finish_strings(request->workspace, &reply->strings, err);
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->find_call_sites->batch = batch_read_json(reader, object);
}

static void json_known_address(struct buffer *out, const char *key, uint64_t elf_addr)
{
	if (elf_addr != SYMD_NO_ADDRESS)
		json_address(out, key, elf_addr);
}

static void json_sites(struct buffer *out, const struct symd_call_sites *answer)
{
	json_open(out, "sites", '[');
	for (size_t i = 0; i < answer->site_count && json_has_room(out); i++) {
		const struct symd_call_site *site = &answer->sites[i];
		json_open(out, NULL, '{');
		json_known_address(out, site->flags ? "return_address" : "address", site->elf_addr);
		json_known_address(out, "target", site->target_addr);
		json_string(out, "target_name", site->target_name);
		json_close(out, "}");
	}
	json_close(out, "]");
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->find_call_sites->batch;
	const struct symd_call_sites *answers = look_up(request, batch);
	if (!answers)
		return fail_reply_memory(err);

	json_open(out, "results", '[');
	for (size_t i = 0; i < batch_size(batch) && json_has_room(out); i++) {
		json_open(out, NULL, '{');
		json_address(out, "address", batch->addresses[i]);
		json_bool(out, "has_dwarf", answers[i].has_dwarf);
		json_known_address(out, "entry", answers[i].entry_addr);
		json_sites(out, &answers[i]);
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler find_call_sites_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = BATCH_MEMBERS,
	.read_json = read_json,
	.write_json = write_json,
};
