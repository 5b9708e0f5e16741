#include "libsymd/queries/mapping_tree.h"

#include "base/sort.h"

#define NODE_WIDTH 64

/* No node is empty. Thin ones are not joined: the height depends only on how much was ever added.
 */
struct mapping_node {
	size_t references;
	uint32_t count;
	uint32_t height; /* at 0, the children are struct shared_mapping, and otherwise nodes */
	uint64_t ends[NODE_WIDTH];  /* where each child's last mapping ends */
	uint32_t sizes[NODE_WIDTH]; /* how many mappings each child has, above height 0 */
	void *children[NODE_WIDTH];
};

static void shared_mapping_unref(struct shared_mapping *shared)
{
	if (!shared || --shared->references)
		return;
	backing_unref(shared->backing);
	free(shared);
}

DEFINE_OWNED(shared_mapping, shared_mapping_unref);

/* ---- Nodes ---- */

static struct mapping_node *node_new(uint32_t height)
{
	struct mapping_node *node = malloc(sizeof(*node));
	if (node)
		*node = (struct mapping_node){.references = 1, .height = height};
	return node;
}

static void node_unref(struct mapping_node *node)
{
	if (!node || --node->references)
		return;
	for (uint32_t i = 0; i < node->count; i++) {
		if (node->height)
			node_unref(node->children[i]);
		else
			shared_mapping_unref(node->children[i]);
	}
	free(node);
}

/* Trades a reference for one to a node that may be changed. NULL when memory ran out. */
static struct mapping_node *node_unshare(struct mapping_node *node)
{
	if (node->references == 1)
		return node;
	struct mapping_node *copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;

	*copy = *node;
	copy->references = 1;
	node->references--;
	for (uint32_t i = 0; i < copy->count; i++) {
		if (copy->height)
			((struct mapping_node *)copy->children[i])->references++;
		else
			((struct shared_mapping *)copy->children[i])->references++;
	}
	return copy;
}

static struct mapping_node *unshare_child(struct mapping_node *node, uint32_t at)
{
	struct mapping_node *child = node_unshare(node->children[at]);
	if (child)
		node->children[at] = child;
	return child;
}

static uint64_t node_end(const struct mapping_node *node)
{
	return node->ends[node->count - 1];
}

/* The first child that ends above the address; `count` if none does. */
static uint32_t position_of(const struct mapping_node *node, uint64_t runtime_addr)
{
	return (uint32_t)count_keys_up_to(node->ends, node->count, sizeof(uint64_t), runtime_addr);
}

static uint32_t mappings_before(const struct mapping_node *node, uint32_t at)
{
	if (node->height == 0)
		return at;
	uint32_t count = 0;
	for (uint32_t i = 0; i < at; i++)
		count += node->sizes[i];
	return count;
}

/* Moves the children from `from` on so that they start at `to`. There must be room. */
static void shift(struct mapping_node *node, uint32_t from, uint32_t to)
{
	uint32_t count = node->count - from;
	memmove(node->ends + to, node->ends + from, count * sizeof(*node->ends));
	if (node->height)
		memmove(node->sizes + to, node->sizes + from, count * sizeof(*node->sizes));
	memmove(node->children + to, node->children + from, count * sizeof(*node->children));
	node->count = to + count;
}

static void put(struct mapping_node *node, uint32_t at, void *child, uint64_t end)
{
	shift(node, at, at + 1);
	node->children[at] = child;
	node->ends[at] = end;
}

/* ---- Changing. These take an unshared node, and return false when memory ran out. ---- */

/* Of a child that is full and unshared. */
static bool split_child(struct mapping_node *node, uint32_t at)
{
	struct mapping_node *lower = node->children[at];
	struct mapping_node *upper = node_new(lower->height);
	if (!upper)
		return false;

	*upper = *lower;
	shift(upper, NODE_WIDTH / 2, 0);
	lower->count = NODE_WIDTH / 2;
	node->ends[at] = node_end(lower);
	put(node, at + 1, upper, node_end(upper));
	node->sizes[at + 1] = mappings_before(upper, upper->count);
	node->sizes[at] -= node->sizes[at + 1];
	return true;
}

/* The node must not be full. */
static bool add_below(struct mapping_node *node, struct shared_mapping *shared)
{
	uint32_t at = position_of(node, shared->api.start);
	if (node->height == 0) {
		put(node, at, shared, shared->api.end);
		shared->references++;
		return true;
	}

	at = MIN(at, node->count - 1);
	struct mapping_node *child = unshare_child(node, at);
	if (child && child->count == NODE_WIDTH) {
		if (!split_child(node, at))
			return false;
		at += node->ends[at] <= shared->api.start;
		child = node->children[at];
	}
	if (!child || !add_below(child, shared))
		return false;
	node->ends[at] = node_end(child);
	node->sizes[at]++;
	return true;
}

