#include "libsymd/jit/range_map.h"

#include "base/sort.h"

#define LEAF_SIZE 128

/* A range's start is kept in order. The rest of it stays in a slot, so an insertion moves little.
 * No leaf is empty. */
struct range_leaf {
	uint64_t starts[LEAF_SIZE];
	uint8_t slots[LEAF_SIZE]; /* a permutation: those from `count` on are free */
	size_t count;
	struct rest {
		uint64_t end;
		void *value;
	} rests[LEAF_SIZE];
};

/* The place after the last range of a leaf that starts at or before some address. */
struct leaf_place {
	size_t leaf;
	size_t after;
};

static struct rest *rest_at(struct range_leaf *leaf, size_t i)
{
	return &leaf->rests[leaf->slots[i]];
}

/* Each step loads three bounds at once, which halves the waits of a binary search. */
static size_t find_leaf(const struct range_map *map, uint64_t address)
{
	const uint64_t *bounds = map->bounds.items;
	size_t first = 0, count = map->bounds.count;
	while (count >= 4) {
		size_t quarter = count / 4;
		const uint64_t *from = bounds + first;
		size_t passed = (size_t)(from[quarter] <= address) +
				(from[2 * quarter] <= address) + (from[3 * quarter] <= address);
		first += passed * quarter;
		count -= 3 * quarter;
		if (count < 2 * CACHE_LINE / sizeof(void *))
			PREFETCH(map->leaves.items + first);
	}
	return first + count_keys_up_to(bounds + first, count, sizeof(*bounds), address) - 1;
}

/* The map must have a leaf. */
static struct leaf_place locate(const struct range_map *map, uint64_t address)
{
	size_t i = find_leaf(map, address);
	const struct range_leaf *leaf = map->leaves.items[i];
	/* One wait for memory, rather than one for each step of the search. */
	for (size_t offset = 0; offset <= offsetof(struct range_leaf, count); offset += CACHE_LINE)
		PREFETCH((const char *)leaf + offset);
	return (struct leaf_place){
		i, count_keys_up_to(leaf->starts, leaf->count, sizeof(uint64_t), address)};
}

/* Makes `place` the one just after a range. False if no range lies before it. */
static bool step_back_to_range(const struct range_map *map, struct leaf_place *place)
{
	if (place->after == 0 && place->leaf > 0)
		place->after = map->leaves.items[--place->leaf]->count;
	return place->after > 0;
}

void *range_map_find(const struct range_map *map, uint64_t address)
{
	if (map->leaves.count == 0)
		return NULL;
	struct leaf_place place = locate(map, address);
	if (!step_back_to_range(map, &place))
		return NULL;
	const struct rest *rest = rest_at(map->leaves.items[place.leaf], place.after - 1);
	return address < rest->end ? rest->value : NULL;
}

bool range_map_next(const struct range_map *map, uint64_t address, struct range *ret)
{
	struct leaf_place place =
		map->leaves.count && address ? locate(map, address - 1) : (struct leaf_place){0};
	if (map->leaves.count && place.after == map->leaves.items[place.leaf]->count)
		place = (struct leaf_place){place.leaf + 1, 0};
	if (place.leaf == map->leaves.count)
		return false;

	struct range_leaf *leaf = map->leaves.items[place.leaf];
	const struct rest *rest = rest_at(leaf, place.after);
	*ret = (struct range){leaf->starts[place.after], rest->end, rest->value};
	return true;
}

/* Moves the items from `from` on, so as to open or close a gap. */
static void shift(void *items, size_t count, size_t item_size, size_t from, size_t to)
{
	memmove((char *)items + to * item_size, (char *)items + from * item_size,
		(count - from) * item_size);
}

static struct range_leaf *add_leaf(struct range_map *map, size_t i, uint64_t bound)
{
	struct range_leaf *leaf = array_reserve(&map->bounds, 1) && array_reserve(&map->leaves, 1)
					  ? malloc(sizeof(*leaf))
					  : NULL;
	if (!leaf)
		return NULL;
	leaf->count = 0;
	for (size_t slot = 0; slot < LEAF_SIZE; slot++)
		leaf->slots[slot] = (uint8_t)slot;

	shift(map->bounds.items, map->bounds.count++, sizeof(uint64_t), i, i + 1);
	shift(map->leaves.items, map->leaves.count++, sizeof(struct range_leaf *), i, i + 1);
	map->bounds.items[i] = bound;
	return map->leaves.items[i] = leaf;
}

