#include "daemon/requests/handlers.h"

static int prepare(struct call *call, struct symd_error *err)
{
	if (!user_is_administrator(call->user))
		return fail(err, EPERM, "only root and the daemon's own user may stop it");
	call->peer->awaits_exit = true;
	daemon_stop(call->daemon, "a client asked");
	return 0;
}

static int answer(struct call *call, struct symd_error *err)
{
	return reply_body_new(call, &symd__stop_reply__descriptor) ? 0 : fail_reply_memory(err);
}

const struct handler stop_handler = {
	.body = SYMD__REQUEST__BODY_STOP,
	.prepare = prepare,
	.answer = answer,
};