/* Removes the mapping that starts there. */
static bool remove_below(struct mapping_node *node, uint64_t start)
{
	uint32_t at = position_of(node, start);
	if (node->height == 0) {
		shared_mapping_unref(node->children[at]);
		shift(node, at + 1, at);
		return true;
	}

	struct mapping_node *child = unshare_child(node, at);
	if (!child || !remove_below(child, start))
		return false;
	node->sizes[at]--;
	if (child->count) {
		node->ends[at] = node_end(child);
	} else {
		node_unref(child);
		shift(node, at + 1, at);
	}
	return true;
}

/* ---- Trees ---- */

struct mapping_tree mapping_tree_copy(const struct mapping_tree *tree)
{
	if (tree->root)
		tree->root->references++;
	return *tree;
}

void mapping_tree_clear(struct mapping_tree *tree)
{
	node_unref(tree->root);
	*tree = (struct mapping_tree){0};
}

uint64_t mapping_tree_end(const struct mapping_tree *tree)
{
	return tree->root ? node_end(tree->root) : 0;
}

/* The leaves of a large tree are not in the cache. This overlaps the misses of a search. */
static void prefetch_leaf(const struct mapping_node *leaf)
{
	for (size_t i = 0; i < NODE_WIDTH; i += CACHE_LINE / sizeof(uint64_t)) {
		PREFETCH(&leaf->ends[i]);
		PREFETCH(&leaf->children[i]);
	}
}

const struct shared_mapping *mapping_tree_from(const struct mapping_tree *tree,
					       uint64_t runtime_addr)
{
	const struct mapping_node *node = tree->root;
	if (!node || runtime_addr >= node_end(node))
		return NULL;
	while (node->height)
		node = node->children[position_of(node, runtime_addr)];
	prefetch_leaf(node);
	return node->children[position_of(node, runtime_addr)];
}

size_t mapping_tree_rank(const struct mapping_tree *tree, uint64_t runtime_addr)
{
	if (runtime_addr >= mapping_tree_end(tree))
		return tree->count;
	size_t rank = 0;
	for (const struct mapping_node *node = tree->root;;) {
		uint32_t at = position_of(node, runtime_addr);
		rank += mappings_before(node, at);
		if (node->height == 0)
			return rank;
		node = node->children[at];
	}
}

/* Gives the tree an unshared root that is not full. */
static bool prepare_root(struct mapping_tree *tree)
{
	struct mapping_node *root = tree->root ? node_unshare(tree->root) : node_new(0);
	if (!root)
		return false;
	tree->root = root;
	if (root->count < NODE_WIDTH)
		return true;

	struct mapping_node *above = node_new(root->height + 1);
	if (!above)
		return false;
	put(above, 0, root, node_end(root));
	above->sizes[0] = mappings_before(root, root->count);
	tree->root = above;
	return true;
}

bool mapping_tree_add(struct mapping_tree *tree, const struct symd_mapping *mapping,
		      struct backing *backing)
{
	OWNED(shared_mapping) shared = malloc(sizeof(*shared));
	if (!shared)
		return false;
	*shared = (struct shared_mapping){
		.references = 1, .api = *mapping, .backing = backing_ref(backing)};
	shared->api.path = backing ? backing->path : NULL;
	shared->api.problem = backing ? backing->problem : NULL;
	if (!prepare_root(tree) || !add_below(tree->root, shared))
		return false;
	tree->count++;
	return true;
}

static bool remove_mapping(struct mapping_tree *tree, uint64_t start)
{
	if (!prepare_root(tree) || !remove_below(tree->root, start))
		return false;
	if (--tree->count == 0)
		mapping_tree_clear(tree);
	return true;
}

bool mapping_tree_cut(struct mapping_tree *tree, uint64_t start, uint64_t end)
{
	const struct shared_mapping *next;
	while ((next = mapping_tree_from(tree, start)) && next->api.start < end) {
		OWNED(backing) backing = backing_ref(next->backing);
		struct symd_mapping lower = next->api;
		struct symd_mapping upper = next->api;
		lower.end = start;
		upper.file_offset += end - upper.start;
		upper.start = end;
		if (!remove_mapping(tree, lower.start) ||
		    (lower.start < lower.end && !mapping_tree_add(tree, &lower, backing)) ||
		    (upper.start < upper.end && !mapping_tree_add(tree, &upper, backing)))
			return false;
	}
	return true;
}
