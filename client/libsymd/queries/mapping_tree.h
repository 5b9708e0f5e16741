/* Disjoint mappings in address order: a B-tree whose nodes are shared among its copies, and copied
 * only when one of those changes. So a fork costs nothing, and an mmap() one path from the root. */
#pragma once

#include "libsymd/queries/backing.h"

/* A mapping as trees hold it. It never changes. */
struct shared_mapping {
	size_t references;
	struct symd_mapping api;
	struct backing *backing; /* a reference; or NULL */
};

/* Zero is an empty tree. */
struct mapping_tree {
	struct mapping_node *root;
	size_t count;
};

struct mapping_tree mapping_tree_copy(const struct mapping_tree *tree);
void mapping_tree_clear(struct mapping_tree *tree);

/* The mapping that holds the address, or else the first above it; or NULL. */
const struct shared_mapping *mapping_tree_from(const struct mapping_tree *tree,
					       uint64_t runtime_addr);
/* How many mappings end at or below the address. */
size_t mapping_tree_rank(const struct mapping_tree *tree, uint64_t runtime_addr);
/* Where the last mapping ends; 0 if there is none. */
uint64_t mapping_tree_end(const struct mapping_tree *tree);

/* Adds a mapping that overlaps none, with the strings of `backing`, which may be NULL. False when
 * memory ran out; the tree then holds what it held. */
bool mapping_tree_add(struct mapping_tree *tree, const struct symd_mapping *mapping,
		      struct backing *backing);
/* Cuts [start, end) out of the mappings. False when memory ran out; some may then be lost. */
bool mapping_tree_cut(struct mapping_tree *tree, uint64_t start, uint64_t end);

/* Visits the mappings that end above `runtime_addr`, in ascending order. */
#define MAPPING_TREE_FOREACH(shared, tree, runtime_addr)                                           \
	for (const struct shared_mapping *(shared) = mapping_tree_from(tree, runtime_addr);        \
	     (shared); (shared) = mapping_tree_from(tree, (shared)->api.end))
