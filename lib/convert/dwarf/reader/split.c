#include "convert/dwarf/reader/split.h"

#include <dwarf.h>
#include <inttypes.h>

/* A package's .debug_cu_index (DWARF 5, 7.3.5.3), or its GNU forerunner, version 2. */
struct package_index {
	uint16_t version;
	uint32_t column_count;
	uint32_t slot_count;
	struct cursor ids;
	struct cursor rows;
	struct cursor columns;
	struct cursor offsets;
	struct cursor sizes;
};

static bool index_open(const struct debug_data *package, struct package_index *index)
{
	struct cursor c = cursor_over(package->sections[DEBUG_CU_INDEX], package->big_endian);
	index->version = cursor_u16(&c);
	index->version |= cursor_u16(&c);
	index->column_count = cursor_u32(&c);
	uint64_t cell_count = (uint64_t)cursor_u32(&c) * MIN(index->column_count, UINT16_MAX);
	index->slot_count = cursor_u32(&c);
	index->ids = cursor_slice(&c, (uint64_t)index->slot_count * 8);
	index->rows = cursor_slice(&c, (uint64_t)index->slot_count * 4);
	index->columns = cursor_slice(&c, (uint64_t)index->column_count * 4);
	index->offsets = cursor_slice(&c, cell_count * 4);
	index->sizes = cursor_slice(&c, cell_count * 4);
	return !c.overrun;
}

static uint64_t read_cell(struct cursor table, uint64_t index, size_t size)
{
	cursor_skip(&table, index * size);
	return cursor_uint(&table, size);
}

/* Rows count from 1; 0 is none. */
static uint64_t index_find(const struct package_index *index, uint64_t id)
{
	uint64_t mask = index->slot_count - 1;
	for (uint64_t i = 0, slot = id & mask; i < index->slot_count; i++) {
		uint64_t row = read_cell(index->rows, slot, 4);
		if (!row || read_cell(index->ids, slot, 8) == id)
			return row;
		slot = (slot + (id >> 32 | 1)) & mask;
	}
	return 0;
}

static enum debug_section section_of_column(const struct package_index *index, uint64_t column)
{
	switch (read_cell(index->columns, column, 4)) {
	case DW_SECT_INFO:
		return DEBUG_INFO;
	case DW_SECT_ABBREV:
		return DEBUG_ABBREV;
	case DW_SECT_STR_OFFSETS:
		return DEBUG_STR_OFFSETS;
	case DW_SECT_RNGLISTS:
		return index->version == 5 ? DEBUG_RNGLISTS : DEBUG_SECTION_COUNT;
	default:
		return DEBUG_SECTION_COUNT;
	}
}

static bool find_slices(const struct debug_data *package, uint64_t id,
			struct bytes slices[DEBUG_SECTION_COUNT])
{
	struct package_index index;
	uint64_t row = index_open(package, &index) ? index_find(&index, id) : 0;
	slices[DEBUG_STR] = package->sections[DEBUG_STR];
	for (uint64_t column = 0; row && column < index.column_count; column++) {
		enum debug_section section = section_of_column(&index, column);
		if (section == DEBUG_SECTION_COUNT)
			continue;
		uint64_t cell = (row - 1) * index.column_count + column;
		struct cursor c = cursor_from(package->sections[section],
					      read_cell(index.offsets, cell, 4), false);
		slices[section] = cursor_bytes(&c, read_cell(index.sizes, cell, 4));
	}
	return row != 0;
}

struct package_search {
	struct package *package;
	const dwo_id_array *ids;
	unsigned thread_count;
};

static int check_package(const struct image *candidate, UNUSED const struct wanted *wanted,
			 void *context, struct symd_error *err)
{
	struct package_search *search = context;
	struct debug_data *data = &search->package->data;
	struct package_index index;
	int r = debug_data_open(candidate, ".dwo", search->thread_count, data, err);
	if (r >= 0 && !index_open(data, &index))
		r = fail(err, EBADMSG, "its .debug_cu_index is damaged or missing");
	for (size_t i = 0; r >= 0 && i < search->ids->count; i++)
		if (index_find(&index, search->ids->items[i]))
			return 0;

	debug_data_clear(data);
	return r < 0 ? r : fail(err, ESTALE, "it has none of the module's dwo ids");
}

struct wanted package_wanted(const struct module_files *files)
{
	return (struct wanted){ROLE_DWP, files_build_id(files), "", ""};
}

void package_seek(struct module_files *files, const dwo_id_array *ids, struct package *package)
{
	struct package_search search = {
		.package = package, .ids = ids, .thread_count = files->host->thread_count};
	struct wanted wanted = package_wanted(files);
	if (ids->count)
		package->image = files_seek(files, &wanted, check_package, &search);
}

