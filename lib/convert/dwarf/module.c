#include "convert/dwarf/module.h"

#include "convert/builders/parallel.h"
#include "convert/elf/elf_symbols.h"
#include "convert/elf/substance.h"

/* Stripping can leave some symbols and not others; then they leave much of the code bare. */
static bool symbols_cover_code(const struct code_map *code)
{
	uint64_t code_size = 0;
	uint64_t covered = 0;
	ARRAY_FOREACH(section, &code->sections)
		code_size += section->end - section->start;
	bool has_local = false;
	ARRAY_FOREACH(span, &code->symbols.spans) {
		uint32_t flags = code->symbols.symbols.items[span->value].flags;
		covered += flags & SYMBOL_IS_CODE ? span->end - span->start : 0;
		has_local |= (flags & (SYMBOL_IS_CODE | SYMBOL_IS_GLOBAL | SYMBOL_IS_WEAK)) ==
			     SYMBOL_IS_CODE;
	}
	return has_local && covered >= code_size / 2;
}

/* The two halves of opening a module, which need nothing of each other. */
struct module_opening {
	struct dwarf_module *module;
	const struct image *debug;
	const struct image *full;   /* with the longest .symtab, or NULL */
	const struct image *binary; /* if symbols cannot be read without it */
	struct task_queue halves;
	bool has_code_map;
	int data_result;
};

/* Most of a kernel's symbols are of data, and need not be sorted. They matter only if there is code
 * at address 0, where they help to tell dropped lines from live ones. */
static void drop_data_symbols(struct code_map *code)
{
	if (spans_find(&code->sections, 0))
		return;

	size_t kept = 0;
	ARRAY_FOREACH(symbol, &code->symbols.symbols)
		if ((symbol->flags & SYMBOL_IS_CODE) || spans_find(&code->sections, symbol->start))
			code->symbols.symbols.items[kept++] = *symbol;
	code->symbols.symbols.count = kept;
}

static bool read_code_map(const struct module_opening *opening)
{
	const struct image *full = opening->full, *debug = opening->debug;
	struct code_map *code = &opening->module->code;
	if (!image_list_code(debug, &code->sections) ||
	    !elf_symbols_add(full ? full : debug, full ? &full->symtab : &debug->dynsym,
			     opening->binary, &code->symbols))
		return false;
	drop_data_symbols(code);
	if (!symbol_list_finish(&code->symbols))
		return false;
	code->has_all_symbols = symbols_cover_code(code);
	return true;
}

static bool add_outcomes(struct dwarf_module *module)
{
	while (module->outcomes.count < module->units.count)
		if (!array_push(&module->outcomes, (struct unit_outcome){0}))
			return false;
	return true;
}

static void clear_outcomes(struct dwarf_module *module)
{
	ARRAY_FOREACH(outcome, &module->outcomes) {
		free(outcome->problem);
		buffer_clear(&outcome->wanted);
	}
	module->outcomes.count = 0;
}

static int list_units(struct dwarf_module *module)
{
	int r = section_stream_finish(MOVE(module->data.stream), &module->problem);
	if (r >= 0 && !(unit_list_read(&module->data, &module->units) && add_outcomes(module)))
		return fail_memory(&module->problem, "listing the units");
	return r;
}

/* A unit can be read before the rest have come if it needs none of them. With .debug_addr it may be
 * split, and a package is sought for all such units at once. */
static int read_data(struct dwarf_module *module, const struct image *debug)
{
	struct debug_data *data = &module->data;
	int r = debug_data_start(debug, module->files->host->thread_count, data, &module->problem);
	if (r < 0)
		return r;
	module->problem = data->problem;
	module->has_independent_units = !data->info_is_mapped && units_are_independent(data);
	if (data->stream && module->has_independent_units && !data->sections[DEBUG_ADDR].size &&
	    !find_dwz_link(debug, &(struct wanted){0}) && !module->problem.code)
		return 0;
	return list_units(module);
}

static void open_halves(void *context, UNUSED unsigned thread)
{
	struct module_opening *opening = context;
	for (size_t half; task_queue_take(&opening->halves, &half);) {
		if (half == 0)
			opening->data_result = read_data(opening->module, opening->debug);
		else
			opening->has_code_map = read_code_map(opening);
	}
}

static int open_dwz(struct dwarf_module *module, const struct image *debug, struct symd_error *err)
{
	if (!find_dwz_link(debug, &module->dwz_wanted))
		return 0;

	module->dwz_image = files_seek_dwz(module->files, &module->dwz_wanted);
	int r = module->dwz_image
			? debug_data_open(module->dwz_image, "", module->files->host->thread_count,
					  &module->dwz_data, err)
			: fail(err, ENOENT, "it is missing");
	if (r >= 0 || r == -ENOMEM)
		return r;

	module->lacks_dwz = true;
	debug_data_clear(&module->dwz_data);
	error_set(&module->problem, -r, "the dwz file %s: %s", module->dwz_wanted.name,
		  err->message);
	return 0;
}

static int open_package(struct dwarf_module *module, struct symd_error *err)
{
	if (module->data.sections[DEBUG_ADDR].size == 0)
		return 0;

	SCOPED(entry_reader) reader = {0};
	AUTO_FREE dwo_id_array ids = {0};
	int r = entry_reader_open(&reader, &module->data, err);
	for (size_t i = 0; r >= 0 && i < module->units.count; i++) {
		uint64_t offset = module->units.items[i].root_offset;
		struct unit unit;
		Dwarf_Die root;
		if (offset && dwarf_offdie(reader.dwarf, offset, &root) &&
		    unit_open(&unit, (struct unit_files){&module->data, &module->dwz_data}, &root,
			      NULL) >= 0 &&
		    unit_is_skeleton(&unit) && !array_push(&ids, unit.dwo_id))
			r = fail_memory(err, "listing split units");
	}
	if (r >= 0)
		package_seek(module->files, &ids, &module->package);
	return r;
}

