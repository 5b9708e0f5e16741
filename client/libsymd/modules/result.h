/* What lies behind `struct symd_result`: everything that one call's answer points to. */
#pragma once

#include "base/hash.h"
#include "index/listing.h"
#include "index/symbolize.h"
#include "index/symbols.h"
#include "libsymd/transport/client.h"

struct symd_result {
	struct arena arena; /* decoded replies, and whatever has no better place */
	struct answers answers;
	ARRAY(struct client_module *) modules; /* of the batch, while a call runs */
	match_array matches;
	struct listing listing;
	ARRAY(struct symd_rule_answer) listed_rules;

	/* A reference on each. They stay from call to call while the client and its
	 * epoch are the same, since the modules then hold them all anyway. */
	ARRAY(struct part *) parts;
	struct int_map part_positions; /* by address, plus 1 */
	uintptr_t client;
	uint64_t epoch;

	/* Facts that run parallel to the answers that were handed out, in the arena; or NULL. */
	const struct symd_answer *first_answer;
	uint64_t *elf_addrs;
};

/* Every public call that takes a result starts with one of these. The second is for a call that
 * may well hold the same parts as the last. */
void result_reset(struct symd_result *result);
void result_reset_for(struct symd_result *result, const struct symd *symd);

bool result_hold_new(struct symd_result *result, struct part *part);

/* Keeps the part mapped until the result is reset. False when memory ran out. */
static inline bool result_hold(struct symd_result *result, struct part *part)
{
	return LIKELY(int_map_get(&result->part_positions, (uintptr_t)part)) ||
	       result_hold_new(result, part);
}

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
