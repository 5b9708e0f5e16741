#include "convert/unwind.h"

#include "convert/arm/arm_rules.h"
#include "convert/breakpad/breakpad.h"
#include "convert/code/code_rules.h"
#include "convert/converter.h"
#include "convert/elf/section.h"
#include "convert/elf/substance.h"
#include "convert/go/go.h"
#include "convert/unwind/cfi.h"
#include "convert/unwind/contexts.h"
#include "convert/unwind/jit_frames.h"

static bool list_previous(const struct rule_job *job, UNUSED void *state, span_array *spans)
{
	static const struct {
		uint32_t input;
		enum rule_rank rank;
	} by_source[RULE_SOURCE_COUNT] = {
		[SYMD_FROM_EH_FRAME] = {INPUT_EH_FRAME, RANK_EH_FRAME},
		[SYMD_FROM_DEBUG_FRAME] = {INPUT_DEBUG_FRAME | INPUT_MINIDEBUGINFO,
					   RANK_DEBUG_FRAME},
		[SYMD_FROM_CODE] = {INPUT_BINARY, RANK_STUB},
		[SYMD_FROM_BREAKPAD] = {INPUT_BREAKPAD_CFI, RANK_BREAKPAD},
	};
	for (uint64_t at = 0; job->kept_inputs && at < UINT64_MAX;) {
		struct unwind_row row = unwind_part_row_at(job->previous, at);
		const struct stored_rule *rule = &job->previous->rules[row.rule];
		enum rule_rank rank = by_source[rule->source].rank;
		if (rank == RANK_STUB && rule->flags & SYMD_SIGNAL_FRAME)
			rank = stubs_sigreturn_rank(job->arch);
		if (rule->flags & (SYMD_INJECTED_CALL | SYMD_STACK_SWITCH))
			rank = RANK_OVER_CFI;
		if ((by_source[rule->source].input & job->kept_inputs) &&
		    !claim_range(spans, at, row.end, rank, row.rule))
			return false;
		at = row.end > at ? row.end : UINT64_MAX;
	}
	return true;
}

static void add_previous_row(const struct rule_job *job, UNUSED void *state,
			     const struct span *span, struct unwind_builder *builder)
{
	struct symd_rule rule = unwind_part_rule(job->previous, (uint32_t)span->value);
	unwind_builder_add(builder, span->start, &rule);
}

/* Keeps the rows that came from files that are gone, or were better. */
static const struct rule_source previous_rules = {.list = list_previous,
						  .add_rows = add_previous_row};

/* Of two ranges with the same rank and start, that of the later source wins. */
static const struct rule_source *const rule_sources[] = {
	&arm_rules,      &breakpad_rules,          &stub_rules,
	&go_rules,       &embedded_eh_frame_rules, &embedded_debug_frame_rules,
	&eh_frame_rules, &debug_frame_rules,       &jit_frame_rules,
	&context_rules,  &previous_rules,          &code_rules,
};

struct rule_states {
	void *of[COUNT_OF(rule_sources)];
};

static void rule_states_clear(struct rule_states *states)
{
	for (size_t i = 0; i < COUNT_OF(rule_sources) && states->of[i]; i++) {
		if (rule_sources[i]->clear)
			rule_sources[i]->clear(states->of[i]);
		free(states->of[i]);
	}
}

static bool open_sources(const struct rule_job *job, struct rule_states *states)
{
	for (size_t i = 0; i < COUNT_OF(rule_sources); i++) {
		states->of[i] = calloc(1, MAX(rule_sources[i]->state_size, 1));
		if (!states->of[i])
			return false;
		if (rule_sources[i]->open)
			rule_sources[i]->open(job, states->of[i]);
	}
	return true;
}

/* The number of each span's source goes above the source's own value. */
static bool list_visible(const struct rule_job *job, struct rule_states *states,
			 span_array *visible)
{
	if (job->layout && job->layout->header.e_type == ET_REL) {
		part_writer_note(job->writer, "a relocatable file has no addresses to unwind from");
		return true;
	}

	AUTO_FREE span_array spans = {0};
	for (uint64_t source = 0; source < COUNT_OF(rule_sources); source++) {
		size_t first = spans.count;
		if (rule_sources[source]->inputs &&
		    (rule_sources[source]->inputs(job) & job->kept_inputs))
			continue;
		if (!rule_sources[source]->list(job, states->of[source], &spans))
			return false;
		for (size_t i = first; i < spans.count; i++)
			spans.items[i].value |= source << RULE_VALUE_BITS;
	}
	return spans_flatten(&spans, visible);
}

static bool has_all_symbols(const struct image *image)
{
	return image && image->symtab.count && !image->symtab.lacks_locals;
}

/* Only stripped code needs them. Rows that are kept from an earlier part no longer show them. */
static void write_function_starts(const struct rule_job *job, const span_array *visible)
{
	if (job->kept_inputs || has_all_symbols(job->binary) || has_all_symbols(job->debug))
		return;
	AUTO_FREE uint64_t *starts = calloc(visible->count + 1, sizeof(*starts));
	if (!starts) {
		part_writer_fail(job->writer, -ENOMEM);
		return;
	}
	size_t count = 1; /* a map starts at 0 */
	ARRAY_FOREACH(span, visible)
		if (span->start && (span->rank == RANK_EH_FRAME || span->rank == RANK_DEBUG_FRAME))
			starts[count++] = span->start;
	if (count > 1)
		address_map_write(job->writer, CHUNK_UNWIND_FUNCTIONS, starts, count, NULL);
}

