#include "autofdo/formats/profile.h"

struct key {
	uint32_t parent;
	uint32_t name;
	struct location location;
};

void profile_clear(struct profile *profile)
{
	free(profile->nodes.items);
	interner_clear(&profile->keys);
	interner_clear(&profile->names);
	arena_clear(&profile->arena);
}

int profile_check(const struct profile *profile, struct symd_error *err)
{
	return profile->failed || profile->names.data.failed ? fail_memory(err, "making a profile")
							     : 0;
}

uint32_t profile_intern(struct profile *profile, const char *name, size_t length)
{
	return intern_string(&profile->names, name, length);
}

static struct node *find_or_add(struct profile *profile, struct node *parent, enum node_kind kind,
				struct location location, uint32_t name)
{
	struct key key = {parent->number, name, location};
	uint32_t position = intern_record(&profile->keys, &key, sizeof(key));
	profile->failed |= profile->keys.data.failed;
	if (!profile->failed && position < profile->nodes.count)
		return profile->nodes.items[position];

	struct node *node = profile->failed ? NULL : arena_alloc(&profile->arena, sizeof(*node));
	if (!node || !array_push(&profile->nodes, node)) {
		profile->failed = true;
		return &profile->nowhere;
	}
	*node = (struct node){.parent = parent,
			      .next = parent->first_child,
			      .location = location,
			      .name = name,
			      .number = position + 1,
			      .kind = kind};
	parent->first_child = node;
	return node;
}

struct node *profile_function(struct profile *profile, uint32_t name)
{
	return find_or_add(profile, &profile->root, NODE_FUNCTION, (struct location){0}, name);
}

struct node *profile_line(struct profile *profile, struct node *function, struct location location)
{
	return find_or_add(profile, function, NODE_LINE, location, 0);
}

struct node *profile_call(struct profile *profile, struct node *function, struct location location,
			  uint32_t name)
{
	return find_or_add(profile, function, NODE_CALL, location, name);
}

struct node *profile_target(struct profile *profile, struct node *line, uint32_t name)
{
	return find_or_add(profile, line, NODE_TARGET, (struct location){0}, name);
}

static uint32_t merged_name(struct profile *profile, const struct node *source,
			    const struct merging *merging)
{
	const char *name = node_name(merging->from, source);
	if (!*name)
		return 0;
	/* The first character stays, so that no name becomes empty. */
	size_t length =
		merging->name_ends ? 1 + strcspn(name + 1, merging->name_ends) : strlen(name);
	return profile_intern(profile, name, length);
}

/* gcc 16 packs a base into 8 bits, then into 7 how many passes through the source one pass through
 * the code stands for, and then the number of the copy. */
static struct location base_of(struct location location)
{
	return (struct location){location.offset, location.discriminator & 0xff};
}

static uint32_t multiplicity_of(struct location location)
{
	return MAX(location.discriminator >> 8 & 0x7f, 1);
}

void profile_merge(struct profile *profile, struct node *node, const struct node *source,
		   const struct merging *merging)
{
	count_add(&node->count, multiply_saturating(source->count, merging->weight));
	count_add(&node->head, multiply_saturating(source->head, merging->weight));
	CHILDREN_FOREACH(child, source) {
		uint32_t name = merged_name(profile, child, merging);
		struct location location = child->location;
		struct merging below = *merging;
		if (merging->joins_copies) {
			below.weight = multiply_saturating(below.weight, multiplicity_of(location));
			location = base_of(location);
		}
		profile_merge(profile, find_or_add(profile, node, child->kind, location, name),
			      child, &below);
	}
}

void profile_drop_functions(const struct profile *profile, struct node *node,
			    bool (*is_unwanted)(const char *name))
{
	for (struct node **link = &node->first_child, *child; (child = *link);) {
		if (child->kind == NODE_LINE) {
			link = &child->next;
		} else if (is_unwanted(node_name(profile, child))) {
			*link = child->next;
		} else {
			profile_drop_functions(profile, child, is_unwanted);
			link = &child->next;
		}
	}
}

double profile_total(const struct profile *profile)
{
	double total = 0;
	CHILDREN_FOREACH(function, &profile->root)
		total += (double)function->count;
	return total;
}

struct sorting {
	const struct profile *profile;
	enum profile_order order;
};

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_siblings(const void *left, const void *right, void *context)
{
	const struct sorting *sorting = context;
	const struct node *a = *(const struct node *const *)left;
	const struct node *b = *(const struct node *const *)right;
	bool has_location = a->kind == NODE_LINE || a->kind == NODE_CALL;

	int order = compare_numbers(a->kind, b->kind);
	if (!order && (!has_location || sorting->order == HOTTEST_FIRST))
		order = compare_numbers(b->count, a->count);
	if (!order)
		order = compare_numbers(a->location.offset, b->location.offset);
	if (!order && sorting->order == BY_OFFSET_HOTTEST_LAST)
		order = compare_numbers(a->count, b->count);
	if (!order)
		order = compare_numbers(a->location.discriminator, b->location.discriminator);
	return order ? order
		     : strcmp(node_name(sorting->profile, a), node_name(sorting->profile, b));
}

/* `scratch` has room for every node. */
static void sort_children(struct node *node, struct node **scratch, struct sorting *sorting)
{
	size_t count = 0;
	for (struct node *child = node->first_child; child; child = child->next)
		scratch[count++] = child;
	qsort_r(scratch, count, sizeof(struct node *), compare_siblings, sorting);

	node->first_child = NULL;
	while (count--) {
		scratch[count]->next = node->first_child;
		node->first_child = scratch[count];
	}
}

void profile_sort(struct profile *profile, enum profile_order order)
{
	AUTO_FREE struct node **scratch = calloc(profile->nodes.count + 1, sizeof(struct node *));
	struct sorting sorting = {profile, order};
	if (!scratch) {
		profile->failed = true;
		return;
	}
	sort_children(&profile->root, scratch, &sorting);
	ARRAY_FOREACH(node, &profile->nodes)
		if ((*node)->first_child)
			sort_children(*node, scratch, &sorting);
}
