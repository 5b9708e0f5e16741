#include "libsymd/queries/space.h"

#include <inttypes.h>

int symd_space_new(struct symd *symd, uint32_t machine, struct symd_space **ret,
		   struct symd_error *err)
{
	const struct arch *arch = arch_find_or_own(machine);
	if (!arch)
		return fail(err, ENOTSUP,
			    "cannot unwind ELF machine %u; only x86-64, AArch64, i386, ARM and "
			    "RISC-V 64",
			    machine);

	struct symd_space *space = calloc(1, sizeof(*space));
	if (!space)
		return fail_memory(err, "making an address space");
	space->symd = symd;
	space->arch = arch;
	*ret = space;
	return 0;
}

void symd_space_free(struct symd_space *space)
{
	if (!space)
		return;
	mapping_tree_clear(&space->code);
	mapping_tree_clear(&space->data);
	arena_clear(&space->view.arena);
	int_map_clear(&space->view.later_indexes);
	free(space->listed.items);
	free(space);
}

static size_t count_mappings(const struct symd_space *space)
{
	return space->code.count + space->data.count;
}

/* Not by realloc(), which would touch every page. */
static bool reserve_list(struct symd_space *space, size_t count)
{
	if (count <= space->listed.capacity)
		return true;
	size_t capacity = count + count / 4;
	struct symd_mapping *items = malloc(capacity * sizeof(*items));
	if (!items)
		return false;
	free(space->listed.items);
	space->listed = (mapping_array){.items = items, .capacity = capacity};
	return true;
}

int symd_space_copy(const struct symd_space *space, struct symd_space **ret, struct symd_error *err)
{
	OWNED(symd_space) copy = NULL;
	int r = symd_space_new(space->symd, space->arch->machine, &copy, err);
	if (r < 0)
		return r;
	if (!reserve_list(copy, count_mappings(space)))
		return fail_memory(err, "copying an address space");
	copy->code = mapping_tree_copy(&space->code);
	copy->data = mapping_tree_copy(&space->data);
	copy->jit = space->jit;
	copy->jit_calls = space->jit_calls;
	*ret = MOVE(copy);
	return 0;
}

uint32_t symd_space_machine(const struct symd_space *space)
{
	return space->arch->machine;
}

/* ---- Changing ---- */

static bool overlaps(const struct mapping_tree *tree, uint64_t start, uint64_t end)
{
	const struct shared_mapping *next = mapping_tree_from(tree, start);
	return next && next->api.start < end;
}

/* What replaces a range of a space. */
struct replacement {
	struct symd_range range;
	const struct symd_mapping *mapping; /* NULL for nothing */
	struct backing *backing;
};

static bool add_replacement(struct mapping_tree *code, struct mapping_tree *data,
			    const struct replacement *with)
{
	return !with->mapping ||
	       mapping_tree_add(with->mapping->flags & SYMD_NOT_EXECUTABLE ? data : code,
				with->mapping, with->backing);
}

/* It works on copies, so that a failure changes nothing, and what it is given outlasts the cut. */
static bool replace_overlapped(struct symd_space *space, const struct replacement *with)
{
	SCOPED(mapping_tree) code = mapping_tree_copy(&space->code);
	SCOPED(mapping_tree) data = mapping_tree_copy(&space->data);
	if (!mapping_tree_cut(&code, with->range.start, with->range.end) ||
	    !mapping_tree_cut(&data, with->range.start, with->range.end) ||
	    !add_replacement(&code, &data, with))
		return false;

	mapping_tree_clear(&space->code);
	mapping_tree_clear(&space->data);
	space->code = mapping_tree_copy(&code);
	space->data = mapping_tree_copy(&data);
	return true;
}

