#include "daemon/requests/handlers/batch.h"

static int check_column(const char *name, size_t length, size_t count, struct symd_error *err)
{
	if (length && length != count)
		return fail(err, EINVAL, "`%s` has %zu entries for %zu addresses", name, length,
			    count);
	return 0;
}

static int check_entries(const Symd__Addresses *batch, struct symd_error *err)
{
	uint32_t last_module = 0, flags = 0;
	for (size_t i = 0; i < batch->n_modules; i++)
		last_module = MAX(last_module, batch->modules[i]);
	for (size_t i = 0; i < batch->flags.len; i++)
		flags |= batch->flags.data[i];

	if (batch->n_addresses && last_module >= batch->n_build_ids)
		return fail(err, EINVAL, "an address is in module %u, but there are %zu build ids",
			    last_module, batch->n_build_ids);
	if (flags & ~ALL_ADDRESS_FLAGS)
		return fail(err, EINVAL, "an address has the unknown flags 0x%x",
			    flags & ~ALL_ADDRESS_FLAGS);
	return 0;
}

int batch_prepare(struct request *request, const Symd__Addresses *batch, uint32_t kinds,
		  struct symd_error *err)
{
	if (!batch)
		return 0;
	size_t count = batch->n_addresses;
	if (count > MAX_BATCH)
		return fail_too_many(err, count, "addresses", MAX_BATCH);

	int r = check_column("modules", batch->n_modules, count, err);
	if (r == 0)
		r = check_column("flags", batch->flags.len, count, err);
	if (r == 0)
		r = check_entries(batch, err);
	if (r < 0)
		return r;

	counter_add(request->globals, COUNTER_ADDRESSES, count);
	request_set_cost(request, count);
	return request_use_modules(request, batch->build_ids, batch->n_build_ids, kinds, err);
}

struct symd_address *batch_addresses(struct request *request, const Symd__Addresses *batch)
{
	struct symd_address *addresses =
		arena_array(&request->arena, batch_size(batch), sizeof(*addresses));
	for (size_t i = 0; addresses && i < batch_size(batch); i++)
		addresses[i] = (struct symd_address){
			.module = &request->views[batch->n_modules ? batch->modules[i] : 0].ready,
			.address = batch->addresses[i],
			.flags = batch->flags.len ? batch->flags.data[i] : 0,
		};
	return addresses;
}

/* ---- JSON ---- */

static void read_group(struct json_reader *reader, json_t *group, Symd__Addresses *batch)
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
static size_t count_addresses(struct json_reader *reader, json_t *object, json_t *groups)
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

Symd__Addresses *batch_reserve(struct json_reader *reader, size_t count)
{
	Symd__Addresses *batch = reader_message(reader, &symd__addresses__descriptor);
	if (!batch)
		return NULL;
	batch->addresses = reader_alloc(reader, count, sizeof(*batch->addresses));
	batch->modules = reader_alloc(reader, count, sizeof(*batch->modules));
	batch->flags.data = reader_alloc(reader, count, 1);
	return reader->result == 0 ? batch : NULL;
}

Symd__Addresses *batch_read_json(struct json_reader *reader, json_t *object)
{
	json_t *groups = json_object_get(object, "modules");
	size_t count = count_addresses(reader, object, groups);
	Symd__Addresses *batch = batch_reserve(reader, count);
	if (!batch)
		return NULL;

	uint8_t flags =
		(read_switch(reader, object, "offset", false) ? SYMD_FILE_OFFSET : 0) |
		(read_switch(reader, object, "return_addresses", false) ? SYMD_RETURN_ADDRESS : 0) |
		(read_switch(reader, object, "data", false) ? SYMD_DATA : 0);
	batch->flags.len = count;
	memset(batch->flags.data, flags, count);
	if (!groups)
		read_group(reader, object, batch);
	for (size_t i = 0; i < json_array_size(groups); i++)
		read_group(reader, json_array_get(groups, i), batch);
	batch->build_ids = reader->build_ids;
	batch->n_build_ids = reader->module_count;
	return batch;
}
