/* One request and its reply, over the socket or over HTTP. */
#pragma once

#include "proto/frame.h"

/* Descriptors, which the list owns. Zero is empty. */
struct fd_list {
	int fds[MAX_FILES];
	size_t count;
};

static inline void fd_list_clear(struct fd_list *list)
{
	while (list->count)
		close(list->fds[--list->count]);
}

/* A request and its reply. Every request can safely be sent twice. */
struct client_call {
	Symd__Request request;         /* its id and fd_count are filled in */
	const struct fd_list *offered; /* or NULL */
	struct fd_list *received;      /* NULL if the reply brings no descriptors */
	bool may_take_long;            /* silence is no failure while the daemon answers others */
	const Symd__Reply *reply;      /* has the body that belongs to the request's */
};

/* CALL(SYMBOLIZE, .symbolize = &body) */
#define CALL(kind, ...)                                                                            \
	((struct client_call){.request = {PROTOBUF_C_MESSAGE_INIT(&symd__request__descriptor),     \
					  .body_case = SYMD__REQUEST__BODY_##kind, __VA_ARGS__}})

/* Fails with the daemon's code and words. */
static inline int refusal_of(const Symd__Error *error, struct symd_error *err)
{
	int code = error->code > 0 && error->code < 4096 ? (int)error->code : EPROTO;
	return fail(err, code, "%.*s", (int)MIN(error->message.len, sizeof(err->message)),
		    error->message.len ? (const char *)error->message.data : "");
}