void package_clear(struct package *package)
{
	debug_data_clear(&package->data);
	image_close(MOVE(package->image));
}

struct wanted split_unit_wanted(const struct unit *skeleton)
{
	const char *name = unit_text(skeleton, &skeleton->root, AT_DWO_NAME);
	const char *directory = unit_text(skeleton, &skeleton->root, AT_DIRECTORY);
	return (struct wanted){ROLE_DWO, bytes_of(&skeleton->dwo_id, sizeof(skeleton->dwo_id)),
			       name ? name : "", directory ? directory : ""};
}

static int list_units(struct split_unit *split, unit_list *units, struct symd_error *err)
{
	if (!unit_list_read(&split->data, units))
		return fail_memory(err, "listing split units");
	return entry_reader_open(&split->reader, &split->data, err);
}

/* Returns 1, or 0 for a type unit or a damaged header. */
static int open_unit(struct split_unit *split, const struct unit_extent *extent,
		     struct symd_error *err)
{
	static const struct debug_data nothing;
	Dwarf_Die root;
	if (!extent->root_offset ||
	    !dwarf_offdie(split->reader.dwarf, extent->root_offset, &root) ||
	    dwarf_tag(&root) != DW_TAG_compile_unit)
		return 0;
	split->end = split->data.sections[DEBUG_INFO].data + extent->offset + extent->size;
	int r = unit_open(&split->unit, (struct unit_files){&split->data, &nothing}, &root, err);
	return r < 0 ? r : 1;
}

/* Opens the unit of that id among those of `split->data`. */
static int find_unit(struct split_unit *split, uint64_t id, struct symd_error *err)
{
	AUTO_FREE unit_list units = {0};
	int r = list_units(split, &units, err);
	if (r < 0)
		return r;

	r = fail(err, ENOEXEC, "it holds no split unit");
	ARRAY_FOREACH(extent, &units) {
		int opened = open_unit(split, extent, err);
		if (opened < 0 || (opened && split->unit.dwo_id == id))
			return MIN(opened, 0);
		if (opened)
			r = fail(err, ESTALE, "its dwo id is %016" PRIx64 " instead of %016" PRIx64,
				 split->unit.dwo_id, id);
	}
	return r;
}

static int list_package_ids(const struct debug_data *package, dwo_id_array *ids,
			    struct symd_error *err)
{
	struct package_index index;
	if (!index_open(package, &index))
		return fail(err, EBADMSG, "its .debug_cu_index is damaged");
	for (uint64_t slot = 0; slot < index.slot_count; slot++)
		if (read_cell(index.rows, slot, 4) &&
		    !array_push(ids, read_cell(index.ids, slot, 8)))
			return fail_memory(err, "listing split units");
	return 0;
}

int split_file_list_ids(const struct image *image, dwo_id_array *ids, struct symd_error *err)
{
	SCOPED(split_unit) split = {0};
	int r = debug_data_open(image, ".dwo", 1, &split.data, err);
	if (r < 0 || split.data.sections[DEBUG_CU_INDEX].size)
		return r < 0 ? r : list_package_ids(&split.data, ids, err);

	AUTO_FREE unit_list units = {0};
	r = list_units(&split, &units, err);
	for (size_t i = 0; r >= 0 && i < units.count; i++)
		if ((r = open_unit(&split, &units.items[i], err)) > 0 &&
		    !array_push(ids, split.unit.dwo_id))
			return fail_memory(err, "listing split units");
	return MIN(r, 0);
}

static int check_dwo(const struct image *candidate, const struct wanted *wanted, void *context,
		     struct symd_error *err)
{
	struct split_unit *split = context;
	int r = debug_data_open(candidate, ".dwo", 1, &split->data, err);
	if (r >= 0)
		r = find_unit(split, load_u64(wanted->id.data), err);
	if (r < 0)
		split_unit_clear(split);
	return r;
}

int split_unit_open(struct split_unit *split, struct module_files *files,
		    const struct package *package, const struct wanted *wanted,
		    struct symd_error *err)
{
	uint64_t id = load_u64(wanted->id.data);
	struct bytes slices[DEBUG_SECTION_COUNT] = {0};
	if (package->image && find_slices(&package->data, id, slices)) {
		int r = debug_data_from_slices(slices, package->data.big_endian, &split->data, err);
		return r < 0 ? r : find_unit(split, id, err);
	}

	split->image = files_seek(files, wanted, check_dwo, split);
	return split->image ? 0
			    : fail(err, ENOENT, "the split DWARF file %s is missing", wanted->name);
}

void split_unit_clear(struct split_unit *split)
{
	unit_clear(&split->unit);
	entry_reader_clear(&split->reader);
	debug_data_clear(&split->data);
	image_close(MOVE(split->image));
}
