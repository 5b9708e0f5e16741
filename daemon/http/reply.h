/* Sending the one reply of an exchange. */
#pragma once

#include "daemon/http/client.h"

/* The `deliver` of a request whose context is its client. */
void reply_deliver(struct request *request);

void reply_with_text(struct http_client *client, const char *media_type, const char *text);
/* The status follows from the error's code. */
void reply_with_error(struct http_client *client, const struct symd_error *err);
void reply_add_header(struct http_client *client, const char *name, const char *value);
