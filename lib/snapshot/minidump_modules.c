/* A minidump's modules. It holds no ELF header, and may lack the process's mappings, but it says
 * where each module starts and what its build id is. */
#include "base/sort.h"
#include "base/spans.h"
#include "base/text.h"
#include "snapshot/minidump.h"
#include "unwind/thread.h"

#define MAX_MODULES ((size_t)1 << 14)
#define MAX_MAPPINGS ((size_t)1 << 20)
/* Of a dump with more memory, every module is taken to be in use. */
#define MAX_SEARCHED_MEMORY (16 * MIB)
#define PIECE_SIZE (16 * KIB)
#define PAGE_BYTES 4096

#define MODULE_SIZE 108
#define VERSION_INFO_SIZE 52
#define CODEVIEW_ELF 0x4270454c /* "LEpB", and the build id */
#define CODEVIEW_PDB 0x53445352 /* "RSDS", and its first 16 bytes, from Breakpad until 2016 */
#define GUID_SIZE 16

/* ---- The list ---- */

static bool is_zero(struct bytes bytes)
{
	return !bytes.size ||
	       (!bytes.data[0] && !memcmp(bytes.data, bytes.data + 1, bytes.size - 1));
}

static struct bytes read_build_id(struct minidump *dump, struct minidump_location location)
{
	if (location.size > BUILD_ID_MAX_SIZE)
		return (struct bytes){0};
	struct cursor c = minidump_bytes(dump, location);
	uint32_t kind = cursor_u32(&c);
	struct bytes id = cursor_bytes(&c, kind == CODEVIEW_PDB ? GUID_SIZE : location.size - 4);
	bool is_known = kind == CODEVIEW_ELF || kind == CODEVIEW_PDB;
	return is_known && !is_zero(id) ? id : (struct bytes){0};
}

static const char *usual_path(const char *name)
{
	if (!name)
		return "[unnamed]";
	bool is_vdso = starts_with(name, VDSO_PATH) || starts_with(name, "linux-gate.so") ||
		       starts_with(name, "linux-vdso.so");
	return is_vdso ? VDSO_PATH : name;
}

static void read_module(struct minidump *dump, struct cursor c)
{
	struct snapshot *snapshot = dump->snapshot;
	struct snapshot_module module = {.start = cursor_u64(&c), .has_code = true};
	module.listed_size = cursor_u32(&c);
	module.end = add_saturating(module.start, module.listed_size);
	cursor_skip(&c, 8);
	module.path = usual_path(minidump_string(dump, cursor_u32(&c)));
	cursor_skip(&c, VERSION_INFO_SIZE);
	struct bytes build_id = read_build_id(dump, cursor_location(&c));
	if (module.start == module.end)
		return;

	/* Every writer lists the program first. */
	if (snapshot->modules.count == 0)
		snapshot->entry_addr = module.start;
	minidump_check_memory(dump, array_push(&snapshot->modules, module));
	if (dump->failure)
		return;
	struct snapshot_module *added = array_last(&snapshot->modules);
	added->has_identity = build_id.size;
	buffer_append(&added->identity.build_id, build_id.data, build_id.size);
	minidump_check_memory(dump, !added->identity.build_id.failed);
}

/* Sorts them, and ends each where the next starts. Of those that start together, one stays. */
static void separate_modules(struct minidump *dump)
{
	struct snapshot *snapshot = dump->snapshot;
	struct snapshot_module *modules = snapshot->modules.items;
	minidump_check_memory(dump,
			      sort_by_key(modules, snapshot->modules.count, sizeof(*modules)));

	size_t kept = 0;
	ARRAY_FOREACH(module, &snapshot->modules) {
		if (kept && modules[kept - 1].start == module->start) {
			elf_identity_clear(&module->identity);
			continue;
		}
		if (kept)
			modules[kept - 1].end = MIN(modules[kept - 1].end, module->start);
		modules[kept++] = *module;
	}
	snapshot->modules.count = kept;
}

