/* The routes that store, list, withdraw and hand out a tenant's files. */
#pragma once

#include "daemon/http/exchange.h"

#define UPLOAD_ROUTE                                                                               \
	.label = "upload", .writes = true, .begin = upload_begin, .take = upload_take,             \
	.answer = upload_answer, .end = upload_end
#define DEBUGINFOD_ROUTE .answer = debuginfod_answer, .end = debuginfod_end

/* PUT /v1/files, in upload.c. */
int upload_begin(struct exchange *x, struct symd_error *err);
int upload_take(struct exchange *x, struct bytes piece, struct symd_error *err);
int upload_answer(struct exchange *x, struct symd_error *err);
void upload_end(struct exchange *x);

/* Calls `reply` once every replica knows of a change that a task has just made. If the task has set
 * the exchange's refusal, it replies with that instead. */
void reply_once_noticed(struct exchange *x, void (*reply)(struct exchange *x));

/* GET /v1/modules and DELETE /v1/modules/BUILD_ID, in modules.c. */
int listing_answer(struct exchange *x, struct symd_error *err);
int withdrawal_answer(struct exchange *x, struct symd_error *err);

/* GET /buildid/BUILD_ID/..., in debuginfod.c. */
int debuginfod_answer(struct exchange *x, struct symd_error *err);
void debuginfod_end(struct exchange *x);