static void remove_range(struct range_map *map, size_t leaf_index, size_t i)
{
	struct range_leaf *leaf = map->leaves.items[leaf_index];
	uint8_t slot = leaf->slots[i];
	shift(leaf->starts, leaf->count, sizeof(uint64_t), i + 1, i);
	shift(leaf->slots, leaf->count, 1, i + 1, i);
	leaf->slots[--leaf->count] = slot;
	if (leaf->count)
		return;

	free(leaf);
	shift(map->bounds.items, map->bounds.count--, sizeof(uint64_t), leaf_index + 1, leaf_index);
	shift(map->leaves.items, map->leaves.count--, sizeof(struct range_leaf *), leaf_index + 1,
	      leaf_index);
	map->bounds.items[0] = 0;
}

/* Code that is added in ascending order leaves full leaves behind it. */
static bool split_leaf(struct range_map *map, struct leaf_place *place, uint64_t start)
{
	struct range_leaf *left = map->leaves.items[place->leaf];
	bool appends = place->after == LEAF_SIZE && place->leaf + 1 == map->leaves.count;
	size_t kept = appends ? LEAF_SIZE : LEAF_SIZE / 2;
	struct range_leaf *right =
		add_leaf(map, place->leaf + 1, appends ? start : left->starts[kept]);
	if (!right)
		return false;

	for (size_t i = kept; i < LEAF_SIZE; i++) {
		right->starts[right->count] = left->starts[i];
		right->rests[right->count++] = *rest_at(left, i);
	}
	left->count = kept;
	if (appends || place->after > kept)
		*place = (struct leaf_place){place->leaf + 1, place->after - kept};
	return true;
}

/* `place` is that of the range's start, and nothing overlaps the range. */
static bool insert_at(struct range_map *map, struct leaf_place place, struct range range)
{
	if (map->leaves.count == 0 && !add_leaf(map, 0, 0))
		return false;
	if (map->leaves.items[place.leaf]->count == LEAF_SIZE &&
	    !split_leaf(map, &place, range.start))
		return false;

	struct range_leaf *leaf = map->leaves.items[place.leaf];
	uint8_t slot = leaf->slots[leaf->count];
	shift(leaf->starts, leaf->count, sizeof(uint64_t), place.after, place.after + 1);
	shift(leaf->slots, leaf->count++, 1, place.after, place.after + 1);
	leaf->starts[place.after] = range.start;
	leaf->slots[place.after] = slot;
	leaf->rests[slot] = (struct rest){range.end, range.value};
	return true;
}

static bool insert(struct range_map *map, struct range range)
{
	return insert_at(map, map->leaves.count ? locate(map, range.start) : (struct leaf_place){0},
			 range);
}

/* Takes `hole` out of the range just before `place`, which overlaps it. */
static bool cut(struct range_map *map, struct leaf_place place, struct range hole,
		range_count_change *on_change)
{
	struct range_leaf *leaf = map->leaves.items[place.leaf];
	struct rest *rest = rest_at(leaf, place.after - 1);
	struct range tail = {hole.end, rest->end, rest->value};
	bool has_head = leaf->starts[place.after - 1] < hole.start;
	if (has_head)
		rest->end = hole.start;
	else
		remove_range(map, place.leaf, place.after - 1);

	bool has_tail = tail.start < tail.end && insert(map, tail);
	if (has_head == has_tail)
		on_change(tail.value, has_head ? 1 : -1);
	return has_tail || tail.start >= tail.end;
}

bool range_map_set(struct range_map *map, struct range range, range_count_change *on_change)
{
	if (range.start >= range.end)
		return true;

	/* From its last byte down. */
	while (map->leaves.count) {
		struct leaf_place place = locate(map, range.end - 1), before = place;
		if (step_back_to_range(map, &before) &&
		    rest_at(map->leaves.items[before.leaf], before.after - 1)->end > range.start) {
			if (!cut(map, before, range, on_change))
				return false;
		} else if (range.value && map->bounds.items[place.leaf] <= range.start) {
			return insert_at(map, place, range);
		} else {
			break;
		}
	}
	return !range.value || insert(map, range);
}

void range_map_clear(struct range_map *map, range_count_change *on_change)
{
	ARRAY_FOREACH(leaf, &map->leaves) {
		for (size_t i = 0; i < (*leaf)->count; i++)
			on_change(rest_at(*leaf, i)->value, -1);
		free(*leaf);
	}
	free(map->bounds.items);
	free(map->leaves.items);
	*map = (struct range_map){0};
}
