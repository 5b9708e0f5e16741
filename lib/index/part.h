/* A mapped part. It never changes, so any thread that holds a reference may read it. */
#pragma once

#include <stdatomic.h>

#include "base/cursor.h"
#include "index/call_sites.h"
#include "index/demangled.h"
#include "index/lines.h"
#include "index/origin.h"
#include "index/symbols.h"
#include "index/unwind.h"

struct part {
	atomic_uint references;
	struct bytes file;
	struct container container;
	/* A copy, so that parts can be compared even after a file was cut short. */
	struct part_header header[1];
	struct part_origin origin; /* likewise */
	struct part_rank rank;
	struct bytes build_id;
	union { /* by header->kind */
		struct symbols_part symbols;
		struct lines_part lines;
		struct unwind_part unwind;
		struct demangled_part demangled;
		struct calls_part calls;
		struct call_sites_part call_sites;
	};
};

/* Such as "demangled-lines". */
const char *part_kind_name(enum part_kind kind);
/* The kind that a companion belongs to; any other is its own. */
enum part_kind part_kind_parent(enum part_kind kind);
/* PART_KIND_COUNT if there is none. */
enum part_kind part_kind_named(const char *name);

static inline bool part_kind_is_companion(enum part_kind kind)
{
	return part_kind_parent(kind) != kind;
}

#define NAME_FLAGS (SYMD_DEMANGLE | SYMD_SHORT_NAMES)

/* The companion of a symbols or lines part that has the names which `flags` of symd_symbolize() ask
 * for; or `parent` itself, if its own will do. */
static inline enum part_kind part_kind_of_names(enum part_kind parent, uint32_t flags)
{
	if (flags & SYMD_SHORT_NAMES)
		return parent == PART_SYMBOLS ? PART_SHORT_SYMBOLS : PART_SHORT_LINES;
	if (flags & SYMD_DEMANGLE)
		return parent == PART_SYMBOLS ? PART_DEMANGLED_SYMBOLS : PART_DEMANGLED_LINES;
	return parent;
}

/* Maps the file in constant time; `fd` stays the caller's. Fails with EPROTONOSUPPORT for a format
 * that this build cannot read, and with EBADMSG for damage. Look things up only in a part that
 * someone you trust has validated. */
int part_open(int fd, struct part **ret, struct symd_error *err);
/* Reads all of it. After this, no lookup reads outside the part or fails to end. */
int part_validate(const struct part *part, struct symd_error *err);

/* Both accept NULL. */
struct part *part_ref(struct part *part);
void part_unref(struct part *part);
DEFINE_OWNED(part, part_unref);

/* How many symbols, rows or names it holds. */
uint64_t part_item_count(const struct part *part);
/* Lines of text, with no NUL: what could not be read. */
struct bytes part_notes(const struct part *part);
/* The files that would add to it, for wanted_decode(). */
struct cursor part_wanted(const struct part *part);

/* Whether something in its files could not be read. part_notes() says what. */
bool part_is_damaged(const struct part *part);
/* Whether `part` should replace `old`, which may be NULL; see rank_improves_on(). */
bool part_improves_on(const struct part *part, const struct part *old);
/* Whether it lacks nothing that it knows of. A fuller copy of its files may still improve it. */
bool part_is_final(const struct part *part);
/* Whether `companion` holds the demangled names of exactly `parent`. Accepts NULLs. */
bool part_accompanies(const struct part *companion, const struct part *parent);

/* Such as "dwarf", for one bit of enum part_input; NULL for an unknown one. */
const char *part_input_name(uint32_t input);