int dwarf_module_open(struct dwarf_module *module, struct module_files *files,
		      struct symd_error *err)
{
	const struct image *debug = files_debug(files);
	module->files = files;
	struct module_opening opening = {.module = module, .debug = debug, .halves.count = 2};
	opening.full = files_symtab(files);
	opening.binary = debug->header.e_machine == EM_PPC64 ? files_binary(files) : NULL;
	run_in_parallel(MIN(files->host->thread_count, 2), open_halves, &opening);
	if (!opening.has_code_map)
		return fail_memory(err, "reading the symbols");

	int r = opening.data_result;
	if (r < 0) {
		debug_data_clear(&module->data);
		return r == -ENOMEM ? fail(err, ENOMEM, "%s", module->problem.message) : 0;
	}

	struct symd_error cause;
	r = open_dwz(module, debug, &cause);
	return r < 0 ? fail(err, -r, "%s", cause.message) : open_package(module, err);
}

bool dwarf_module_await_unit(struct dwarf_module *module)
{
	return unit_list_await(&module->data, &module->units) && add_outcomes(module);
}

int dwarf_module_finish(struct dwarf_module *module, struct symd_error *err)
{
	int r = list_units(module);
	if (r < 0) {
		clear_outcomes(module);
		module->units.count = 0;
	}
	return r == -ENOMEM ? fail(err, ENOMEM, "%s", module->problem.message) : 0;
}

void dwarf_module_clear(struct dwarf_module *module)
{
	clear_outcomes(module);
	free(module->outcomes.items);
	free(module->units.items);
	claims_clear(&module->claims);
	package_clear(&module->package);
	debug_data_clear(&module->dwz_data);
	image_close(module->dwz_image);
	debug_data_clear(&module->data);
	symbol_list_clear(&module->code.symbols);
	free(module->code.sections.items);
}

/* The symbols count too, since they decide which functions a linker has dropped. */
static void measure(const struct dwarf_module *module, struct source_grade *grades)
{
	if (!module->units.count)
		return;
	const struct image *debug = files_debug(module->files);
	grades[SOURCE_MAIN].substance = debug_data_substance(&module->data) +
					symbols_grade(debug, &debug->symtab).substance;
	grades[SOURCE_OTHER].substance = debug_data_substance(&module->dwz_data) +
					 bytes_substance(module->dwz_data.sections[DEBUG_INFO]);
	for (size_t i = 0; i < module->units.count; i++)
		for (enum part_source source = 0; source < SOURCE_COUNT; source++)
			grades[source].substance += module->outcomes.items[i].substance[source];
}

void dwarf_module_report(const struct dwarf_module *module, struct part_writer *writer)
{
	measure(module, writer->origin.grades);
	if (module->problem.code == ENOENT)
		part_writer_note(writer, "%s", module->problem.message);
	else if (module->problem.code)
		part_writer_damage(writer, module->lacks_dwz ? SOURCE_OTHER : SOURCE_MAIN, "%s",
				   module->problem.message);
	if (module->units.count)
		writer->header.inputs |= INPUT_DWARF;
	if (module->lacks_dwz)
		part_writer_want(writer, &module->dwz_wanted);
	else if (module->dwz_image)
		writer->header.inputs |= INPUT_DWZ;

	bool lacks_split_unit = false;
	for (size_t i = 0; i < module->units.count; i++) {
		const struct unit_outcome *outcome = &module->outcomes.items[i];
		struct cursor c = cursor_over(buffer_bytes(&outcome->wanted), false);
		struct wanted wanted;
		if (wanted_decode(&c, &wanted)) {
			struct wanted package = package_wanted(module->files);
			if (!lacks_split_unit)
				part_writer_want(writer, &package);
			part_writer_want(writer, &wanted);
			lacks_split_unit = true;
		}
		if (outcome->is_split)
			writer->header.inputs |= INPUT_SPLIT_DWARF;
		bool has_side_file = outcome->is_split || outcome->wanted.size || module->lacks_dwz;
		if (outcome->is_damaged)
			part_writer_damage(writer, has_side_file ? SOURCE_OTHER : SOURCE_MAIN, "%s",
					   outcome->problem);
		else if (outcome->problem)
			part_writer_note(writer, "%s", outcome->problem);
	}
}

bool dwarf_side_file_has_come(struct module_files *files, const struct part *part)
{
	AUTO_FREE dwo_id_array ids = {0};
	SCOPED(package) package = {0};
	struct cursor c = part_wanted(part);
	for (struct wanted wanted; wanted_decode(&c, &wanted);) {
		SCOPED(split_unit) split = {0};
		OWNED(image) dwz = wanted.role == ROLE_DWZ ? files_seek_dwz(files, &wanted) : NULL;
		if (dwz)
			return true;
		if (wanted.role == ROLE_DWO && wanted.id.size == sizeof(uint64_t) &&
		    (split_unit_open(&split, files, &package, &wanted, NULL) >= 0 ||
		     !array_push(&ids, load_u64(wanted.id.data))))
			return true;
	}
	package_seek(files, &ids, &package);
	return package.image != NULL;
}
