/* What the daemon knows of a module, and making it forget that or store it for good. */
#include "base/text.h"
#include "index/wanted.h"
#include "libsymd/modules/module.h"

#define ALL_PARTS (PART_BIT(PART_KIND_COUNT) - 1)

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

int symd_module_evict(struct symd_module *handle, uint32_t flags, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	if (flags & ~(uint32_t)SYMD_EVICT_SHARED)
		return fail(err, EINVAL, "unknown evict flags in %#x", flags);

	Symd__EvictRequest request = SYMD__EVICT_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->build_id);
	request.shared = flags & SYMD_EVICT_SHARED;
	SCOPED(arena) arena = {0};
	struct client_call call = CALL(EVICT, .evict = &request);
	module_forget(module);
	return connection_call(&module->symd->connection, &call, 1, &arena, err);
}

static int publish(struct client_module *module, uint32_t flags, struct arena *arena,
		   const Symd__Reply **ret, struct symd_error *err)
{
	struct load load = {.parts = ALL_PARTS, .deadline_ms = NO_DEADLINE, .arena = arena};
	int r = module_load(module, &load, err);
	if (r < 0)
		return r;

	Symd__PublishRequest request = SYMD__PUBLISH_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->build_id);
	request.local = !!(flags & SYMD_PUBLISH_LOCAL);
	request.allow_incomplete = !!(flags & SYMD_PUBLISH_INCOMPLETE);
	struct client_call call = CALL(PUBLISH, .publish = &request, .timeout_ms = LONGEST_WAIT_MS);
	call.may_take_long = true;
	r = connection_call(&module->symd->connection, &call, 1, arena, err);
	if (r < 0)
		return fail_within(err, r, "cannot publish %s", module_name(module));
	*ret = call.reply;
	return call.reply->n_modules == 1 ? 0 : fail_reply(err, "publish");
}

int symd_module_publish(struct symd_module *handle, uint32_t flags, struct symd_result *result,
			const struct symd_publication **ret, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	if (flags & ~(uint32_t)(SYMD_PUBLISH_LOCAL | SYMD_PUBLISH_INCOMPLETE))
		return fail(err, EINVAL, "unknown publish flags in %#x", flags);

	const Symd__Reply *reply;
	do {
		result_reset(result);
		int r = publish(module, flags, &result->arena, &reply, err);
		if (r < 0)
			return r;
	} while (reply->modules[0]->status == SYMD__STATUS__STATUS_PENDING);

	struct symd_publication *publication = arena_alloc(&result->arena, sizeof(*publication));
	const char *location = result_text(result, reply->publish->location);
	if (!publication || !location)
		return fail_memory(err, "publishing a module");
	*publication = (struct symd_publication){location, reply->publish->size};
	*ret = publication;
	return 0;
}