static int replace(struct symd_space *space, const struct replacement *with, struct symd_error *err)
{
	uint64_t start = with->range.start;
	uint64_t end = with->range.end;
	if (start >= end)
		return fail(err, EINVAL, "the range 0x%" PRIx64 "-0x%" PRIx64 " is empty", start,
			    end);

	space->view.is_current = false;
	bool is_taken = overlaps(&space->code, start, end) || overlaps(&space->data, start, end);
	/* A mapping in the midst of another adds two. */
	bool done = reserve_list(space, count_mappings(space) + 2) &&
		    (is_taken ? replace_overlapped(space, with)
			      : add_replacement(&space->code, &space->data, with));
	if (!done)
		return fail_memory(err, "changing an address space");
	while (space->listed.count && array_last(&space->listed)->end > start)
		space->listed.count--;
	return 0;
}

int space_map_backed(struct symd_space *space, const struct symd_mapping *mapping,
		     struct backing *backing, struct symd_error *err)
{
	/* It may lie in the list, which may move. */
	struct symd_mapping copy = *mapping;
	struct replacement with = {
		.range = {mapping->start, mapping->end}, .mapping = &copy, .backing = backing};
	return replace(space, &with, err);
}

int symd_space_map(struct symd_space *space, const struct symd_mapping *mapping,
		   struct symd_error *err)
{
	const struct client_module *module = client_module_of(mapping->module);
	if (mapping->flags & ~(uint32_t)SYMD_NOT_EXECUTABLE)
		return fail(err, EINVAL, "unknown mapping flags in %#x", mapping->flags);
	if (module && module->symd != space->symd)
		return fail(err, EINVAL, "the mapping's module is another client's");

	/* A module that came with a space must outlive the mappings that a caller makes of it too.
	 */
	struct backing *owner = module ? module->owner : NULL;
	if (!mapping->path && !mapping->problem)
		return space_map_backed(space, mapping, owner, err);

	OWNED(backing) backing = backing_new(mapping->path, mapping->problem);
	if (!backing)
		return fail_memory(err, "changing an address space");
	backing->module_owner = backing_ref(owner);
	return space_map_backed(space, mapping, backing, err);
}

int symd_space_unmap(struct symd_space *space, uint64_t start, uint64_t end, struct symd_error *err)
{
	return replace(space, &(struct replacement){.range = {start, end}}, err);
}

/* ---- Looking ---- */

/* The mapping that holds the address, or else the first above it; or NULL. */
static const struct symd_mapping *first_from(const struct symd_space *space, uint64_t runtime_addr)
{
	const struct shared_mapping *code = mapping_tree_from(&space->code, runtime_addr);
	const struct shared_mapping *data = mapping_tree_from(&space->data, runtime_addr);
	if (code && (!data || code->api.start < data->api.start))
		return &code->api;
	return data ? &data->api : NULL;
}

const struct symd_mapping *symd_space_mappings(const struct symd_space *space, size_t *ret_count)
{
	/* The list is only a cache, so completing it does not change the space. */
	mapping_array *listed = (mapping_array *)&space->listed;
	size_t count = count_mappings(space);
	while (listed->count < count) {
		uint64_t listed_end = listed->count ? array_last(listed)->end : 0;
		listed->items[listed->count++] = *first_from(space, listed_end);
	}
	*ret_count = count;
	return listed->items;
}

static struct symd_mapping *place_in_list(const struct symd_space *space, uint64_t runtime_addr)
{
	return space->listed.items + mapping_tree_rank(&space->code, runtime_addr) +
	       mapping_tree_rank(&space->data, runtime_addr);
}

const struct symd_mapping *space_hand_out(const struct symd_space *space,
					  const struct symd_mapping *mapping)
{
	return memcpy(place_in_list(space, mapping->start), mapping, sizeof(*mapping));
}

const struct symd_mapping *symd_space_find(const struct symd_space *space, uint64_t runtime_addr)
{
	if (!space->listed.items)
		return NULL;

	/* In a large space, the mapping and its place in the list both miss the cache. */
	const struct shared_mapping *next = mapping_tree_from(&space->code, runtime_addr);
	PREFETCH(next);
	struct symd_mapping *place = place_in_list(space, runtime_addr);
	PREFETCH(place);
	if (!next || next->api.start > runtime_addr)
		next = mapping_tree_from(&space->data, runtime_addr);
	if (!next || next->api.start > runtime_addr)
		return NULL;
	*place = next->api;
	return place;
}
