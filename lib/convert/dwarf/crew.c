#include "convert/dwarf/crew.h"

#include <dwarf.h>
#include <inttypes.h>

#include "base/io.h"
#include "convert/elf/substance.h"

#define KEPT_SIZE KIB

static void dwarf_worker_clear(struct dwarf_worker *worker)
{
	emitter_clear(&worker->emitter);
	declaration_reader_clear(&worker->declarations);
	entry_reader_clear(&worker->dwz_entries);
	entry_reader_clear(&worker->entries);
}

/* Tells of a problem in the part's notes, and in the unit's answers from here on. */
static void report(struct dwarf_worker *worker, const struct symd_error *err)
{
	struct unit_outcome *outcome = &worker->module->outcomes.items[worker->unit_index];
	const struct unit *unit = &worker->unit;
	const char *name = unit->files.own ? unit_text(unit, &unit->root, AT_NAME) : NULL;
	SCOPED(buffer) problem = {0};
	if (err->code != ENOENT)
		buffer_printf(&problem, "the DWARF unit at 0x%" PRIx64 "%s%s%s is damaged: ",
			      worker->module->units.items[worker->unit_index].offset,
			      name ? " (" : "", name ? name : "", name ? ")" : "");
	buffer_append_text(&problem, err->message);

	outcome->is_damaged |= err->code != ENOENT;
	free(outcome->problem);
	outcome->problem = strdup(buffer_text(&problem));
	worker->emitter.problem = line_builder_string(worker->builder, outcome->problem);
	worker->builder->failed |= err->code == ENOMEM || problem.failed || !outcome->problem;
}

static int read_line_table(struct dwarf_worker *worker, struct symd_error *err)
{
	struct line_table *lines = &worker->emitter.lines;
	lines->sequences.count = 0;
	int r = line_header_read(&worker->unit, err);
	return r < 0 ? r
		     : line_table_read(lines, &worker->unit.line_header,
				       &worker->module->code.sections, err);
}

/* Without its lines a unit still has its functions. */
static void read_lines(struct dwarf_worker *worker)
{
	struct symd_error err;
	if (read_line_table(worker, &err) < 0 &&
	    (!worker->module->data.problem.code || err.code == ENOMEM))
		report(worker, &err);
}

static int walk_split_half(struct dwarf_worker *worker, struct symd_error *err)
{
	struct dwarf_module *module = worker->module;
	struct unit_outcome *outcome = &module->outcomes.items[worker->unit_index];
	SCOPED(split_unit) split = {0};
	struct wanted wanted = split_unit_wanted(&worker->unit);
	int r = split_unit_open(&split, module->files, &module->package, &wanted, err);
	if (r < 0) {
		wanted_encode(&outcome->wanted, &wanted);
		worker->builder->failed |= outcome->wanted.failed;
		return r;
	}
	outcome->is_split = true;
	outcome->substance[SOURCE_OTHER] = bytes_substance(split.data.sections[DEBUG_INFO]);
	unit_join(&split.unit, &worker->unit);
	return walk_unit(&worker->emitter, &split.unit, worker->unit_index, split.end, err);
}

/* Without its split half a skeleton still has its lines, and from clang perhaps inlined calls. That
 * half may also be of no use: gcc's LTO leaves the references in it unresolved. */
static int walk_either_half(struct dwarf_worker *worker, const uint8_t *end, struct symd_error *err)
{
	size_t piece_count = worker->builder->pieces.count;
	if (unit_is_skeleton(&worker->unit)) {
		if (walk_split_half(worker, err) >= 0)
			return 0;
		line_builder_truncate(worker->builder, piece_count);
		report(worker, err);
		ARRAY_FOREACH(row, &worker->emitter.lines.rows)
			row->is_claimed = false;
	}
	return walk_unit(&worker->emitter, &worker->unit, worker->unit_index, end, err);
}

/* Returns 1, or 0 for a unit of a kind that has no code. */
static int open_unit(struct dwarf_worker *worker, struct symd_error *err)
{
	uint64_t root_offset = worker->module->units.items[worker->unit_index].root_offset;
	Dwarf_Die root;
	if (!root_offset)
		return fail(err, EBADMSG, "its header makes no sense");
	if (!dwarf_offdie(worker->entries.dwarf, root_offset, &root))
		return fail_libdw(err, "its header");

	int tag = dwarf_tag(&root);
	if (tag == DW_TAG_type_unit || tag == DW_TAG_partial_unit)
		return 0;
	if (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit)
		return fail(err, EBADMSG, "its first entry is not that of a unit");

	int r = unit_open(&worker->unit, worker->declarations.files, &root, err);
	if (r < 0)
		worker->unit = (struct unit){0};
	return r < 0 ? r : 1;
}

static int read_unit(struct dwarf_worker *worker, struct bytes entries, struct symd_error *err)
{
	int r = open_unit(worker, err);
	if (r <= 0)
		return r;
	read_lines(worker);
	return walk_either_half(worker, entries.data + entries.size, err);
}

