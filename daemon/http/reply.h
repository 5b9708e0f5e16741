/* Sending the one reply of an exchange. */
#pragma once

#include "daemon/http/client.h"

/* For calls whose context is their client. */
extern const struct transport json_transport;
extern const struct transport protobuf_transport;

void reply_with_text(struct http_client *client, const char *media_type, struct buffer *text);
/* The status follows from the error's code. */
void reply_with_error(struct http_client *client, const struct symd_error *err);
void reply_add_header(struct http_client *client, const char *name, const char *value);

uint64_t monotonic_us(void);
