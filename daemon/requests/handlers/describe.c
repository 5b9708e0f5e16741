#include "daemon/requests/handlers/describe.h"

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

/* What made the part, and then what came of the last try at a better one. */
static bool list_sources(struct arena *arena, const struct module_part *entry, Symd__PartInfo *info)
{
	SCOPED(buffer) text = {0};
	if (entry->held->sources)
		buffer_append_text(&text, entry->held->sources);
	for (const char *line = entry->sources; line && *line; line = strchr(line, '\n') + 1)
		sources_add_line(&text, "%.*s", (int)strcspn(line, "\n"), line);
	if (entry->reason && entry->failure != -ENOENT)
		sources_add_line(&text, "a better part could not be built: %s", entry->reason);

	info->sources =
		bytes_to_wire(bytes_of(arena_string(arena, text.data, text.size), text.size));
	return info->sources.data;
}

static bool describe_part(struct request *request, const struct module_part *entry,
			  Symd__PartInfo *info)
{
	const struct part *part = entry->held->part;
	info->kind = (Symd__PartKind)part->header->kind;
	info->size = part->header->size;
	info->item_count = part_item_count(part);
	info->shared = entry->held->shared;
	info->notes = bytes_to_wire(part_notes(part));
	return name_inputs(&request->arena, part->header->inputs, info) &&
	       list_sources(&request->arena, entry, info);
}

typedef ARRAY(Symd__File *) file_array;

static bool add_wanted(struct request *request, const struct part *part, struct int_map *seen,
		       file_array *files)
{
	struct cursor c = part_wanted(part);
	const uint8_t *start = c.at;
	for (struct wanted wanted; files->count < MAX_WANTED && wanted_decode(&c, &wanted);
	     start = c.at) {
		uint64_t *times = int_map_at(seen, hash_bytes(start, (size_t)(c.at - start)) | 1);
		if (times && ++*times > 1)
			continue;

		Symd__File *file = message_new(&request->arena, &symd__file__descriptor);
		if (!times || !file || !array_push(files, file))
			return false;
		file->role = (Symd__FileRole)wanted.role;
		file->id = bytes_to_wire(wanted.id);
		file->name = text_to_wire(wanted.name);
		file->directory = text_to_wire(wanted.directory);
	}
	return true;
}

static bool list_wanted(struct request *request, const struct module *module,
			Symd__LoadReply *reply)
{
	SCOPED(int_map) seen = {0};
	AUTO_FREE file_array files = {0};
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held && (request->views[0].kinds & PART_BIT(kind)) &&
		    !add_wanted(request, module->parts[kind].held->part, &seen, &files))
			return false;

	reply->n_wanted = files.count;
	reply->wanted =
		(void *)arena_string(&request->arena, files.items, files.count * sizeof(void *));
	return reply->wanted;
}

bool describe_module(struct request *request, struct module *module, Symd__LoadReply *reply)
{
	reply->parts = messages_new(&request->arena, &symd__part_info__descriptor, PART_KIND_COUNT);
	if (!reply->parts)
		return false;

	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct module_part *entry = &module->parts[kind];
		module_drop_if_damaged(module, kind);
		if (entry->held && !describe_part(request, entry, reply->parts[reply->n_parts++]))
			return false;
	}
	if (module->parts[PART_SYMBOLS].held)
		reply->machine = module->parts[PART_SYMBOLS].held->part->symbols.facts->machine;
	return !request->peer->serves_side_files || list_wanted(request, module, reply);
}

int part_kinds_from_wire(const Symd__PartKind *kinds, size_t count, uint32_t *ret,
			 struct symd_error *err)
{
	*ret = 0;
	for (size_t i = 0; i < count; i++) {
		if ((uint32_t)kinds[i] >= PART_KIND_COUNT)
			return fail(err, EINVAL, "there is no part of kind %d", (int)kinds[i]);
		*ret |= PART_BIT(kinds[i]);
	}
	return 0;
}
