/* The routes that carry a request of the protocol, in JSON or protobuf, to its handler. */
#pragma once

#include "daemon/http/exchange.h"

#define CALL_ROUTE(first_step) .begin = (first_step), .answer = call_answer, .end = call_end

/* For /v1/NAME, /v1/modules/BUILD_ID/NAME and /v1/modules/BUILD_ID. */
int call_begin(struct exchange *x, struct symd_error *err);
int call_begin_on_module(struct exchange *x, struct symd_error *err);
int call_begin_description(struct exchange *x, struct symd_error *err);

int call_answer(struct exchange *x, struct symd_error *err);
void call_end(struct exchange *x);

/* ---- For other routes that make a request, and so end with call_end() ---- */

/* Admits the exchange, and gives it a request without a message. */
int call_open(struct exchange *x, struct symd_error *err);
struct request *call_request(const struct exchange *x);
/* Once it has its message, whose timeout this holds to HTTP's limits. */
void call_start(struct exchange *x, const struct handler *handler);
/* The request's `deliver`. */
void call_deliver(struct request *request);
