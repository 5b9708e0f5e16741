/* Unwind rules for 32-bit ARM code that has no CFI: from .ARM.exidx and the instructions. */
#include "convert/arm/arm_rules.h"

#include <inttypes.h>

#include "convert/arm/exidx.h"
#include "convert/arm/trace.h"
#include "convert/unwind/gaps.h"
#include "convert/unwind/stubs.h"

#define MAX_ENTRY_SIZE 128
#define PUSH_LR 0xe52de004
#define PLT_HEADER_END 16
/* Where mcontext_t lies in the frame of a signal, without and with siginfo_t. */
#define PLAIN_CONTEXT 20
#define INFO_CONTEXT 148

/* The value of a span. */
enum code_kind {
	ORDINARY,
	PLT_HEADER,
	OUTERMOST,
	SIGRETURN,
	RT_SIGRETURN
};

/* The C library's CFI for these, if there is any, is that of an ordinary function. */
static const struct idiom {
	enum code_kind kind;
	uint8_t size;
	char code[13];
} idioms[] = {
	/* mov r7, #NUMBER; svc 0 */
	{SIGRETURN, 8, "\x77\x70\xa0\xe3\0\0\0\xef"},
	{SIGRETURN, 6, "\x4f\xf0\x77\x07\0\xdf"},
	{SIGRETURN, 4, "\x77\x27\0\xdf"},
	{RT_SIGRETURN, 8, "\xad\x70\xa0\xe3\0\0\0\xef"},
	{RT_SIGRETURN, 6, "\x4f\xf0\xad\x07\0\xdf"},
	{RT_SIGRETURN, 4, "\xad\x27\0\xdf"},
	/* A new thread in glibc's clone(): blx ip; mov r7, #1; svc 0 */
	{OUTERMOST, 12, "\x3c\xff\x2f\xe1\x01\x70\xa0\xe3\0\0\0\xef"},
	{OUTERMOST, 8, "\xe0\x47\x4f\xf0\x01\x07\0\xdf"},
};

struct arm_module {
	struct exidx table;
	span_array code;
	struct arm_tracer tracer;
};

static void clear_module(void *state)
{
	struct arm_module *module = state;
	free(module->code.items);
	arm_tracer_clear(&module->tracer);
}

/* ---- The ranges ---- */

/* A trampoline's rule starts a byte early, since a return address is looked up less one. */
static bool claim_idiom(const struct idiom *idiom, uint64_t start, struct bytes code,
			span_array *spans)
{
	for (size_t at = 0; at < code.size; at++) {
		const uint8_t *found =
			memmem(code.data + at, code.size - at, idiom->code, idiom->size);
		if (!found)
			break;
		at = (size_t)(found - code.data);
		uint64_t from = start + at;
		if (from % 2 == 0 && !claim_range(spans, from - (idiom->kind != OUTERMOST),
						  from + idiom->size, RANK_OVER_CFI, idiom->kind))
			return false;
	}
	return true;
}

/* The entry routine, as far as its first call. */
static bool claim_entry(const struct rule_job *job, span_array *spans)
{
	const struct image *binary = job->binary;
	uint64_t start = image_code_addr(binary, stubs_entry_point(job));
	if (!start)
		return true;

	struct bytes code = code_between(binary, start, start + MAX_ENTRY_SIZE);
	for (size_t at = 0; at + 4 <= code.size;) {
		uint32_t word = load_u32(code.data + at);
		struct arm_instruction instruction =
			start == binary->header.e_entry ? arm_decode(word) : thumb_decode(word);
		at += instruction.size;
		if (instruction.operation == ARM_CALL)
			return claim_range(spans, start, start + at, RANK_STUB, OUTERMOST);
		bool saves_lr = instruction.list & ARM_BIT(ARM_LR);
		bool returns = instruction.operation == ARM_ADD && instruction.target == ARM_PC;
		if (instruction.operation > ARM_CALL || saves_lr || returns)
			break;
	}
	return true;
}

static bool claim_plt_header(const struct image *binary, span_array *spans)
{
	const struct image_section *plt = image_find_section(binary, ".plt");
	if (!plt || plt->stored.size < PLT_HEADER_END || load_u32(plt->stored.data) != PUSH_LR)
		return true;
	uint64_t start = plt->header.sh_addr;
	return claim_range(spans, start + 4, start + PLT_HEADER_END, RANK_STUB, PLT_HEADER);
}

static bool list_ranges(const struct rule_job *job, void *state, span_array *spans)
{
	struct arm_module *module = state;
	if (!job->binary || !job->arch || job->arch->machine != EM_ARM)
		return true;
	module->table = exidx_open(job->binary);
	if (module->table.is_damaged)
		part_writer_damage(job->writer, SOURCE_MAIN,
				   ".ARM.exidx is out of order or cut short after %zu entries",
				   module->table.count);
	if (!list_all_code(job->binary, &module->code))
		return false;

	ARRAY_FOREACH(span, &module->code) {
		struct bytes code = code_between(job->binary, span->start, span->end);
		if (!claim_range(spans, span->start, span->start + code.size, RANK_STUB, ORDINARY))
			return false;
		for (size_t i = 0; i < COUNT_OF(idioms); i++)
			if (!claim_idiom(&idioms[i], span->start, code, spans))
				return false;
	}
	return claim_entry(job, spans) && claim_plt_header(job->binary, spans);
}

