/* Opens a module by another name than its build id. */
#include "libsymd/modules/locate.h"

int module_symbols_size(struct client_module *module, uint64_t *ret, struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	struct load load = {.parts = SYMD_PART_SYMBOLS,
			    .deadline_ms = client_deadline(module->symd),
			    .arena = &arena};
	int r = module_load(module, &load, err);
	*ret = r == 0 && load.reply->n_parts ? load.reply->parts[0]->size : 0;
	return r;
}

/* Of several copies of a program, the one that was not stripped has the most symbols. */
static int open_fullest(struct symd *symd, const Symd__ResolveReply *reply,
			struct symd_module **ret, struct symd_error *err)
{
	OWNED(symd_module) best = NULL;
	uint64_t best_size = 0;
	for (size_t i = 0; i < reply->n_build_ids; i++) {
		OWNED(symd_module) module = NULL;
		uint64_t size;
		int r = symd_module_open_build_id(symd, reply->build_ids[i].data,
						  reply->build_ids[i].len, &module, err);
		if (r < 0 || (r = module_symbols_size(client_module_of(module), &size, err)) < 0)
			return r;
		if (size > best_size) {
			symd_module_close(best);
			best = MOVE(module);
			best_size = size;
		}
	}
	*ret = MOVE(best);
	return 0;
}

int client_resolve(struct symd *symd, const char *kind, struct bytes name, struct arena *arena,
		   const Symd__ResolveReply **ret, struct symd_error *err)
{
	SCOPED(buffer) alias = {0};
	buffer_append_text(&alias, kind);
	buffer_append(&alias, name.data, name.size);
	if (alias.failed)
		return fail_memory(err, "opening a module");

	Symd__ResolveRequest request = SYMD__RESOLVE_REQUEST__INIT;
	request.alias = bytes_to_wire(buffer_bytes(&alias));
	struct client_call call = CALL(RESOLVE, .resolve = &request);
	call.may_take_long = true;
	int r = connection_call(&symd->connection, &call, 1, arena, err);
	if (r == 0)
		*ret = call.reply->resolve;
	return r;
}

int module_open_alias(struct symd *symd, const char *kind, struct bytes name,
		      struct symd_module **ret, struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	const Symd__ResolveReply *reply;
	int r = client_resolve(symd, kind, name, &arena, &reply, err);
	return r != 0 ? r : open_fullest(symd, reply, ret, err);
}
