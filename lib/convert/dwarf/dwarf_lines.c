/* Lines from DWARF: shares a module's units out among the threads. */
#include <dwarf.h>
#include <inttypes.h>

#include "base/io.h"
#include "convert/dwarf/module.h"
#include "convert/dwarf/parallel.h"

/* The share of a conversion's time that comes before the units, and that they take. */
#define PERCENT_BEFORE 25
#define PERCENT_DURING 60

struct dwarf_job {
	struct dwarf_module *module;
	struct line_builder *builders;
	struct task_queue units;
	atomic_uint percent_done;
};

struct dwarf_worker {
	struct dwarf_module *module;
	struct line_builder *builder;
	struct entry_reader entries;
	struct entry_reader dwz_entries;
	struct declaration_reader declarations;
	struct emitter emitter;

	size_t unit_index;
	struct unit unit;
};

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
	struct unit_outcome *outcome = &worker->module->outcomes[worker->unit_index];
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

/* Without its lines a unit still has its functions. */
static void read_lines(struct dwarf_worker *worker)
{
	struct symd_error err;
	struct line_table *lines = &worker->emitter.lines;
	lines->sequences.count = 0;
	if (line_header_read(&worker->unit, &err) >= 0 &&
	    line_table_read(lines, &worker->unit.line_header, &worker->module->code.sections,
			    &err) >= 0)
		return;
	if (!worker->module->data.problem.code || err.code == ENOMEM)
		report(worker, &err);
}

static int walk_split_half(struct dwarf_worker *worker, struct symd_error *err)
{
	struct dwarf_module *module = worker->module;
	struct unit_outcome *outcome = &module->outcomes[worker->unit_index];
	SCOPED(split_unit) split = {0};
	struct wanted wanted = split_unit_wanted(&worker->unit);
	int r = split_unit_open(&split, module->files, &module->package, &wanted, err);
	if (r < 0) {
		wanted_encode(&outcome->wanted, &wanted);
		worker->builder->failed |= outcome->wanted.failed;
		return r;
	}
	outcome->is_split = true;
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

static int read_unit(struct dwarf_worker *worker, struct bytes entries, struct symd_error *err)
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
	if (r < 0) {
		worker->unit = (struct unit){0};
		return r;
	}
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

static void convert_unit(struct dwarf_worker *worker, uint32_t module_problem)
{
	const struct dwarf_module *module = worker->module;
	const struct unit_extent *extent = &module->units.items[worker->unit_index];
	struct bytes entries =
		bytes_of(module->data.sections[DEBUG_INFO].data + extent->offset, extent->size);
	size_t piece_count = worker->builder->pieces.count;
	struct symd_error err;

	worker->unit = (struct unit){0};
	worker->emitter.problem = module_problem;
	if (read_unit(worker, entries, &err) < 0)
		give_up_unit(worker, piece_count, &err);
	else if (module->data.info_is_mapped)
		drop_pages(entries); /* they are unlikely to be read again */
	unit_clear(&worker->unit);
}

static void show_progress(struct dwarf_job *job, size_t unit_index)
{
	const struct dwarf_module *module = job->module;
	unsigned percent = PERCENT_BEFORE +
			   (unsigned)(PERCENT_DURING * module->units.items[unit_index].offset /
				      module->data.sections[DEBUG_INFO].size);
	unsigned shown = atomic_load(&job->percent_done);
	if (percent > shown && atomic_compare_exchange_strong(&job->percent_done, &shown, percent))
		files_progress(module->files, percent);
}

static void work(void *context, unsigned thread)
{
	struct dwarf_job *job = context;
	struct dwarf_module *module = job->module;
	struct line_builder *builder = &job->builders[thread];
	SCOPED(dwarf_worker) worker = {
		.module = module,
		.builder = builder,
		.declarations = {.files = {&module->data, &module->dwz_data}, .builder = builder},
		.emitter = {.code = &module->code,
			    .builder = builder,
			    .declarations = &worker.declarations},
	};
	builder->failed |= entry_reader_open(&worker.entries, &module->data, NULL) < 0 ||
			   entry_reader_open(&worker.dwz_entries, &module->dwz_data, NULL) < 0;
	worker.declarations.shared_entries = worker.dwz_entries.dwarf;

	uint32_t problem =
		line_builder_string(builder, module->problem.code ? module->problem.message : NULL);
	if (problem && thread == 0) {
		worker.emitter.problem = problem;
		emitter_begin_unit(&worker.emitter, NULL, module->units.count);
		emitter_add_problem(&worker.emitter, &module->code.sections);
	}
	while (!line_builder_failed(builder) && task_queue_take(&job->units, &worker.unit_index)) {
		show_progress(job, worker.unit_index);
		convert_unit(&worker, problem);
	}
}

/* The DWARF is freed before the builders are merged, so the two never take memory together. */
int dwarf_lines_add(const struct convert_job *job, struct line_builder *builders,
		    unsigned builder_count, struct symd_error *err)
{
	if (!image_has_dwarf(files_debug(job->files)))
		return 0;

	SCOPED(dwarf_module) module = {0};
	int r = dwarf_module_open(&module, job->files, err);
	if (r < 0)
		return r;

	struct dwarf_job units = {
		.module = &module, .builders = builders, .units.count = module.units.count};
	run_in_parallel((unsigned)MIN(builder_count, module.units.count), work, &units);
	for (unsigned i = 0; i < builder_count; i++)
		if (line_builder_failed(&builders[i]))
			return fail_memory(err, "converting DWARF");
	dwarf_module_report(&module, job->writer);
	return 0;
}
