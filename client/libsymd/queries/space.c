#include "libsymd/queries/space.h"

#include <elf.h>
#include <inttypes.h>

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#elif defined(__i386__)
#define OWN_MACHINE EM_386
#elif defined(__riscv)
#define OWN_MACHINE EM_RISCV
#else
#define OWN_MACHINE EM_NONE
#endif

struct backing *backing_new(const char *path, const char *problem)
{
	OWNED(backing) backing = calloc(1, sizeof(*backing));
	if (!backing)
		return NULL;
	backing->references = 1;
	if ((path && !(backing->path = strdup(path))) ||
	    (problem && !(backing->problem = strdup(problem))))
		return NULL;
	return MOVE(backing);
}

static struct backing *backing_ref(struct backing *backing)
{
	backing->references++;
	return backing;
}

void backing_unref(struct backing *backing)
{
	if (!backing || --backing->references)
		return;
	symd_module_close(backing->own_module);
	free(backing->path);
	free(backing->problem);
	free(backing);
}

void backing_adopt(struct backing *backing, struct symd_module *module)
{
	backing->own_module = module;
	if (module)
		client_module_of(module)->owner = backing;
}

int symd_space_new(struct symd *symd, uint32_t machine, struct symd_space **ret,
		   struct symd_error *err)
{
	if (!machine)
		machine = OWN_MACHINE;
	const struct arch *arch = arch_find(machine);
	if (!arch)
		return fail(
			err, ENOTSUP,
			"cannot unwind ELF machine %u; only x86-64, AArch64, i386 and RISC-V 64",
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
	ARRAY_FOREACH(backing, &space->backings)
		backing_unref(*backing);
	free(space->mappings.items);
	free(space->code.items);
	free(space->backings.items);
	free(space);
}

static int reserve(struct symd_space *space, size_t extra, struct symd_error *err)
{
	if (space->mappings.count + extra >= NO_MAPPING ||
	    !array_reserve(&space->mappings, extra) || !array_reserve(&space->code, extra) ||
	    !array_reserve(&space->backings, extra))
		return fail_memory(err, "adding a mapping");
	return 0;
}

/* Moves the entries from `from` on so that they start at `to`. There must be room. */
static void shift(struct symd_space *space, size_t from, size_t to)
{
	size_t count = space->mappings.count - from;
	memmove(&space->mappings.items[to], &space->mappings.items[from],
		count * sizeof(struct symd_mapping));
	memmove(&space->code.items[to], &space->code.items[from],
		count * sizeof(struct code_mapping));
	memmove(&space->backings.items[to], &space->backings.items[from],
		count * sizeof(struct backing *));
	space->mappings.count = space->code.count = space->backings.count = to + count;
}

static enum mapping_kind kind_of(const struct symd_mapping *mapping)
{
	if (mapping->flags & SYMD_NOT_EXECUTABLE)
		return MAPPING_DATA;
	if (mapping->module)
		return MAPPING_DEFERRED;
	return mapping->problem ? MAPPING_UNAVAILABLE : MAPPING_ANONYMOUS;
}

static void insert(struct symd_space *space, size_t at, struct symd_mapping mapping,
		   struct backing *backing)
{
	mapping.path = backing->path;
	mapping.problem = backing->problem;
	shift(space, at, at + 1);
	space->mappings.items[at] = mapping;
	space->code.items[at] = (struct code_mapping){
		.start = mapping.start, .end = mapping.end, .kind = kind_of(&mapping)};
	space->backings.items[at] = backing_ref(backing);
}

static size_t count_starting_up_to(const struct symd_space *space, uint64_t runtime_addr)
{
	return count_keys_up_to(space->code.items, space->code.count, sizeof(struct code_mapping),
				runtime_addr);
}

/* Cuts in two the mapping that straddles `runtime_addr`, if one does. Returns how many mappings
 * then lie below that address. */
static size_t split_at(struct symd_space *space, uint64_t runtime_addr)
{
	size_t below = runtime_addr ? count_starting_up_to(space, runtime_addr - 1) : 0;
	if (below == 0 || space->mappings.items[below - 1].end <= runtime_addr)
		return below;

	struct symd_mapping upper = space->mappings.items[below - 1];
	upper.file_offset += runtime_addr - upper.start;
	upper.start = runtime_addr;
	space->mappings.items[below - 1].end = space->code.items[below - 1].end = runtime_addr;
	insert(space, below, upper, space->backings.items[below - 1]);
	return below;
}

/* Empties the range, and leaves room for a mapping of it at the position that it gives. */
static int clear_range(struct symd_space *space, uint64_t start, uint64_t end, size_t *ret_position,
		       struct symd_error *err)
{
	if (start >= end)
		return fail(err, EINVAL, "the range 0x%" PRIx64 "-0x%" PRIx64 " is empty", start,
			    end);
	int r = reserve(space, 2, err);
	if (r < 0)
		return r;

