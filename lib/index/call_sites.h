/* The call-sites part: where calls lead, as far as that can tell of tail calls. */
#pragma once

#include "base/arena.h"
#include "index/table.h"

#define CHUNK_CALL_BASE "base"
#define CHUNK_CALLER_RANGES "ranges"
#define CHUNK_CALLS "calls"
#define CHUNK_TAIL_CALLS "tails"

/* A function with more is taken to have unknown ones. */
#define MAX_TAIL_CALLS 1024

/* The tables hold addresses less the base, plus 1; 0 is none. Each ascends by its first field. */
enum caller_range_field {
	CALLER_RANGE_START,
	CALLER_RANGE_SIZE,
	CALLER_RANGE_ENTRY,
	CALLER_RANGE_FIELD_COUNT,
};

enum site_field {
	SITE_KEY, /* a call's return address; the entry of the function that makes a tail call */
	SITE_TARGET,
	SITE_NAME,
	SITE_ADDRESS, /* only of tail calls, as is the next */
	SITE_IS_EXACT,
	SITE_FIELD_COUNT,
};

struct call_sites_part {
	const uint64_t *base;
	struct table ranges;
	struct table calls;
	struct table tail_calls;
	struct bytes strings;
};

/* For its row in part.c. */
void call_sites_part_open(void *contents, struct part_reader *reader);
int call_sites_part_validate(const void *contents, struct symd_error *err);

/* Fills in the entry and the sites of `answer`, which has none. They lie in `arena`, and their
 * names in the part. False when memory ran out. */
bool call_sites_find(const struct call_sites_part *part, uint64_t elf_addr, bool is_return,
		     struct arena *arena, struct symd_call_sites *answer);