/* The last module that starts at or before the address, or NULL. */
static struct snapshot_module *module_before(const struct snapshot *snapshot, uint64_t runtime_addr)
{
	size_t count = count_keys_up_to(snapshot->modules.items, snapshot->modules.count,
					sizeof(struct snapshot_module), runtime_addr);
	return count ? &snapshot->modules.items[count - 1] : NULL;
}

/* ---- Regions ---- */

/* A module's size may be only that of its first segment, so the mappings of its file prolong it. */
static void prolong_modules(struct snapshot *snapshot)
{
	const char *file = NULL;
	struct snapshot_module *previous = NULL;
	ARRAY_FOREACH(region, &snapshot->regions) {
		struct snapshot_module *module = module_before(snapshot, region->start);
		if (module != previous)
			file = module && region->start < module->end ? region->path : NULL;
		previous = module;
		if (file && region->path && strcmp(region->path, file) == 0 &&
		    module == module_before(snapshot, region->end - 1))
			module->end = MAX(module->end, region->end);
	}
}

static void read_mappings(struct minidump *dump)
{
	struct snapshot *snapshot = dump->snapshot;
	struct cursor c = minidump_stream(dump, STREAM_PROC_MAPS);
	char *text = arena_string(&dump->arena, c.at, cursor_left(&c));
	region_array *regions = &snapshot->regions;
	minidump_check_memory(
		dump, text && regions_parse(text, regions) &&
			      sort_by_key(regions->items, regions->count, sizeof(struct region)));
	if (minidump_check_count(dump, regions->count, MAX_MAPPINGS, "mappings"))
		prolong_modules(snapshot);
}

/* Gives each module one region, and keeps what the mappings say of the addresses in between. */
static bool make_regions(struct snapshot *snapshot)
{
	AUTO_FREE region_array mappings = snapshot->regions;
	AUTO_FREE span_array spans = {0};
	AUTO_FREE span_array pieces = {0};
	snapshot->regions = (region_array){0};
	bool ok = true;
	ARRAY_FOREACH(mapping, &mappings)
		ok = ok && array_push(&spans, (struct span){mapping->start, mapping->end,
							    .value = mapping->executable});
	ARRAY_FOREACH(module, &snapshot->modules)
		ok = ok &&
		     array_push(&spans, (struct span){module->start, module->end, .rank = 1,
						      .value = module - snapshot->modules.items});
	if (!ok || !spans_flatten(&spans, &pieces) ||
	    !array_reserve(&snapshot->regions, pieces.count))
		return false;

	ARRAY_FOREACH(piece, &pieces) {
		struct region *region = &snapshot->regions.items[snapshot->regions.count++];
		*region = (struct region){.start = piece->start,
					  .end = piece->end,
					  .executable = piece->rank || piece->value};
		if (!piece->rank)
			continue;
		struct snapshot_module *module = &snapshot->modules.items[piece->value];
		region->path = module->path;
		region->module_index = piece->value;
		region->file_offset = piece->start - module->start;
		module->first = module->first ? module->first : region;
	}
	return true;
}

/* ---- Which modules a stack may lead into ---- */

/* A module's first byte is no code, and every main thread's stack points to the vdso's. */
static void note_word(struct snapshot *snapshot, uint64_t word)
{
	/* A signature can take all but the lowest 39 bits. */
	static const unsigned widths[] = {48, 39};
	for (size_t i = 0; i < (snapshot->arch->signs_returns ? COUNT_OF(widths) : 1); i++) {
		uint64_t address = word & ~signature_mask_for(snapshot->arch, widths[i]);
		struct snapshot_module *module = module_before(snapshot, address);
		if (module && address > module->start && address <= module->end)
			module->is_unused = false;
	}
}

static void note_block(struct snapshot *snapshot, const struct memory_block *block)
{
	struct symd_memory memory = snapshot_memory(snapshot);
	size_t word_size = snapshot->arch->word_size;
	uint8_t piece[PIECE_SIZE];
	for (uint64_t at = -block->start % word_size; at < block->size; at += PIECE_SIZE) {
		size_t size = MIN(block->size - at, PIECE_SIZE);
		if (!memory_read(&memory, block->start + at, piece, size))
			return;
		for (struct cursor c = cursor_over(bytes_of(piece, size), false); cursor_left(&c);)
			note_word(snapshot, cursor_uint(&c, word_size));
	}
}