	size_t first = split_at(space, start);
	size_t after = split_at(space, end);
	for (size_t i = first; i < after; i++)
		backing_unref(space->backings.items[i]);
	shift(space, after, first);
	*ret_position = first;
	return 0;
}

int space_map_backed(struct symd_space *space, const struct symd_mapping *mapping,
		     struct backing *backing, struct symd_error *err)
{
	/* It may be one of the space's own. */
	struct symd_mapping copy = *mapping;
	size_t position;
	int r = clear_range(space, copy.start, copy.end, &position, err);
	if (r == 0)
		insert(space, position, copy, backing);
	return r;
}

/* A module that came with the space must outlive the mappings that a caller makes of it too. */
static struct backing *find_owner(const struct symd_space *space, const struct symd_module *module)
{
	if (!module)
		return NULL;
	ARRAY_FOREACH(backing, &space->backings)
		if ((*backing)->own_module == module)
			return backing_ref(*backing);
	return NULL;
}

int symd_space_map(struct symd_space *space, const struct symd_mapping *mapping,
		   struct symd_error *err)
{
	if (mapping->flags & ~(uint32_t)SYMD_NOT_EXECUTABLE)
		return fail(err, EINVAL, "unknown mapping flags in %#x", mapping->flags);
	if (mapping->module && client_module_of(mapping->module)->symd != space->symd)
		return fail(err, EINVAL, "the mapping's module is another client's");

	OWNED(backing) backing = find_owner(space, mapping->module);
	if (!backing && !(backing = backing_new(mapping->path, mapping->problem)))
		return fail_memory(err, "adding a mapping");
	return space_map_backed(space, mapping, backing, err);
}

int symd_space_unmap(struct symd_space *space, uint64_t start, uint64_t end, struct symd_error *err)
{
	return clear_range(space, start, end, &(size_t){0}, err);
}

int symd_space_copy(const struct symd_space *space, struct symd_space **ret, struct symd_error *err)
{
	OWNED(symd_space) copy = NULL;
	int r = symd_space_new(space->symd, space->arch->machine, &copy, err);
	if (r < 0 || (r = reserve(copy, space->mappings.count, err)) < 0)
		return r;
	for (size_t i = 0; i < space->mappings.count; i++)
		insert(copy, i, space->mappings.items[i], space->backings.items[i]);
	copy->jit = space->jit;
	copy->jit_answer = space->jit_answer;
	*ret = MOVE(copy);
	return 0;
}

uint32_t symd_space_machine(const struct symd_space *space)
{
	return space->arch->machine;
}

const struct symd_mapping *symd_space_mappings(const struct symd_space *space, size_t *ret_count)
{
	*ret_count = space->mappings.count;
	return space->mappings.items;
}

const struct symd_mapping *symd_space_find(const struct symd_space *space, uint64_t runtime_addr)
{
	size_t count = count_starting_up_to(space, runtime_addr);
	const struct symd_mapping *mapping = count ? &space->mappings.items[count - 1] : NULL;
	return mapping && runtime_addr < mapping->end ? mapping : NULL;
}
