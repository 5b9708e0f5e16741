#include "libsymd/transport/call.h"

void fd_list_clear(struct fd_list *list)
{
	while (list->count)
		close(list->fds[--list->count]);
}

int refusal_of(const Symd__Error *error, struct symd_error *err)
{
	int code = error->code > 0 && error->code < 4096 ? (int)error->code : EPROTO;
	return fail(err, code, "%.*s", (int)MIN(error->message.len, sizeof(err->message)),
		    error->message.len ? (const char *)error->message.data : "");
}
