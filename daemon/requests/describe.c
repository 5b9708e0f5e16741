#include "daemon/requests/describe.h"

#include "daemon/requests/handlers.h"

/* A client that offers these is told of the rest afterwards. */
#define MAX_WANTED 65536

static bool name_inputs(struct arena *arena, uint32_t inputs, Symd__PartInfo *info)
{
	info->inputs = arena_array(arena, bit_width(inputs), sizeof(char *));
	for (; info->inputs && inputs; inputs &= inputs - 1) {
		const char *name = part_input_name(1U << trailing_zeros(inputs));
		if (name)
			info->inputs[info->n_inputs++] = (char *)name;
	}
	return info->inputs;
}

/* What made the part, and then what came of the last attempt at a better one. */
static bool list_sources(struct arena *arena, const struct slot *slot, Symd__PartInfo *info)
{
	SCOPED(buffer) text = {0};
	if (slot->held->sources)
		buffer_append_text(&text, slot->held->sources);
	for (const char *line = slot->sources; line && *line; line = strchr(line, '\n') + 1)
		sources_add_line(&text, "%.*s", (int)strcspn(line, "\n"), line);
	if (slot->reason && slot->failure != -ENOENT)
		sources_add_line(&text, "a better part could not be built: %s", slot->reason);

	info->sources =
		bytes_to_wire(bytes_of(arena_string(arena, text.data, text.size), text.size));
	return info->sources.data;
}

static bool describe_part(struct call *call, const struct slot *slot, Symd__PartInfo *info)
{
	const struct part *part = slot->held->part;
	info->kind = (Symd__PartKind)part->header->kind;
	info->size = part->header->size;
	info->item_count = part_item_count(part);
	info->shared = slot->held->shared;
	info->notes = bytes_to_wire(part_notes(part));
	return name_inputs(&call->arena, part->header->inputs, info) &&
	       list_sources(&call->arena, slot, info);
}

typedef ARRAY(Symd__File *) file_array;

static bool add_wanted(struct call *call, const struct part *part, struct int_map *seen,
		       file_array *files)
{
	struct cursor c = part_wanted(part);
	const uint8_t *start = c.at;
	for (struct wanted wanted; files->count < MAX_WANTED && wanted_decode(&c, &wanted);
	     start = c.at) {
		uint64_t *times = int_map_at(seen, hash_bytes(start, (size_t)(c.at - start)) | 1);
		if (times && ++*times > 1)
			continue;

		Symd__File *file = message_new(call, &symd__file__descriptor);
		if (!times || !file || !array_push(files, file))
			return false;
		file->role = (Symd__FileRole)wanted.role;
		file->id = bytes_to_wire(wanted.id);
		file->name = text_to_wire(wanted.name);
		file->directory = text_to_wire(wanted.directory);
	}
	return true;
}

static bool list_wanted(struct call *call, const struct module *module, Symd__LoadReply *reply)
{
	SCOPED(int_map) seen = {0};
	AUTO_FREE file_array files = {0};
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->slots[kind].held && (call->needs[0].kinds & PART_BIT(kind)) &&
		    !add_wanted(call, module->slots[kind].held->part, &seen, &files))
			return false;

	reply->n_wanted = files.count;
	reply->wanted =
		(void *)arena_string(&call->arena, files.items, files.count * sizeof(void *));
	return reply->wanted;
}

bool describe_module(struct call *call, struct module *module, Symd__LoadReply *reply)
{
	reply->parts = messages_new(call, &symd__part_info__descriptor, PART_KIND_COUNT);
	if (!reply->parts)
		return false;

	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct slot *slot = &module->slots[kind];
		slot_drop_if_damaged(module, kind);
		if (slot->held && !describe_part(call, slot, reply->parts[reply->n_parts++]))
			return false;
	}
	if (module->slots[PART_SYMBOLS].held)
		reply->machine = module->slots[PART_SYMBOLS].held->part->symbols.facts->machine;
	return !call->peer->serves_side_files || list_wanted(call, module, reply);
}
