/* What the daemon knows of a module, and making it forget that or store it for good. */
#include "base/io.h"
#include "base/text.h"
#include "index/wanted.h"
#include "libsymd/modules/module.h"
#include "libsymd/transport/server.h"

static const struct symd_part_info *describe_part(const Symd__PartInfo *part,
						  struct symd_result *result)
{
	struct symd_part_info *info = arena_alloc(&result->arena, sizeof(*info));
	const char **inputs = arena_calloc(&result->arena, part->n_inputs + 1, sizeof(*inputs));
	if (!info || !inputs)
		return NULL;

	for (size_t i = 0; i < part->n_inputs; i++)
		inputs[i] = part->inputs[i];
	*info = (struct symd_part_info){
		.name = result_part_name(part->kind),
		.size = part->size,
		.item_count = part->item_count,
		.inputs = inputs,
		.notes = result_text(result, part->notes),
		.sources = result_text(result, part->sources),
		.shared = part->shared,
	};
	return info->notes && info->sources ? info : NULL;
}

static const struct symd_part_info *const *describe_parts(const Symd__LoadReply *reply,
							  struct symd_result *result)
{
	const struct symd_part_info **parts =
		arena_calloc(&result->arena, reply->n_parts + 1, sizeof(struct symd_part_info *));
	for (size_t i = 0; parts && i < reply->n_parts; i++)
		if (!(parts[i] = describe_part(reply->parts[i], result)))
			return NULL;
	return parts;
}

static const char *keep_text(const struct buffer *text, struct symd_result *result)
{
	return text->failed ? NULL : arena_string(&result->arena, text->data, text->size);
}

static const char *describe_wanted(const Symd__LoadReply *reply, struct symd_result *result)
{
	SCOPED(buffer) text = {0};
	for (size_t i = 0; i < reply->n_wanted; i++) {
		const Symd__File *file = reply->wanted[i];
		const char *name = result_text(result, file->name);
		if (!name)
			return NULL;
		bool known = (unsigned)file->role < ROLE_COUNT;
		buffer_append_text(&text,
				   known ? file_role_name((enum file_role)file->role) : "file");
		buffer_append_text(&text, *name ? " " : "");
		text_append_escaped(&text, name);
		buffer_append_text(&text, file->id.len ? " with id " : "");
		text_append_hex(&text, bytes_from_wire(file->id));
		buffer_append_char(&text, '\n');
	}
	return keep_text(&text, result);
}

int symd_module_describe(struct symd_module *handle, uint32_t parts, struct symd_result *result,
			 const struct symd_module_info **ret, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	result_reset(result);
	SCOPED(buffer) log = {0};
	struct load load = {
		.deadline_ms = client_deadline(module->symd), .arena = &result->arena, .log = &log};
	int r = module_parts_of(parts, &load.parts, err);
	if (r < 0 || (r = module_load(module, &load, err)) < 0)
		return r;
	if (load.state->generation != module->generation)
		symd_module_refresh(handle);

	struct symd_module_info *info = arena_alloc(&result->arena, sizeof(*info));
	const char *reason = result_text(result, load.state->reason);
	if (!info || !reason)
		return fail_memory(err, "describing a module");
	*info = (struct symd_module_info){
		.status = (enum symd_status)load.state->status,
		.reason = load.state->status == SYMD__STATUS__STATUS_OK ? NULL : reason,
		.generation = load.state->generation,
		.machine = load.reply->machine,
		.parts = describe_parts(load.reply, result),
		.wanted = describe_wanted(load.reply, result),
		.searched = keep_text(&log, result),
	};
	if (!info->parts || !info->wanted || !info->searched)
		return fail_memory(err, "describing a module");
	*ret = info;
	return 0;
}

static int evict(struct client_module *module, bool shared, bool staged, struct symd_error *err)
{
	Symd__EvictRequest request = SYMD__EVICT_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->build_id);
	request.shared = shared;
	SCOPED(arena) arena = {0};
	struct client_call call = CALL(EVICT, .evict = &request, .staged = staged);
	return connection_call(&module->symd->connection, &call, 1, &arena, err);
}

int symd_module_evict(struct symd_module *handle, uint32_t flags, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	if (flags & ~(uint32_t)SYMD_EVICT_SHARED)
		return fail(err, EINVAL, "unknown evict flags in %#x", flags);
	module_forget(module);
	return evict(module, flags & SYMD_EVICT_SHARED, false, err);
}

/* A file that the indexer was given and would not use is not missing, so this says why instead. */
static void explain_refusal(const Symd__LoadReply *reply, struct symd_error *err)
{
	SCOPED(buffer) role = {0};
	Symd__FileRole lacking = reply->wanted[reply->n_wanted - 1]->role;
	buffer_printf(&role, " as the %s: ",
		      (unsigned)lacking < ROLE_COUNT ? file_role_name((enum file_role)lacking)
						     : "file");
	for (size_t i = 0; err && i < reply->n_parts; i++) {
		SCOPED(buffer) lines = {0};
		buffer_append(&lines, reply->parts[i]->sources.data, reply->parts[i]->sources.len);
		for (const char *at = buffer_text(&lines); *at; at += *at == '\n') {
			const char *line = at;
			at = strchrnul(line, '\n');
			if (starts_with(line, "refused ") &&
			    memmem(line, (size_t)(at - line), buffer_text(&role), role.size)) {
				fail(err, ENODATA, "%.*s", (int)(at - line), line);
				return;
			}
		}
	}
}

