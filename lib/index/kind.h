/* The kinds of part. A new one is a value of enum part_kind, a row in kind.c, a member of the union
 * in struct part, and a file with the functions of that row. */
#pragma once

#include "index/container.h"

/* `contents` is the kind's member of the union in struct part. */
struct part_type {
	const char *name;      /* also its file's */
	enum part_kind parent; /* the kind that a companion belongs to; any other is its own */

	/* Takes constant time. `contents` then points into the container's mapping. */
	int (*open)(void *contents, const struct container *container, struct symd_error *err);
	/* After this, no lookup reads outside the part or fails to end. */
	int (*validate)(const void *contents, struct symd_error *err);
	/* Of its main table, whose first record stands for nothing. */
	uint32_t (*record_count)(const void *contents);
};

extern const struct part_type part_types[PART_KIND_COUNT];

/* Such as "demangled-lines". */
static inline const char *part_kind_name(enum part_kind kind)
{
	return part_types[kind].name;
}

static inline enum part_kind part_kind_parent(enum part_kind kind)
{
	return part_types[kind].parent;
}

static inline bool part_kind_is_companion(enum part_kind kind)
{
	return part_kind_parent(kind) != kind;
}

/* These give PART_KIND_COUNT if there is none. */
enum part_kind part_kind_named(const char *name);
enum part_kind part_kind_companion(enum part_kind parent);
