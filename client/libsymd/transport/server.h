/* Requests to replicas over HTTP, in protobuf. A request about one module goes to that module's
 * route, on which a proxy can hash. One that is lost or turned away is sent again. */
#pragma once

#include "libsymd/transport/call.h"

struct server;

/* `token` may be NULL. It connects when first used. */
int server_open(const char *url, const char *token, uint32_t patience_ms, struct server **ret,
		struct symd_error *err);
/* Accepts NULL. */
void server_close(struct server *server);
DEFINE_OWNED(server, server_close);

const char *server_url(const struct server *server);

/* As connection_call(). */
int server_call(struct server *server, struct client_call *calls, size_t count, struct arena *arena,
		struct symd_error *err);

/* Uploads a file of `size` bytes. With `waits`, it returns once every replica knows of it. */
int server_upload(struct server *server, int fd, uint64_t size, bool waits, struct symd_error *err);
int server_withdraw(struct server *server, struct bytes build_id, struct symd_error *err);