static void find_unused_modules(struct snapshot *snapshot)
{
	uint64_t size = 0;
	ARRAY_FOREACH(block, &snapshot->blocks)
		size = add_saturating(size, block->size);
	if (size > MAX_SEARCHED_MEMORY)
		return;

	ARRAY_FOREACH(module, &snapshot->modules)
		module->is_unused = module->start != snapshot->entry_addr;
	ARRAY_FOREACH(thread, &snapshot->threads) {
		note_word(snapshot, thread->registers.pc);
		note_word(snapshot, thread->registers.pc + 1);
		for (size_t i = 0; i < snapshot->arch->register_count; i++)
			note_word(snapshot, thread->registers.values[i]);
	}
	ARRAY_FOREACH(block, &snapshot->blocks)
		note_block(snapshot, block);
}

void minidump_read_modules(struct minidump *dump)
{
	struct snapshot *snapshot = dump->snapshot;
	struct cursor c = minidump_list(dump, STREAM_MODULES, MODULE_SIZE, MAX_MODULES, "modules");
	while (cursor_left(&c) && !dump->failure)
		read_module(dump, cursor_slice(&c, MODULE_SIZE));
	if (!snapshot->command && snapshot->modules.count)
		snapshot->command = snapshot->modules.items[0].path;

	separate_modules(dump);
	read_mappings(dump);
	if (!dump->failure)
		minidump_check_memory(dump, make_regions(snapshot));
	if (!dump->failure)
		find_unused_modules(snapshot);
}

/* ---- Placing a module ---- */

bool minidump_place_module(const struct snapshot_module *module, struct symd_segment *segments,
			   size_t count)
{
	if (count == 0)
		return false;
	uint64_t first_addr = segments[0].elf_addr;
	uint64_t base = first_addr - (first_addr - module->start) % PAGE_BYTES;
	uint64_t size = 0;
	for (size_t i = 0; i < count; i++) {
		segments[i].file_offset = segments[i].elf_addr - base;
		segments[i].file_size = segments[i].memory_size;
		size = MAX(size, segments[i].file_offset + segments[i].file_size);
	}
	return module->has_identity || module->listed_size == size ||
	       module->listed_size == segments[0].memory_size;
}

/* Prolongs what `piece` has covered to `end_offset`, with another mapping. */
static bool map_up_to(struct symd_mapping *piece, uint64_t end_offset, uint32_t flags,
		      mapping_array *mappings)
{
	uint64_t covered = piece->file_offset + (piece->end - piece->start);
	if (end_offset <= covered)
		return true;
	piece->file_offset = covered;
	piece->start = piece->end;
	piece->end += end_offset - covered;
	piece->flags = flags;
	return array_push(mappings, *piece);
}

bool minidump_map_module(const struct snapshot_module *module, struct symd_mapping model,
			 mapping_array *mappings)
{
	const struct symd_module *placed = model.module;
	uint64_t size = module->end - module->start;
	model.start = model.end = module->start;
	for (size_t i = 0; placed && i < placed->segment_count; i++) {
		const struct symd_segment *segment = &placed->segments[i];
		if (!(segment->flags & PF_X) || segment->file_offset >= size)
			continue;
		uint64_t end = MIN(add_saturating(segment->file_offset, segment->file_size), size);
		if (!map_up_to(&model, segment->file_offset, SYMD_NOT_EXECUTABLE, mappings) ||
		    !map_up_to(&model, end, 0, mappings))
			return false;
	}
	return map_up_to(&model, size, placed ? SYMD_NOT_EXECUTABLE : 0, mappings);
}

struct symd_mapping minidump_map_region(const struct region *region)
{
	return (struct symd_mapping){.start = region->start,
				     .end = region->end,
				     .flags = region->executable ? 0 : SYMD_NOT_EXECUTABLE};
}
