/* Takes values out of a parsed JSON request. The first failure sticks, and every later read then
 * gives an empty value, so a form reads straight down. `name` is for messages. */
#pragma once

/* Jansson only reads here, and render/json.h has another use for this name. */
#define json_string jansson_string
#include <jansson.h>
#undef json_string

#include "proto/frame.h"

#define fail_too_many(err, count, things, limit)                                                   \
	fail(err, E2BIG, "%zu %s are past the limit of %d in a request", count, things, limit)

#define MAX_DEBUG_IDS 256

/* Within the limit on values. An empty text stands for "{}". */
int parse_json(struct bytes text, json_t **ret, struct symd_error *err);

struct json_reader {
	struct arena *arena;
	struct bytes build_id; /* of the path; may be empty */
	int result;
	struct symd_error *err;

	/* Resolving a debug id blocks. Without `globals`, meeting one fails with EWOULDBLOCK. */
	struct globals *globals;
	const struct user *user;
	size_t debug_id_count;

	/* The request's distinct modules. */
	json_t *module_numbers;
	ProtobufCBinaryData *build_ids;
	size_t module_count;
};

PRINTF(2) void reader_fail(struct json_reader *reader, const char *format, ...);

/* Zeroed, or NULL after a failure. */
void *reader_alloc(struct json_reader *reader, size_t count, size_t item_size);
/* An empty message, likewise. */
void *reader_message(struct json_reader *reader, const ProtobufCMessageDescriptor *type);

/* Checks that it is an object with no member but `members`, which have spaces between them. */
void read_object(struct json_reader *reader, json_t *value, const char *name, const char *members);
/* Checks that it is an array within the limit on a batch, and gives its length. */
size_t read_array(struct json_reader *reader, json_t *value, const char *name);

/* These two take a member that may be absent. */
bool read_switch(struct json_reader *reader, json_t *object, const char *name, bool otherwise);
uint32_t read_number(struct json_reader *reader, json_t *object, const char *name);

/* A string of hex digits, or a number. */
uint64_t read_address(struct json_reader *reader, json_t *value, const char *name);
/* In the arena, with a NUL after it. */
struct bytes read_text(struct json_reader *reader, json_t *value, const char *name);
struct bytes read_base64(struct json_reader *reader, json_t *value, const char *name);

/* A build id, or the one that a debug id stands for. */
struct bytes read_id(struct json_reader *reader, const char *text);
/* The index among `reader->build_ids` of the build id in `value`, or for NULL of the path's. */
uint32_t read_module(struct json_reader *reader, json_t *value);
/* The path's build id, for a route that must have one. */
ProtobufCBinaryData read_own_module(struct json_reader *reader);

/* Hex of either case, with or without "0x". */
int parse_build_id(const char *hex, struct arena *arena, struct bytes *ret, struct symd_error *err);