static int write_part(const struct rule_job *job, struct symd_error *err)
{
	SCOPED(rule_states) states = {0};
	AUTO_FREE span_array visible = {0};
	if (!open_sources(job, &states) || !list_visible(job, &states, &visible))
		return fail_memory(err, "reading the unwind tables");

	SCOPED(unwind_builder) builder;
	unwind_builder_init(&builder, job->arch);
	uint64_t covered_end = 0;
	ARRAY_FOREACH(span, &visible) {
		uint64_t source = span->value >> RULE_VALUE_BITS;
		span->value -= source << RULE_VALUE_BITS;
		stubs_fill_entry_gap(job, covered_end, span->start, &builder);
		rule_sources[source]->add_rows(job, states.of[source], span, &builder);
		unwind_builder_add(&builder, span->end, NULL);
		covered_end = span->end;
	}
	for (size_t i = 0; i < COUNT_OF(rule_sources); i++)
		if (rule_sources[i]->finish)
			rule_sources[i]->finish(job, states.of[i]);

	part_writer_add(job->writer, CHUNK_UNWIND_TARGET, &job->target, sizeof(job->target));
	if (job->previous && !job->binary && (job->kept_inputs & ~(uint32_t)INPUT_BREAKPAD_CFI))
		part_writer_add(job->writer, CHUNK_SEGMENTS, job->previous->segments,
				job->previous->segment_count * sizeof(*job->previous->segments));
	else
		converter_write_segments(job->layout, job->writer);
	unwind_builder_write(&builder, job->writer);
	write_function_starts(job, &visible);
	return 0;
}

static struct rule_job job_of(const struct image *binary, const struct image *debug)
{
	struct rule_job job = {.debug = debug, .layout = binary ? binary : debug};
	if (job.layout) {
		job.binary = job.layout->is_binary ? job.layout : NULL;
		job.target =
			(struct unwind_target){job.layout->header.e_machine,
					       job.layout->address_size, job.layout->big_endian};
	}
	return job;
}

static uint32_t job_inputs(const struct rule_job *job)
{
	uint32_t inputs = 0;
	for (size_t i = 0; i < COUNT_OF(rule_sources); i++)
		if (rule_sources[i]->inputs)
			inputs |= rule_sources[i]->inputs(job);
	return inputs;
}

uint32_t unwind_inputs(const struct image *binary, const struct image *debug)
{
	struct rule_job job = job_of(binary, debug);
	return job_inputs(&job);
}

static int run_job(struct rule_job job, const struct unwind_part *previous, uint32_t kept_inputs,
		   struct part_writer *writer, struct symd_error *err)
{
	if (!job.layout && !previous)
		return fail(err, EINVAL, "there is no file to read unwind rules from");
	if (!job.layout)
		job.target = previous->target;
	job.arch = arch_of_target(&job.target);
	if (!job.arch)
		part_writer_note(writer, "stacks of ELF machine %u (%u-bit) cannot be walked",
				 job.target.machine, 8U * job.target.address_size);

	job.previous = previous;
	job.kept_inputs = kept_inputs;
	job.writer = writer;
	writer->header.inputs = job_inputs(&job) | job.kept_inputs;
	return write_part(&job, err);
}

int convert_unwind(const struct image *binary, const struct image *debug,
		   const struct image *embedded, const struct unwind_part *previous,
		   uint32_t kept_inputs, struct part_writer *writer, struct symd_error *err)
{
	struct rule_job job = job_of(binary, debug);
	job.embedded = embedded;
	return run_job(job, previous, kept_inputs, writer, err);
}

static struct rule_job job_of_files(struct module_files *files)
{
	struct rule_job job = job_of(files_binary(files), files_debug(files));
	job.breakpad = files_breakpad(files);
	return job;
}

static uint32_t module_inputs(struct module_files *files)
{
	struct rule_job job = job_of_files(files);
	return job_inputs(&job);
}

/* Without section headers, only a terminator says where the records end. */
static uint64_t eh_frame_substance(const struct rule_job *job)
{
	struct cfi_section section = {.target = job->target};
	if (!job->binary || !cfi_find_eh_frame(job->binary, &section))
		return 0;
	uint64_t substance = 0;
	struct cursor c = cursor_over(section.bytes, job->target.big_endian);
	for (uint32_t size; (size = cursor_u32(&c));)
		substance += bytes_substance(cursor_bytes(&c, size));
	return substance;
}

static void grade_unwind(struct module_files *files, struct part_writer *writer)
{
	struct rule_job job = job_of_files(files);
	writer->origin.grades[SOURCE_MAIN].substance =
		breakpad_rules.inputs(&job) ? job.breakpad->file.size : eh_frame_substance(&job);

	const struct image *image = file_with_debug_frame(&job);
	AUTO_FREE struct section_contents contents = {0};
	if (image && section_read(image, image_find_section(image, ".debug_frame"), &contents,
				  NULL) == -ENOMEM)
		part_writer_fail(writer, -ENOMEM);
	writer->origin.grades[SOURCE_OTHER].substance = bytes_substance(contents.bytes);
}

static int write_unwind(const struct convert_job *job, struct symd_error *err)
{
	const struct part *previous = job->previous;
	struct rule_job rules = job_of_files(job->files);
	rules.embedded = files_embedded(job->files, job->writer);
	int r = run_job(rules, previous ? &previous->unwind : NULL, job->kept_inputs, job->writer,
			err);
	return r < 0 ? r : 1;
}

const struct part_converter unwind_converter = {
	.inputs = module_inputs,
	.source_inputs = {INPUT_EH_FRAME | INPUT_BREAKPAD_CFI, INPUT_DEBUG_FRAME},
	.grade = grade_unwind,
	.write = write_unwind,
	.sections =
		(const char *const[]){"eh_frame", "debug_frame", "gnu_debugdata", "breakpad", NULL},
};
