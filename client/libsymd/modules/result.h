/* What lies behind `struct symd_result`: everything that one call's answer points to. */
#pragma once

#include "index/find.h"
#include "index/listing.h"
#include "index/symbolize.h"
#include "libsymd/transport/client.h"

struct symd_result {
	struct arena arena; /* decoded replies, and whatever has no better place */
	struct answers answers;
	ARRAY(struct part *) parts;            /* a reference on each */
	ARRAY(struct client_module *) modules; /* of the batch, while a call runs */
	match_array matches;
	struct listing listing;

	/* Facts that run parallel to the answers that were handed out, in the arena; or NULL. */
	const struct symd_answer *first_answer;
	uint64_t *elf_addrs;
};

/* Every public call that takes a result starts with this. */
void result_reset(struct symd_result *result);

/* A copy of a reply's field as a string, or NULL when memory ran out. */
static inline const char *result_text(struct symd_result *result, ProtobufCBinaryData field)
{
	return arena_string(&result->arena, field.data, field.len);
}

/* A later daemon may have kinds that we do not know. */
static inline const char *result_part_name(Symd__PartKind kind)
{
	return (unsigned)kind < PART_KIND_COUNT ? part_kind_name((enum part_kind)kind) : "other";
}

#define fail_reply(err, kind) fail(err, EPROTO, "the daemon sent a malformed %s reply", kind)