/* Nothing that a damaged unit said is kept, but where it claims code the answers tell why. */
static void give_up_unit(struct dwarf_worker *worker, size_t piece_count,
			 const struct symd_error *err)
{
	AUTO_FREE span_array ranges = {0};
	line_builder_truncate(worker->builder, piece_count);
	report(worker, err);
	emitter_begin_unit(&worker->emitter, NULL, worker->unit_index);
	if (worker->unit.files.own &&
	    ranges_read(&worker->unit, &worker->unit.root, 0, &ranges, NULL) >= 0)
		emitter_add_problem(&worker->emitter, &ranges);
}

static void take_unit(struct dwarf_worker *worker, size_t unit_index)
{
	worker->unit_index = unit_index;
	worker->unit = (struct unit){0};
	worker->emitter.claims = claims_of_unit(&worker->module->claims, unit_index);
	worker->emitter.problem = worker->module_problem;
}

/* Mapped pages come back if another unit refers to them, but inflated ones are lost. Each thread's
 * libdw still reads the header and first entry of every unit that it passes. */
static void release_entries(const struct dwarf_module *module, struct bytes entries)
{
	if (module->has_independent_units && entries.size > KEPT_SIZE)
		drop_pages(bytes_of(entries.data + KEPT_SIZE, entries.size - KEPT_SIZE));
	else if (module->data.info_is_mapped)
		drop_pages(entries);
}

void worker_convert(struct dwarf_worker *worker, size_t unit_index)
{
	const struct dwarf_module *module = worker->module;
	if (module->outcomes.items[unit_index].is_done || line_builder_failed(worker->builder))
		return;

	const struct unit_extent *extent = &module->units.items[unit_index];
	struct bytes entries =
		bytes_of(module->data.sections[DEBUG_INFO].data + extent->offset, extent->size);
	size_t piece_count = worker->builder->pieces.count;
	struct symd_error err;
	take_unit(worker, unit_index);
	module->outcomes.items[unit_index].substance[SOURCE_MAIN] = bytes_substance(entries);
	if (read_unit(worker, entries, &err) < 0)
		give_up_unit(worker, piece_count, &err);
	release_entries(module, entries);
	unit_clear(&worker->unit);
	module->outcomes.items[unit_index].is_done = true;
}

/* The ranges of the first entry count, because the problem of a damaged unit goes there. */
static bool survey_unit(struct dwarf_worker *worker, span_array *out)
{
	struct span span = {.end = UINT64_MAX, .value = worker->unit_index};
	if (read_line_table(worker, NULL) < 0 || !emitter_is_bounded(&worker->emitter))
		return array_push(out, span);

	ARRAY_FOREACH(sequence, &worker->emitter.lines.sequences) {
		span.start = sequence->start;
		span.end = sequence->end;
		if (!array_push(out, span))
			return false;
	}
	return ranges_read(&worker->unit, &worker->unit.root, span.value, out, NULL) != -ENOMEM;
}

void worker_survey(struct dwarf_worker *worker, size_t unit_index, span_array *out)
{
	take_unit(worker, unit_index);
	if (open_unit(worker, NULL) > 0 && !survey_unit(worker, out))
		worker->builder->failed = true;
	unit_clear(&worker->unit);
}

static bool worker_init(struct dwarf_worker *worker, struct dwarf_module *module,
			struct line_builder *builder)
{
	const char *problem = module->problem.code ? module->problem.message : NULL;
	*worker = (struct dwarf_worker){
		.module = module,
		.builder = builder,
		.module_problem = line_builder_string(builder, problem),
		.declarations = {.files = {&module->data, &module->dwz_data}, .builder = builder},
		.emitter = {.code = &module->code,
			    .builder = builder,
			    .declarations = &worker->declarations},
	};
	if (entry_reader_open(&worker->entries, &module->data, NULL) < 0 ||
	    entry_reader_open(&worker->dwz_entries, &module->dwz_data, NULL) < 0)
		return false;
	worker->declarations.shared_entries = worker->dwz_entries.dwarf;
	return true;
}

bool crew_init(struct crew *crew, struct dwarf_module *module, struct line_builder *builders,
	       unsigned count)
{
	*crew = (struct crew){.module = module,
			      .builders = builders,
			      .workers = calloc(count, sizeof(*crew->workers))};
	if (!crew->workers)
		return false;
	crew->count = count;
	for (unsigned i = 0; i < count; i++)
		if (!worker_init(&crew->workers[i], module, &builders[i]))
			return false;
	return true;
}

void crew_read_claims(struct crew *crew, size_t unit_count)
{
	struct dwarf_worker *first = &crew->workers[0];
	first->builder->failed |=
		!claims_read(&crew->module->claims, first->declarations.files,
			     crew->module->units.items, unit_count, first->entries.dwarf);
}

void crew_add_problem(struct crew *crew)
{
	const struct dwarf_module *module = crew->module;
	struct emitter *emitter = &crew->workers[0].emitter;
	if (!module->problem.code)
		return;
	emitter->problem = line_builder_string(emitter->builder, module->problem.message);
	emitter_begin_unit(emitter, NULL, module->units.count);
	emitter_add_problem(emitter, &module->code.sections);
}

void crew_clear(struct crew *crew)
{
	for (unsigned i = 0; i < crew->count; i++)
		dwarf_worker_clear(&crew->workers[i]);
	free(crew->workers);
}

bool crew_failed(const struct crew *crew)
{
	for (unsigned i = 0; i < crew->count; i++)
		if (line_builder_failed(&crew->builders[i]))
			return true;
	return false;
}
