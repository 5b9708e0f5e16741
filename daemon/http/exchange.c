#include "daemon/http/exchange.h"

const char *exchange_header(const struct exchange *x, const char *name)
{
	return MHD_lookup_connection_value(x->client->connection, MHD_HEADER_KIND, name);
}

void exchange_charge(struct exchange *x, size_t size)
{
	user_set_queued(x->user, &x->charged, size);
}

static void finish_task(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	x->client->has_task = false;
	if (x->client->is_dropped)
		http_client_resume(x->client);
	else
		x->task_done(x);
}

void exchange_submit(struct exchange *x, enum pool_id pool, void (*run)(struct task *task),
		     void (*done)(struct exchange *x))
{
	x->task = (struct task){
		.run = run, .done = finish_task, .owner = user_share(x->user, pool, x->client)};
	x->task_done = done;
	x->client->has_task = true;
	loop_submit(x->server->loop, pool, &x->task);
}

int fail_no_route(struct symd_error *err)
{
	return fail(err, ENOENT, "there is no such route; try POST /v1/modules/BUILD_ID/symbolize");
}

static bool lists_method(const char *methods, const char *method)
{
	for (size_t length; *methods; methods += length + strspn(methods + length, ", ")) {
		length = strcspn(methods, ",");
		if (length == strlen(method) && strncmp(methods, method, length) == 0)
			return true;
	}
	return false;
}

int require_method(struct exchange *x, const char *methods, struct symd_error *err)
{
	if (lists_method(methods, x->method))
		return 0;
	x->allowed_methods = methods;
	return fail(err, EOPNOTSUPP, "this route takes %s", methods);
}
