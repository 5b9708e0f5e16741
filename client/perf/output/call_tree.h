/* Stacks merged from their roots, so that memory follows the distinct ones. Zero is an empty tree.
 * Failure sticks in `failed`. */
#pragma once

#include "base/array.h"
#include "base/hash.h"

#define CALL_TREE_ROOT 0

struct call_node {
	uint32_t parent; /* always comes before it */
	uint32_t item;   /* the caller's */
	/* Of the stacks that end here. */
	uint64_t count;
	uint64_t weight;
};

struct call_tree {
	ARRAY(struct call_node) nodes;
	struct int_map children;
	bool failed;
};

void call_tree_clear(struct call_tree *tree);

uint32_t call_tree_add_child(struct call_tree *tree, uint32_t parent, uint32_t item);

static inline uint64_t call_tree_key(uint32_t parent, uint32_t item)
{
	return ((uint64_t)parent + 1) << 32 | item;
}

/* The child of `parent` that has `item`, added if need be. */
static inline uint32_t call_tree_child(struct call_tree *tree, uint32_t parent, uint32_t item)
{
	uint64_t child = int_map_get(&tree->children, call_tree_key(parent, item));
	return LIKELY(child) ? (uint32_t)child : call_tree_add_child(tree, parent, item);
}

void call_tree_count(struct call_tree *tree, uint32_t node, uint64_t weight);

/* A node, as a depth-first walk meets it. */
struct call_visit {
	const struct call_node *node;
	const char *name; /* NULL for the root */
	uint32_t depth;   /* 0 for the root */
	uint64_t start;   /* the weight of the nodes that came before it, its ancestors aside */
	uint64_t total;   /* its weight with all that lies under it */
};

typedef ARRAY(struct call_visit) call_walk;

/* Names an item. */
typedef const char *call_namer(const void *context, uint32_t item);

/* Every node, with siblings in the order of their names. False when memory ran out. */
bool call_tree_walk(const struct call_tree *tree, call_namer *name, const void *context,
		    call_walk *ret);
