#include "convert/unwind/jit_frames.h"

#include "convert/unwind/cfi.h"
#include "elf/jit_frames.h"

static struct cursor records_from(const struct rule_job *job, uint64_t offset)
{
	const struct image_section *section =
		job->binary ? image_find_section(job->binary, JIT_FRAMES_SECTION) : NULL;
	return cursor_from(section ? section->stored : (struct bytes){0}, offset,
			   job->target.big_endian);
}

/* Gives the range of the record's code, and its CFI. */
static struct span read_record(const struct rule_job *job, struct cursor *c,
			       struct cfi_section *ret)
{
	uint64_t start = cursor_u64(c);
	uint32_t code_size = cursor_u32(c);
	*ret = (struct cfi_section){
		.bytes = cursor_bytes(c, cursor_u32(c)),
		.elf_addr = start + align_up(code_size, JIT_FRAMES_ALIGNMENT),
		.source = SYMD_FROM_EH_FRAME,
		.target = job->target,
	};
	return (struct span){.start = start, .end = add_saturating(start, code_size)};
}

/* The value of each span is the offset of its record. They ascend, so each is read only once. */
static bool list_records(const struct rule_job *job, UNUSED void *state, span_array *spans)
{
	struct cursor c = records_from(job, 0);
	size_t size = cursor_left(&c);
	for (uint64_t end = 0; cursor_left(&c);) {
		uint64_t offset = size - cursor_left(&c);
		struct cfi_section section;
		struct span code = read_record(job, &c, &section);
		if (c.overrun || code.start < end)
			break;
		if (!claim_range(spans, code.start, code.end, RANK_EH_FRAME, offset))
			return false;
		end = code.end;
	}
	return true;
}

/* What is malformed gets no rule, and no FDE counts outside the code of its own record. */
static void add_record_rows(const struct rule_job *job, UNUSED void *state, const struct span *span,
			    struct unwind_builder *builder)
{
	struct cursor c = records_from(job, span->value);
	struct cfi_section section;
	read_record(job, &c, &section);

	uint64_t done = span->start;
	for (uint64_t offset = 0; offset < section.bytes.size;) {
		struct cfi_fde fde;
		if (cfi_read_record(&section, &offset, &fde, NULL) <= 0)
			continue;
		uint64_t start = MAX(fde.start, done);
		uint64_t end = MIN(fde.end, span->end);
		if (start >= end)
			continue;
		cfi_add_rows(&section, &fde, start, end, builder, NULL);
		unwind_builder_add(builder, end, NULL);
		done = end;
	}
}

const struct rule_source jit_frame_rules = {.list = list_records, .add_rows = add_record_rows};
