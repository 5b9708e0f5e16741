#include "daemon/modules/update.h"
#include "daemon/requests/request.h"

/* A client that offers these is told of the rest afterwards. */
#define MAX_WANTED 65536

static int inspect_files(struct request *request, struct symd_error *err)
{
	static const Symd__File unnamed = SYMD__FILE__INIT;
	const Symd__LoadRequest *args = request->message->load;
	if (args->n_files > request->file_count)
		return fail(err, EINVAL, "`files` has %zu entries for %zu descriptors",
			    args->n_files, request->file_count);
	if (args->build_id.len == 0 && request->file_count == 0)
		return fail(err, EINVAL, "`load` needs a build id or a descriptor");

	for (size_t i = 0; i < request->file_count; i++) {
		const Symd__File *file = i < args->n_files ? args->files[i] : &unnamed;
		if ((uint32_t)file->role >= ROLE_COUNT)
			return fail(err, EINVAL, "there is no file role %d", (int)file->role);
		if (file->id.len > BUILD_ID_MAX_SIZE)
			return check_build_id(bytes_from_wire(file->id), err);

		/* The id of the module's own files goes without saying. */
		enum file_role role = (enum file_role)file->role;
		struct bytes id = role > ROLE_DEBUG ? bytes_from_wire(file->id) : (struct bytes){0};
		int r = client_file_inspect(request->files[i], role, id,
					    bytes_from_wire(file->name), err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int check_files(const struct request *request, struct symd_error *err)
{
	for (size_t i = 0; i < request->file_count; i++) {
		const struct client_file *file = request->files[i];
		if (!file->inspected)
			return REQUEST_NOT_YET;
		if (file->problem < 0)
			return fail(err, -file->problem, "%s: %s", file->offered.name,
				    file_problem(file->problem));
	}
	return 0;
}

static int load_module(struct request *request, struct bytes key, uint32_t kinds,
		       struct symd_error *err)
{
	struct module *module;
	key = loaded_files_key(&request->peer->loaded, key);
	int r = module_pin(request->dispatcher->modules, request->user, key, &module, err);
	if (r < 0)
		return r;

	for (size_t i = 0; r == 0 && i < request->file_count; i++)
		r = module_add_file(module, request->files[i], err);
	update_request(module);
	ProtobufCBinaryData id = bytes_to_wire(key);
	if (r == 0)
		r = request_use_modules(request, &id, 1, kinds, err);
	module_unpin(module);
	return r;
}

static int give_up_waiting(struct request *request, struct symd_error *err)
{
	request->views = arena_calloc(&request->arena, 1, sizeof(*request->views));
	request->view_count = request->views != NULL;
	return request->views ? 0 : fail_reply_memory(err);
}

/* Gives the key of the first file, or none while that is being identified. Beside a build id, a
 * file that turns out to be of another module only gets refused. */
static int identify(struct request *request, uint32_t kinds, struct bytes *ret,
		    struct symd_error *err)
{
	struct bytes build_id = bytes_from_wire(request->message->load->build_id);
	*ret = build_id;
	if (build_id.size &&
	    (!request->file_count || request->files[0]->offered.role != ROLE_MODULE))
		return 0;

	struct bytes key;
	struct code_fingerprint code;
	int r = known_file_identify(request->dispatcher->modules, request->files[0], kinds, &key,
				    err);
	if (build_id.size &&
	    (r < 0 || (key.size && !bytes_equal(module_key_split(key, &code), build_id))))
		return 0;
	if (r < 0)
		return r;

	*ret = bytes_of(arena_string(&request->arena, key.data, key.size), key.size);
	if (!ret->data || (key.size && !request->message->load->uses_key &&
			   !loaded_files_add(&request->peer->loaded, key)))
		return fail_memory(err, "accepting a file");
	return 0;
}

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__LoadRequest *args = request->message->load;
	uint32_t kinds;
	int r = part_kinds_from_wire(args->parts, args->n_parts, &kinds, err);
	if (r == 0 && !request->has_waited)
		r = inspect_files(request, err);
	/* This wait outlasts the deadline, so that no offered file is ever lost. */
	if (r == 0)
		r = check_files(request, err);
	if (r != 0)
		return r;

	struct bytes key = bytes_from_wire(args->module_key);
	if (!key.size && (r = identify(request, kinds, &key, err)) < 0)
		return r;
	if (!key.size)
		return request->expired ? give_up_waiting(request, err) : REQUEST_NOT_YET;
	request->message->load->module_key = bytes_to_wire(key);
	return load_module(request, key, kinds, err);
}

/* ---- The reply ---- */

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

/* For the loop alone, since the reply borrows from the module. */
static int answer(struct request *request, struct symd_error *err)
{
	Symd__LoadReply *reply = request->reply.load;
	struct module *module = request->views[0].module;
	if (!module)
		return 0;
	reply->build_id = bytes_to_wire(module->build_id);
	if (request->message->load->uses_key)
		reply->module_key = request->message->load->module_key;
	reply->parts = messages_new(&request->arena, &symd__part_info__descriptor, PART_KIND_COUNT);
	if (!reply->parts)
		return fail_reply_memory(err);

	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct module_part *entry = &module->parts[kind];
		module_drop_if_damaged(module, kind);
		if (entry->held && !describe_part(request, entry, reply->parts[reply->n_parts++]))
			return fail_reply_memory(err);
	}
	const struct part *symbols = part_of(module->parts[PART_SYMBOLS].held);
	if (symbols) {
		reply->machine = symbols->symbols.facts->machine;
		reply->code = bytes_to_wire(
			bytes_of(&symbols->origin.code, sizeof(symbols->origin.code)));
	}
	if (request->peer->serves_side_files && !list_wanted(request, module, reply))
		return fail_reply_memory(err);
	return 0;
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	Symd__LoadRequest *load = message->load;
	json_t *parts = json_object_get(object, "parts");
	load->build_id = read_own_module(reader);
	load->n_parts = parts ? read_array(reader, parts, "parts") : 0;
	load->parts = reader_alloc(reader, load->n_parts, sizeof(*load->parts));
	for (size_t i = 0; load->parts && i < load->n_parts; i++) {
		const char *name =
			(const char *)read_text(reader, json_array_get(parts, i), "a part").data;
		enum part_kind kind = part_kind_named(name);
		if (kind == PART_KIND_COUNT)
			reader_fail(reader,
				    "there is no part \"%.64s\"; try symbols, lines or unwind",
				    name);
		load->parts[i] = (Symd__PartKind)kind;
	}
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

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	int r = answer(request, err);
	if (r < 0)
		return r;

	const Symd__LoadReply *reply = request->reply.load;
	json_hex(out, "build_id", bytes_from_wire(reply->build_id));
	json_module_state(out, &request->views[0]);
	json_known_number(out, "e_machine", reply->machine);
	json_open(out, "parts", '{');
	for (size_t i = 0; i < reply->n_parts; i++)
		write_part(&request->arena, out, reply->parts[i]);
	json_close(out, "}");
	return 0;
}

const struct handler load_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "parts",
	.read_json = read_json,
	.write_json = write_json,
};
