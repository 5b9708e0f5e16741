#include "daemon/http/reply.h"
#include "daemon/http/uploads.h"
#include "daemon/uploads/changes.h"
#include "daemon/uploads/intake.h"
#include "render/json.h"

/* It outlasts its exchange, since deleting a large draft takes a thread. */
struct http_upload {
	struct intake intake;
	struct user *user;
	struct task removal;
};

int upload_begin(struct exchange *x, struct symd_error *err)
{
	int r = exchange_admit(x, err);
	if (r < 0)
		return r;
	if (x->user->used[RESOURCE_UPLOADS] >= x->user->users->limits[RESOURCE_UPLOADS])
		return fail(err, EBUSY, "too many uploads are in flight");
	struct http_upload *upload = malloc(sizeof(*upload));
	if (!upload)
		return fail_memory(err, "accepting a request");
	*upload = (struct http_upload){.intake = INTAKE_FOR(x->server->globals), .user = x->user};
	user_charge(x->user, RESOURCE_UPLOADS, 1);
	x->state = upload;
	return 0;
}

int upload_take(struct exchange *x, struct bytes piece, struct symd_error *err)
{
	struct http_upload *upload = x->state;
	return intake_append(&upload->intake, piece, err);
}

void reply_once_noticed(struct exchange *x, void (*reply)(struct exchange *x))
{
	const char *wait = exchange_argument(x, "wait");
	if (x->refusal.code)
		reply_with_error(x, &x->refusal);
	else if (x->server->globals->config->bucket && !(wait && strcmp(wait, "false") == 0))
		exchange_wait(x, CHANGES_NOTICED_MS, reply);
	else
		reply(x);
}

static void reply_with_report(struct exchange *x)
{
	const struct intake *intake = &((const struct http_upload *)x->state)->intake;
	SCOPED(buffer) out = {0};
	json_open(&out, NULL, '{');
	json_hex(&out, "build_id", bytes_of(intake->report.id, intake->report.id_size));
	json_string(&out, "kind", file_kind_name(intake->report.kind));
	json_number(&out, "size", intake->size);
	json_close(&out, "}");
	reply_with_json(x, &out);
}

static void store(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	struct intake *intake = &((struct http_upload *)x->state)->intake;
	if (intake_inspect(intake, &x->refusal) == 0)
		intake_store(intake, x->user->tenant, &x->refusal);
	intake_clear(intake);
}

static void end_storing(struct exchange *x)
{
	reply_once_noticed(x, reply_with_report);
}

int upload_answer(struct exchange *x, UNUSED struct symd_error *err)
{
	buffer_clear(&x->body);
	exchange_charge(x, 0);
	exchange_submit(x, POOL_UPLOAD, store, end_storing);
	return 0;
}

static void remove_draft(struct task *task)
{
	intake_clear(&CONTAINER_OF(task, struct http_upload, removal)->intake);
}

static void end_removal(struct task *task)
{
	struct http_upload *upload = CONTAINER_OF(task, struct http_upload, removal);
	user_charge(upload->user, RESOURCE_UPLOADS, -1);
	free(upload);
}

void upload_end(struct exchange *x)
{
	struct http_upload *upload = x->state;
	if (!upload)
		return;
	upload->removal = (struct task){.run = remove_draft, .done = end_removal};
	user_submit(upload->user, x->server->loop->stopping ? POOL_NONE : POOL_PIECES,
		    &upload->removal);
}
