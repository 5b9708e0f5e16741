#include "daemon/requests/request.h"

static int prepare(struct request *request, struct symd_error *err)
{
	if (!user_is_administrator(request->user))
		return fail(err, EPERM, "only root and the daemon's own user may stop it");
	request->peer->awaits_exit = true;
	callback_run(request->dispatcher->on_stop);
	return 0;
}

const struct handler stop_handler = {
	.prepare = prepare,
};