static int publish(struct client_module *module, uint32_t flags, struct arena *arena,
		   const Symd__Reply **ret, struct symd_error *err)
{
	struct load load = {.parts = PUBLISHED_PARTS,
			    .deadline_ms = NO_DEADLINE,
			    .arena = arena,
			    .staged = flags & SYMD_PUBLISH_REPLACE};
	int r = module_load(module, &load, err);
	if (r < 0)
		return r;

	Symd__PublishRequest request = SYMD__PUBLISH_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->key);
	request.local = !!(flags & SYMD_PUBLISH_LOCAL);
	request.allow_incomplete = !!(flags & SYMD_PUBLISH_INCOMPLETE);
	struct client_call call = CALL(PUBLISH, .publish = &request, .timeout_ms = LONGEST_WAIT_MS,
				       .staged = load.staged);
	call.may_take_long = true;
	r = connection_call(&module->symd->connection, &call, 1, arena, err);
	if (r == -ENODATA && load.reply->n_wanted)
		explain_refusal(load.reply, err);
	if (r < 0)
		return fail_within(err, r, "cannot publish %s", module_name(module));
	*ret = call.reply;
	if (call.reply->n_modules != 1)
		return fail_reply(err, "publish");
	if (load.staged && call.reply->modules[0]->status != SYMD__STATUS__STATUS_PENDING &&
	    !call.reply->publish->replaced)
		return fail(err, EOPNOTSUPP,
			    "the daemon is too old to replace a publication; restart it");
	return 0;
}

static int give_publication(ProtobufCBinaryData location, uint64_t size, struct symd_result *result,
			    const struct symd_publication **ret, struct symd_error *err)
{
	struct symd_publication *publication = arena_alloc(&result->arena, sizeof(*publication));
	const char *text = result_text(result, location);
	if (!publication || !text)
		return fail_memory(err, "describing a publication");
	*publication = (struct symd_publication){.location = text, .size = size};
	*ret = publication;
	return 0;
}

int symd_module_publish(struct symd_module *handle, uint32_t flags, struct symd_result *result,
			const struct symd_publication **ret, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	if (flags &
	    ~(uint32_t)(SYMD_PUBLISH_LOCAL | SYMD_PUBLISH_INCOMPLETE | SYMD_PUBLISH_REPLACE))
		return fail(err, EINVAL, "unknown publish flags in %#x", flags);

	/* An earlier try may have left parts of other files on the stage. */
	bool replace = flags & SYMD_PUBLISH_REPLACE;
	int r = replace ? evict(module, false, true, err) : 0;
	if (r < 0)
		return r;

	const Symd__Reply *reply;
	do {
		result_reset(result);
		r = publish(module, flags, &result->arena, &reply, err);
	} while (r == 0 && reply->modules[0]->status == SYMD__STATUS__STATUS_PENDING);
	if (r < 0 && replace)
		evict(module, false, true, NULL);
	if (r < 0)
		return r;
	if (replace)
		module_forget(module);
	return give_publication(reply->publish->location, reply->publish->size, result, ret, err);
}

int symd_upload(struct symd *symd, const char *path, uint32_t flags, struct symd_result *result,
		const struct symd_publication **ret, struct symd_error *err)
{
	struct server *server = symd->connection.server;
	if (flags & ~(uint32_t)SYMD_UPLOAD_MORE)
		return fail(err, EINVAL, "unknown upload flags in %#x", flags);
	if (!server)
		return fail(err, EOPNOTSUPP, "uploading needs a server");

	result_reset(result);
	struct file_identity file;
	AUTO_CLOSE int fd = open_regular(path);
	int r = fd < 0 ? fd : file_identify(fd, &file);
	if (r < 0)
		return fail(err, -r, "cannot open %s: %s", path, file_problem(r));
	r = server_upload(server, fd, file.size, !(flags & SYMD_UPLOAD_MORE), err);
	if (r < 0)
		return fail_within(err, r, "cannot upload %s", path);
	return give_publication(text_to_wire(server_url(server)), file.size, result, ret, err);
}

static int withdraw_uploads(struct client_module *module, struct symd_result *result,
			    const struct symd_publication **ret, struct symd_error *err)
{
	struct server *server = module->symd->connection.server;
	int r = server_withdraw(server, module->build_id, err);
	if (r < 0)
		return fail_within(err, r, "cannot withdraw %s", module_name(module));
	return give_publication(text_to_wire(server_url(server)), 0, result, ret, err);
}

int symd_module_withdraw(struct symd_module *handle, uint32_t flags, struct symd_result *result,
			 const struct symd_publication **ret, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	if (flags & ~(uint32_t)SYMD_PUBLISH_LOCAL)
		return fail(err, EINVAL, "unknown withdraw flags in %#x", flags);

	result_reset(result);
	module_forget(module);
	if (module->symd->connection.server && !flags)
		return withdraw_uploads(module, result, ret, err);

	Symd__WithdrawRequest request = SYMD__WITHDRAW_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->key);
	request.local = !!(flags & SYMD_PUBLISH_LOCAL);
	struct client_call call = CALL(WITHDRAW, .withdraw = &request);
	call.may_take_long = true;
	int r = connection_call(&module->symd->connection, &call, 1, &result->arena, err);
	if (r == 0 && !call.reply->withdraw->location.len)
		r = fail(err, ENOENT, "it is not published");
	if (r < 0)
		return fail_within(err, r, "cannot withdraw %s", module_name(module));
	return give_publication(call.reply->withdraw->location, 0, result, ret, err);
}
