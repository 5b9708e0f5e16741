/* A minidump, a profile or Mozilla's stacks, on the way to its reply.
 *
 * A worker unpacks the body and reads which modules it needs. A request then waits for their parts,
 * like any other, and a worker writes the reply. In between, a document is only its bytes and what
 * lies in the request's arena, so its size is known, and it can be abandoned at any time. */
#pragma once

#include "daemon/http/document_routes.h"

#define fail_document_memory(err) fail_memory(err, "reading a request")

struct document;

struct document_type {
	const char *name;             /* for messages */
	const char *form_field;       /* that holds it, if it may come in a form */
	const char *reply_type;       /* NULL for JSON */
	uint32_t (*more_parts)(void); /* than demangled frames take; may be NULL */

	/* Both run on a worker. The first calls document_want(). */
	int (*read)(struct document *document, struct symd_error *err);
	int (*write)(struct document *document, struct buffer *out, struct symd_error *err);
};

struct wanted_module {
	const char *name;
	const char *debug_id;      /* to find the build id by; or NULL */
	struct bytes build_id;     /* empty if it has none */
	struct symd_module *index; /* for `write`; without parts if nothing is known */
};

/* It lies in its request's arena, and its bytes are that request's `input`. */
struct document {
	Symd__Request message;
	const struct document_type *type;
	struct request *request;
	void *state; /* the type's own */

	size_t unpacked_layers;
	size_t room; /* what it may inflate to, as far as it has been charged */

	struct wanted_module *modules;
	size_t module_count;
	size_t debug_id_count;
	struct symd_module no_module;
	const char *missing_modules; /* for the reply's header */
};

/* For a route's `answer`. */
int document_answer(struct exchange *x, const struct document_type *type, struct symd_error *err);

/* unpack.c: takes gzip and a form off the exchange's body. After E2BIG it can go on, if it is given
 * more room. */
int document_unpack(struct document *document, struct exchange *x, struct symd_error *err);

/* ---- wanted.c ---- */

/* Appends a copy to the document's `modules`. */
int document_want(struct document *document, struct wanted_module module, struct symd_error *err);
/* Gives a build id to those that have a debug id. It blocks. */
int document_resolve(struct document *document, struct symd_error *err);
/* Has the request wait for their parts, and gives each its index. */
int document_use_modules(struct document *document, struct symd_error *err);
/* "NAME/BUILD_ID=STATUS" for those that lack symbols, in the arena; or NULL when memory ran out. */
const char *document_list_missing(struct document *document);
