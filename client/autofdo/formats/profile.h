/* A sample profile: counts by place in the source, as compilers read them.
 *
 * It is one tree. Under the root are the functions. Under a function are its lines and its inlined
 * calls, which are functions again. Under a line are the targets of its calls. */
#pragma once

#include "autofdo/formats/counts.h"
#include "base/arena.h"
#include "base/array.h"
#include "base/error.h"
#include "base/intern.h"

/* Of inlined calls within each other. Whoever adds nodes keeps to it, so that walks may recurse. */
#define PROFILE_MAX_DEPTH 1024

struct location {
	uint32_t offset; /* in lines from the function's declaration, modulo 65,536 */
	uint32_t discriminator;
};

enum node_kind {
	NODE_ROOT,
	NODE_LINE,
	NODE_CALL,
	NODE_FUNCTION,
	NODE_TARGET,
};

struct node {
	struct node *parent;
	struct node *first_child;
	struct node *next;
	uint64_t count;           /* for a function or an inlined call, its total */
	uint64_t head;            /* how often a function was entered */
	struct location location; /* of a line or an inlined call */
	uint32_t name;            /* of all but a line */
	uint32_t number;          /* a child's is higher than its parent's */
	enum node_kind kind;
};

#define CHILDREN_FOREACH(child, owner)                                                             \
	for (const struct node *(child) = (owner)->first_child; (child); (child) = (child)->next)

/* Zero is empty; it cannot be moved once it has nodes. A failed allocation sticks: what is added
 * then goes nowhere, and profile_check() reports it. */
struct profile {
	struct node root;
	ARRAY(struct node *) nodes; /* all but the root, by number */
	struct interner keys;
	struct interner names;
	struct arena arena;
	struct node nowhere;
	bool failed;
};

void profile_clear(struct profile *profile);
int profile_check(const struct profile *profile, struct symd_error *err);

/* The number of a name, which must not be empty. */
uint32_t profile_intern(struct profile *profile, const char *name, size_t length);

/* Valid until the next name is added. */
static inline const char *node_name(const struct profile *profile, const struct node *node)
{
	return interned_string(&profile->names, node->name);
}

/* Each of these finds a node, or adds it with counts of 0. `function` may be an inlined call. */
struct node *profile_function(struct profile *profile, uint32_t name);
struct node *profile_line(struct profile *profile, struct node *function, struct location location);
struct node *profile_call(struct profile *profile, struct node *function, struct location location,
			  uint32_t name);
struct node *profile_target(struct profile *profile, struct node *line, uint32_t name);

/* How to take the nodes of one profile into another. */
struct merging {
	const struct profile *from;
	uint64_t weight;
	const char *name_ends; /* characters at which names are cut, or NULL */
	/* Discriminators are gcc 16's: add up the copies of a statement under its base. */
	bool joins_copies;
};

/* Adds the counts of `source` and of all below it to `node` and all below that. Pass the roots to
 * add whole profiles, which must be two. */
void profile_merge(struct profile *profile, struct node *node, const struct node *source,
		   const struct merging *merging);

/* Takes out functions and inlined calls below `node`, for good. The totals around them stay. */
void profile_drop_functions(const struct profile *profile, struct node *node,
			    bool (*is_unwanted)(const char *name));

/* The sum of the functions' totals. */
double profile_total(const struct profile *profile);

/* In each order, functions and targets come hottest first, and lines before inlined calls. */
enum profile_order {
	BY_LOCATION,
	HOTTEST_FIRST,
	BY_OFFSET_HOTTEST_LAST,
};

/* Puts the children of every node in order. */
void profile_sort(struct profile *profile, enum profile_order order);
