#include "daemon/modules/known_file.h"
#include "daemon/modules/update.h"
#include "daemon/requests/handlers/describe.h"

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

static int load_module(struct request *request, struct bytes build_id, uint32_t kinds,
		       struct symd_error *err)
{
	struct module *module;
	int r = module_pin(request->dispatcher->modules, request->user, build_id, &module, err);
	if (r < 0)
		return r;

	for (size_t i = 0; r == 0 && i < request->file_count; i++)
		r = module_add_file(module, request->files[i], err);
	update_request(module);
	ProtobufCBinaryData id = bytes_to_wire(module->build_id);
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

	struct bytes build_id = bytes_from_wire(args->build_id);
	if (!build_id.size)
		r = known_file_identify(request->dispatcher->modules, request->files[0], kinds,
					&build_id, err);
	if (r < 0)
		return r;
	if (!build_id.size)
		return request->expired ? give_up_waiting(request, err) : REQUEST_NOT_YET;
	return load_module(request, build_id, kinds, err);
}

static int answer(struct request *request, struct symd_error *err)
{
	Symd__LoadReply *reply = request->reply.load;
	struct module *module = request->views[0].module;
	if (!module)
		return 0;
	reply->build_id = bytes_to_wire(module->build_id);
	return describe_module(request, module, reply) ? 0 : fail_reply_memory(err);
}

static Symd__PartKind read_part_kind(struct json_reader *reader, json_t *value)
{
	const char *name = (const char *)read_text(reader, value, "a part").data;
	enum part_kind kind = part_kind_named(name);
	if (kind != PART_KIND_COUNT)
		return (Symd__PartKind)kind;
	reader_fail(reader, "there is no part \"%.64s\"; try symbols, lines or unwind", name);
	return 0;
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	Symd__LoadRequest *load = message->load;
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
