#include "convert/dwarf/draft.h"

#include <dwarf.h>
#include <inttypes.h>

#include "convert/dwarf/ranges.h"
#include "convert/dwarf/walk.h"
#include "convert/parallel.h"

/* The share of a conversion's time that comes before the units, and that they take. */
#define PERCENT_BEFORE 25
#define PERCENT_DURING 60

struct job {
	struct dwarf_module *module;
	struct line_draft *drafts;
	struct task_queue units;
	atomic_uint percent_done;
};

struct worker {
	struct dwarf_module *module;
	struct line_draft *draft;
	struct entry_reader entries;
	struct entry_reader dwz_entries;
	struct origins origins;
	struct placer placer;

	size_t unit_index;
	struct unit unit;
};

static void worker_clear(struct worker *worker)
{
	placer_clear(&worker->placer);
	origins_clear(&worker->origins);
	entry_reader_clear(&worker->dwz_entries);
	entry_reader_clear(&worker->entries);
}

/* Tells of a problem in the part's notes, and in the unit's answers from here on. */
static void report(struct worker *worker, const struct symd_error *err)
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

	free(outcome->problem);
	outcome->problem = strdup(buffer_text(&problem));
	worker->placer.problem = draft_string(worker->draft, outcome->problem);
	worker->draft->failed |= err->code == ENOMEM || problem.failed || !outcome->problem;
}

/* Without its lines a unit still has its functions. */
static void read_lines(struct worker *worker)
{
	struct symd_error err;
	struct line_table *lines = &worker->placer.lines;
	lines->sequences.count = 0;
	if (line_header_read(&worker->unit, &err) >= 0 &&
	    line_table_read(lines, &worker->unit.line_header, &worker->module->code.sections,
			    &err) >= 0)
		return;
	if (!worker->module->data.problem.code || err.code == ENOMEM)
		report(worker, &err);
}

static int walk_split_half(struct worker *worker, struct symd_error *err)
{
	struct dwarf_module *module = worker->module;
	struct unit_outcome *outcome = &module->outcomes[worker->unit_index];
	SCOPED(split_unit) split = {0};
	struct wanted wanted = split_unit_wanted(&worker->unit);
	int r = split_unit_open(&split, module->sources, &module->package, &wanted, err);
	if (r < 0) {
		wanted_encode(&outcome->wanted, &wanted);
		worker->draft->failed |= outcome->wanted.failed;
		return r;
	}
	outcome->is_split = true;
	unit_join(&split.unit, &worker->unit);
	return walk_unit(&worker->placer, &split.unit, worker->unit_index, split.end, err);
}

/* Without its split half a skeleton still has its lines, and from clang perhaps inlined calls. That
 * half may also be of no use: gcc's LTO leaves the references in it unresolved. */
static int walk_either_half(struct worker *worker, const uint8_t *end, struct symd_error *err)
{
	size_t piece_count = worker->draft->pieces.count;
	if (unit_is_skeleton(&worker->unit)) {
		if (walk_split_half(worker, err) >= 0)
			return 0;
		draft_truncate(worker->draft, piece_count);
		report(worker, err);
		line_table_unclaim(&worker->placer.lines);
	}
	return walk_unit(&worker->placer, &worker->unit, worker->unit_index, end, err);
}

static int read_unit(struct worker *worker, struct bytes entries, struct symd_error *err)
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

	int r = unit_open(&worker->unit, worker->origins.files, &root, err);
	if (r < 0) {
		worker->unit = (struct unit){0};
		return r;
	}
	read_lines(worker);
	return walk_either_half(worker, entries.data + entries.size, err);
}

/* Nothing that a damaged unit said is kept, but where it claims code the answers tell why. */
static void give_up_unit(struct worker *worker, size_t piece_count, const struct symd_error *err)
{
	AUTO_FREE span_array ranges = {0};
	draft_truncate(worker->draft, piece_count);
	report(worker, err);
	placer_begin_unit(&worker->placer, NULL, worker->unit_index);
	if (worker->unit.files.own &&
	    ranges_read(&worker->unit, &worker->unit.root, 0, &ranges, NULL) >= 0)
		placer_add_problem(&worker->placer, &ranges);
}

static void draft_unit(struct worker *worker, uint32_t module_problem)
{
	const struct dwarf_module *module = worker->module;
	const struct unit_extent *extent = &module->units.items[worker->unit_index];
	struct bytes entries =
		bytes_of(module->data.sections[DEBUG_INFO].data + extent->offset, extent->size);
	size_t piece_count = worker->draft->pieces.count;
	struct symd_error err;

	worker->unit = (struct unit){0};
	worker->placer.problem = module_problem;
	if (read_unit(worker, entries, &err) < 0)
		give_up_unit(worker, piece_count, &err);
	else
		debug_data_release(&module->data, entries);
	unit_clear(&worker->unit);
}

static void show_progress(struct job *job, size_t unit_index)
{
	const struct dwarf_module *module = job->module;
	unsigned percent = PERCENT_BEFORE +
			   (unsigned)(PERCENT_DURING * module->units.items[unit_index].offset /
				      module->data.sections[DEBUG_INFO].size);
	unsigned shown = atomic_load(&job->percent_done);
	if (percent > shown && atomic_compare_exchange_strong(&job->percent_done, &shown, percent))
		sources_progress(module->sources, percent);
}

static void work(void *context, unsigned thread)
{
	struct job *job = context;
	struct dwarf_module *module = job->module;
	struct line_draft *draft = &job->drafts[thread];
	SCOPED(worker) worker = {
		.module = module,
		.draft = draft,
		.origins = {.files = {&module->data, &module->dwz_data}, .draft = draft},
		.placer = {.code = &module->code, .draft = draft, .origins = &worker.origins},
	};
	draft->failed |= entry_reader_open(&worker.entries, &module->data, NULL) < 0 ||
			 entry_reader_open(&worker.dwz_entries, &module->dwz_data, NULL) < 0;
	worker.origins.shared_entries = worker.dwz_entries.dwarf;

	uint32_t problem =
		draft_string(draft, module->problem.code ? module->problem.message : NULL);
	if (problem && thread == 0) {
		worker.placer.problem = problem;
		placer_begin_unit(&worker.placer, NULL, module->units.count);
		placer_add_problem(&worker.placer, &module->code.sections);
	}
	while (!line_draft_failed(draft) && task_queue_take(&job->units, &worker.unit_index)) {
		show_progress(job, worker.unit_index);
		draft_unit(&worker, problem);
	}
}

int dwarf_draft(struct dwarf_module *module, struct line_draft *drafts, unsigned draft_count,
		struct symd_error *err)
{
	struct job job = {.module = module, .drafts = drafts, .units.count = module->units.count};
	run_in_parallel((unsigned)MIN(draft_count, module->units.count), work, &job);
	for (unsigned i = 0; i < draft_count; i++)
		if (line_draft_failed(&drafts[i]))
			return fail_memory(err, "converting DWARF");
	return 0;
}
