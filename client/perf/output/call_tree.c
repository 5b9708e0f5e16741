#include "perf/output/call_tree.h"

void call_tree_clear(struct call_tree *tree)
{
	free(tree->nodes.items);
	int_map_clear(&tree->children);
}

uint32_t call_tree_add_child(struct call_tree *tree, uint32_t parent, uint32_t item)
{
	uint64_t *child = tree->nodes.count < UINT32_MAX - 1 && array_reserve(&tree->nodes, 2)
				  ? int_map_at(&tree->children, call_tree_key(parent, item))
				  : NULL;
	if (!child) {
		tree->failed = true;
		return CALL_TREE_ROOT;
	}
	if (tree->nodes.count == 0)
		tree->nodes.items[tree->nodes.count++] = (struct call_node){0};
	*child = tree->nodes.count;
	tree->nodes.items[tree->nodes.count++] = (struct call_node){.parent = parent, .item = item};
	return (uint32_t)*child;
}

void call_tree_count(struct call_tree *tree, uint32_t node, uint64_t weight)
{
	if (tree->failed)
		return;
	tree->nodes.items[node].count++;
	tree->nodes.items[node].weight = add_saturating(tree->nodes.items[node].weight, weight);
}

/* A node's share of the walk. */
struct extent {
	uint64_t total;
	uint64_t next_start; /* for its next child */
	uint32_t size;       /* in nodes */
	uint32_t position;
	uint32_t next_place;
};

struct ordering {
	const struct call_node *nodes;
	call_namer *name;
	const void *context;
};

static int compare_nodes(const void *left, const void *right, void *context)
{
	const struct ordering *o = context;
	const struct call_node *a = &o->nodes[*(const uint32_t *)left];
	const struct call_node *b = &o->nodes[*(const uint32_t *)right];
	if (a->parent != b->parent)
		return a->parent < b->parent ? -1 : 1;
	int order = strcmp(o->name(o->context, a->item), o->name(o->context, b->item));
	return order ? order : (a->item > b->item) - (a->item < b->item);
}

/* Parents come before their children, so one pass up gives sizes and one pass down gives places. */
bool call_tree_walk(const struct call_tree *tree, call_namer *name, const void *context,
		    call_walk *ret)
{
	const struct call_node *nodes = tree->nodes.items;
	size_t count = tree->nodes.count;
	AUTO_FREE struct extent *extents = calloc(count + 1, sizeof(*extents));
	AUTO_FREE uint32_t *order = calloc(count + 1, sizeof(*order));
	if (tree->failed || !extents || !order || !array_reserve(ret, count))
		return false;
	if ((ret->count = count) == 0)
		return true;

	for (size_t i = count - 1; i > 0; i--) {
		struct extent *own = &extents[i], *parent = &extents[nodes[i].parent];
		own->total = add_saturating(own->total, nodes[i].weight);
		parent->total = add_saturating(parent->total, own->total);
		own->size++;
		parent->size += own->size;
		order[i] = (uint32_t)i;
	}
	qsort_r(order + 1, count - 1, sizeof(*order), compare_nodes,
		&(struct ordering){nodes, name, context});

	ret->items[0] = (struct call_visit){.node = nodes, .total = extents->total};
	for (size_t i = 1; i < count; i++) {
		struct extent *own = &extents[order[i]], *parent = &extents[nodes[order[i]].parent];
		const struct call_visit *above = &ret->items[parent->position];
		own->position = parent->position + 1 + parent->next_place;
		ret->items[own->position] = (struct call_visit){
			.node = &nodes[order[i]],
			.name = name(context, nodes[order[i]].item),
			.depth = above->depth + 1,
			.start = above->start + parent->next_start,
			.total = own->total,
		};
		parent->next_place += own->size;
		parent->next_start += own->total;
	}
	return true;
}
