/* Unwind rules from call frame information. A record that cannot be read costs only itself. */
#include <inttypes.h>

#include "convert/elf/section.h"
#include "convert/files/files.h"
#include "convert/unwind/cfi.h"
#include "convert/unwind/rule_source.h"

/* The value of each of its spans is the offset of an FDE. */
struct cfi_table {
	struct cfi_section section;
	struct section_contents contents; /* of .debug_frame */
	span_array code;                  /* for .debug_frame: the executable sections */
};

static void note_record(const struct rule_job *job, const struct cfi_section *section,
			uint64_t offset, const struct symd_error *err)
{
	bool is_eh_frame = section->source == SYMD_FROM_EH_FRAME;
	part_writer_damage(job->writer, is_eh_frame ? SOURCE_MAIN : SOURCE_OTHER,
			   "the record at 0x%" PRIx64 " of %s: %s", offset,
			   is_eh_frame ? ".eh_frame" : ".debug_frame", err->message);
}

static bool claim_fde(const struct cfi_table *table, const struct cfi_fde *fde, uint64_t offset,
		      span_array *spans)
{
	if (table->section.source == SYMD_FROM_EH_FRAME)
		return claim_range(spans, fde->start, fde->end, RANK_EH_FRAME, offset) &&
		       (!fde->is_signal_frame ||
			claim_range(spans, fde->start - 1, fde->start, RANK_LEAD_IN, offset));

	/* A linker that drops a function leaves its FDE in .debug_frame, at address 0 or near it,
	 * from where a long one reaches over live code. */
	bool was_dropped =
		table->code.count ? !spans_find(&table->code, fde->start) : fde->start == 0;
	return was_dropped || claim_range(spans, fde->start, fde->end, RANK_DEBUG_FRAME, offset);
}

static bool list_fdes(const struct rule_job *job, void *state, span_array *spans)
{
	const struct cfi_table *table = state;
	const struct cfi_section *section = &table->section;
	for (uint64_t offset = 0, next = 0; offset < section->bytes.size; offset = next) {
		struct cfi_fde fde;
		struct symd_error err;
		int r = cfi_read_record(section, &next, &fde, &err);
		if (r < 0)
			note_record(job, section, offset, &err);
		else if (r > 0 && !claim_fde(table, &fde, offset, spans))
			return false;
	}
	return true;
}

static void add_fde_rows(const struct rule_job *job, void *state, const struct span *span,
			 struct unwind_builder *builder)
{
	struct cfi_section section = ((const struct cfi_table *)state)->section;
	struct cfi_fde fde;
	struct symd_error err;
	uint64_t offset = span->value;
	if (cfi_read_record(&section, &offset, &fde, NULL) <= 0)
		return;

	/* A handler returns to its trampoline's first byte, and a return address is looked up less
	 * one. Not every trampoline's FDE starts a byte early for that, so that byte gets its first
	 * row. */
	if (span->rank == RANK_LEAD_IN) {
		fde.start = span->start;
		section.source = SYMD_FROM_CODE;
		cfi_add_rows(&section, &fde, span->start, span->end, builder, NULL);
	} else if (cfi_add_rows(&section, &fde, span->start, span->end, builder, &err) < 0) {
		note_record(job, &section, span->value, &err);
	}
}

static uint32_t eh_frame_inputs(const struct rule_job *job)
{
	struct cfi_section section = {.target = job->target};
	return job->binary && cfi_find_eh_frame(job->binary, &section) ? INPUT_EH_FRAME : 0;
}

static void open_eh_frame(const struct rule_job *job, void *state)
{
	struct cfi_table *table = state;
	table->section.target = job->target;
	if (job->binary)
		cfi_find_eh_frame(job->binary, &table->section);
}

const struct rule_source eh_frame_rules = {
	.inputs = eh_frame_inputs,
	.state_size = sizeof(struct cfi_table),
	.open = open_eh_frame,
	.list = list_fdes,
	.add_rows = add_fde_rows,
};

const struct image *file_with_debug_frame(const struct rule_job *job)
{
	if (job->debug && image_find_section(job->debug, ".debug_frame"))
		return job->debug;
	return job->layout && image_find_section(job->layout, ".debug_frame") ? job->layout : NULL;
}

static uint32_t debug_frame_inputs(const struct rule_job *job)
{
	return file_with_debug_frame(job) ? INPUT_DEBUG_FRAME : 0;
}

static void read_debug_frame(const struct rule_job *job, const struct image *image,
			     struct cfi_table *table)
{
	if (!image || !image_find_section(image, ".debug_frame"))
		return;

	struct symd_error err;
	int r = section_read(image, image_find_section(image, ".debug_frame"), &table->contents,
			     &err);
	if (r == -ENOMEM || !image_list_code(job->layout, &table->code))
		part_writer_fail(job->writer, -ENOMEM);
	if (r < 0)
		part_writer_damage(job->writer, SOURCE_OTHER, "%s", err.message);
	table->section = (struct cfi_section){
		.bytes = table->contents.bytes,
		.source = SYMD_FROM_DEBUG_FRAME,
		.target = job->target,
	};
}

static void open_debug_frame(const struct rule_job *job, void *state)
{
	read_debug_frame(job, file_with_debug_frame(job), state);
}

static void clear_debug_frame(void *state)
{
	struct cfi_table *table = state;
	free(table->contents.allocation);
	free(table->code.items);
}

const struct rule_source debug_frame_rules = {
	.inputs = debug_frame_inputs,
	.state_size = sizeof(struct cfi_table),
	.open = open_debug_frame,
	.list = list_fdes,
	.add_rows = add_fde_rows,
	.clear = clear_debug_frame,
};

/* ---- In MiniDebugInfo, where Android keeps the only CFI of many functions ---- */

static uint32_t embedded_inputs(const struct rule_job *job)
{
	return job->binary && image_find_section(job->binary, MINIDEBUGINFO) ? INPUT_MINIDEBUGINFO
									     : 0;
}

static void open_embedded_eh_frame(const struct rule_job *job, void *state)
{
	struct cfi_table *table = state;
	table->section.target = job->target;
	if (job->embedded && image_find_section(job->embedded, ".eh_frame"))
		cfi_find_eh_frame(job->embedded, &table->section);
}

const struct rule_source embedded_eh_frame_rules = {
	.state_size = sizeof(struct cfi_table),
	.open = open_embedded_eh_frame,
	.list = list_fdes,
	.add_rows = add_fde_rows,
};

static void open_embedded_debug_frame(const struct rule_job *job, void *state)
{
	read_debug_frame(job, job->embedded, state);
}

const struct rule_source embedded_debug_frame_rules = {
	.inputs = embedded_inputs,
	.state_size = sizeof(struct cfi_table),
	.open = open_embedded_debug_frame,
	.list = list_fdes,
	.add_rows = add_fde_rows,
	.clear = clear_debug_frame,
};
