#include "libsymd/queries/one_module.h"

static int lacks_part(struct client_module *module, enum symd_status status, struct symd_error *err)
{
	if (status == SYMD_UNKNOWN_MODULE)
		return fail(err, ENOENT, "the daemon knows no module %s", module_name(module));
	return fail(err, ENODATA, "the index of %s is not to be had (%s): %s", module_name(module),
		    status_name(status), buffer_text(&module->reason));
}

int batch_begin_one(struct batch *batch, struct client_module *module, struct symd_result *result,
		    uint32_t parts, struct symd_error *err)
{
	*batch = batch_begin(module->symd, result);
	batch->deadline_ms = NO_DEADLINE;
	int r = batch_add(batch, module, err);
	if (r < 0 || (r = batch_prepare(batch, parts, err)) < 0 || !client_maps(module->symd))
		return r;

	const struct symd_module *index = &module->index;
	bool lacks_lines = (parts & PART_BIT(PART_LINES)) && !index->parts[PART_LINES];
	return !index->parts[PART_SYMBOLS] || lacks_lines ? lacks_part(module, index->status, err)
							  : 0;
}

int batch_call_one(struct batch *batch, struct call *call, uint32_t parts, struct symd_error *err)
{
	struct client_module *module = batch_module(batch);
	struct piece piece = {.addresses = {.n_build_ids = 1}, .modules = &module};
	int r = batch_call(batch, &(struct pieces){1, call, &piece}, parts, err);
	if (r < 0)
		return r;
	if (call->reply->n_modules != 1)
		return fail(err, EPROTO, "the daemon's reply lacks the module's state");

	enum symd_status status = (enum symd_status)call->reply->modules[0]->status;
	return status == SYMD_OK ? 0 : lacks_part(module, status, err);
}
