/* Lines from DWARF: shares a module's units out among the threads, and breaks off for questions. */
#include "base/io.h"
#include "convert/builders/parallel.h"
#include "convert/dwarf/early.h"

/* The share of a conversion's time that comes before the units, and that they take. */
#define PERCENT_BEFORE 25
#define PERCENT_DURING 60

#define QUESTION_INTERVAL_MS 3

struct dwarf_job {
	struct crew crew;
	struct task_queue units;
	atomic_uint percent_done;

	bool takes_questions;
	uint64_t next_question_ms;
	atomic_bool has_question; /* which stops the threads */
	struct question question;
	struct survey survey;
};

static void dwarf_job_clear(struct dwarf_job *job)
{
	free(job->survey.spans.items);
	crew_clear(&job->crew);
}

static void show_progress(struct dwarf_job *job, size_t unit_index)
{
	const struct dwarf_module *module = job->crew.module;
	unsigned percent = PERCENT_BEFORE +
			   (unsigned)(PERCENT_DURING * module->units.items[unit_index].offset /
				      module->data.sections[DEBUG_INFO].size);
	unsigned shown = atomic_load(&job->percent_done);
	if (percent > shown && atomic_compare_exchange_strong(&job->percent_done, &shown, percent))
		files_progress(module->files, percent);
}

static void look_for_question(struct dwarf_job *job)
{
	if (!job->takes_questions || monotonic_ms() < job->next_question_ms)
		return;

	struct module_files *files = job->crew.module->files;
	pthread_mutex_lock(&files->host_lock);
	job->has_question = files->host->take_question(files->host->context, &job->question);
	pthread_mutex_unlock(&files->host_lock);
	job->next_question_ms = monotonic_ms() + QUESTION_INTERVAL_MS;
}

static void work(void *context, unsigned thread)
{
	struct dwarf_job *job = context;
	for (size_t unit; !job->has_question && task_queue_take(&job->units, &unit);) {
		show_progress(job, unit);
		worker_convert(&job->crew.workers[thread], unit);
		if (thread == 0)
			look_for_question(job);
	}
}

static void convert_units(struct dwarf_job *job)
{
	const struct convert_host *host = job->crew.module->files->host;
	for (;;) {
		look_for_question(job);
		if (!job->has_question)
			run_in_parallel(job->crew.count, work, job);
		if (!job->has_question)
			return;

		host->end_question(host->context,
				   early_answer(&job->crew, &job->survey, &job->question));
		job->has_question = false;
		job->next_question_ms = 0;
	}
}

/* Inflating the entries keeps only one core busy, so this thread converts them as they come. No
 * question is taken: any later unit may claim its addresses, and the checksum is still to come. */
static int convert_while_inflating(struct dwarf_job *job, struct symd_error *err)
{
	struct crew *crew = &job->crew;
	struct dwarf_module *module = crew->module;
	while (!crew_failed(crew) && dwarf_module_await_unit(module)) {
		size_t sound_count = module->units.count - 1;
		crew_read_claims(crew, sound_count);
		if (sound_count && !crew_failed(crew))
			worker_convert(&crew->workers[0], sound_count - 1);
	}

	int r = dwarf_module_finish(module, err);
	if (!module->units.count)
		line_builder_truncate(&crew->builders[0], 0);
	return r;
}

/* A problem of the whole module may be mended by another file. And the new part is thrown away if
 * it lacks a side file that the old one had, which shows only at the end. */
static bool can_answer_early(const struct convert_job *job, const struct dwarf_module *module)
{
	uint32_t old_inputs = job->previous ? job->previous->header->inputs : 0;
	return job->files->host->take_question && job->writer->header.kind == PART_LINES &&
	       !job->has_rivals && !module->problem.code && !(old_inputs & INPUT_SPLIT_DWARF);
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

	SCOPED(dwarf_job) units = {0};
	size_t most_threads = module.data.stream ? builder_count : MAX(module.units.count, 1);
	if (!crew_init(&units.crew, &module, builders, (unsigned)MIN(builder_count, most_threads)))
		return fail_memory(err, "converting DWARF");
	if (module.data.stream && (r = convert_while_inflating(&units, err)) < 0)
		return r;

	crew_add_problem(&units.crew);
	crew_read_claims(&units.crew, module.units.count);
	units.units.count = module.units.count;
	units.takes_questions = can_answer_early(job, &module);
	if (module.units.count && !crew_failed(&units.crew))
		convert_units(&units);
	if (crew_failed(&units.crew))
		return fail_memory(err, "converting DWARF");
	dwarf_module_report(&module, job->writer);
	return 0;
}