/* ---- Their rows ---- */

/* Only a signal's context holds a pc beside the link register. */
static void add_frame_row(const struct arm_frame *frame, uint64_t start,
			  struct unwind_builder *builder)
{
	struct symd_register_rule saved[ARM_REGISTERS];
	bool has_pc = frame->saved & ARM_BIT(ARM_PC);
	struct symd_rule rule = {
		.cfa = {.column = (uint16_t)frame->base,
			.recovery = SYMD_OFFSET,
			.operand = frame->offset},
		.registers = saved,
		.return_column = has_pc ? ARM_PC : ARM_LR,
		.flags = has_pc && frame->saved & ARM_BIT(ARM_LR) ? SYMD_SIGNAL_FRAME : 0,
		.source = SYMD_FROM_CODE,
	};
	for (unsigned number = 0; number < ARM_REGISTERS; number++)
		if (frame->saved & ARM_BIT(number))
			saved[rule.register_count++] =
				(struct symd_register_rule){.column = (uint16_t)number,
							    .recovery = SYMD_AT_OFFSET,
							    .operand = frame->slots[number]};
	unwind_builder_add(builder, start, &rule);
}

static void add_traced_rows(const struct rule_job *job, struct arm_tracer *tracer,
			    struct arm_stretch stretch, struct unwind_builder *builder)
{
	if (!arm_trace(tracer, stretch)) {
		part_writer_fail(job->writer, -ENOMEM);
		return;
	}
	const struct arm_frame *last = NULL;
	for (size_t at = 0; at < stretch.code.size; at++) {
		const struct arm_frame *frame = arm_traced_frame(tracer, at);
		if (frame && frame != last)
			add_frame_row(frame, stretch.start + at, builder);
		else if (!frame && last)
			unwind_builder_add(builder, stretch.start + at, NULL);
		last = frame;
	}
}

/* For code that comes after `entry_count` entries of the table, and before the next. */
static void add_entry_rows(const struct rule_job *job, struct arm_module *module,
			   size_t entry_count, struct symd_range range,
			   struct unwind_builder *builder)
{
	struct arm_frame frame;
	struct symd_error err;
	int r = entry_count ? exidx_frame(&module->table, entry_count - 1, &frame, &err) : 0;
	if (r < 0)
		part_writer_damage(job->writer, SOURCE_MAIN,
				   "the entry of .ARM.exidx for 0x%" PRIx64 ": %s", range.start,
				   err.message);
	/* No instruction that the tracer knows makes such a frame. */
	if (r > 0 && frame.saved & (ARM_BIT(ARM_SP) | ARM_BIT(ARM_PC))) {
		add_frame_row(&frame, range.start, builder);
		return;
	}

	unwind_builder_add(builder, range.start, NULL);
	uint64_t start = MIN(align_up(range.start, 2), range.end);
	struct arm_stretch stretch = {
		.start = start,
		.code = code_between(job->binary, start, range.end),
		.at_calls = r > 0 ? &frame : NULL,
		.all_code = {module->code.items->start, array_last(&module->code)->end},
	};
	add_traced_rows(job, &module->tracer, stretch, builder);
}

static void add_ordinary_rows(const struct rule_job *job, struct arm_module *module,
			      const struct span *span, struct unwind_builder *builder)
{
	const struct exidx *table = &module->table;
	for (uint64_t start = span->start, end; start < span->end; start = end) {
		size_t count = exidx_count_up_to(table, start);
		end = count < table->count ? MIN(exidx_start(table, count), span->end) : span->end;
		add_entry_rows(job, module, count, (struct symd_range){start, end}, builder);
	}
}

static void add_rows(const struct rule_job *job, void *state, const struct span *span,
		     struct unwind_builder *builder)
{
	static const struct arm_frame in_plt_header = {
		.base = ARM_SP, .offset = 4, .saved = ARM_BIT(ARM_LR), .slots[ARM_LR] = -4};
	if (span->value == ORDINARY) {
		add_ordinary_rows(job, state, span, builder);
	} else if (span->value == PLT_HEADER) {
		add_frame_row(&in_plt_header, span->start, builder);
	} else if (span->value == OUTERMOST) {
		stubs_add_outermost_row(job->arch, span->start, builder);
	} else {
		struct symd_register_rule storage[SYMD_MAX_REGISTERS];
		struct symd_rule rule = arch_sigreturn_rule(job->arch, storage);
		rule.cfa.operand = span->value == SIGRETURN ? PLAIN_CONTEXT : INFO_CONTEXT;
		unwind_builder_add(builder, span->start, &rule);
	}
}

const struct rule_source arm_rules = {
	.state_size = sizeof(struct arm_module),
	.list = list_ranges,
	.add_rows = add_rows,
	.clear = clear_module,
};
