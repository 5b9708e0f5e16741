/* Every source first lists the ranges that it covers. Once their overlaps are resolved, each
 * visible range is asked for its rows, in address order; so a hidden FDE is never run. */
#include "convert/unwind/unwind.h"

#include <inttypes.h>

#include "base/spans.h"
#include "convert/elf/section.h"
#include "convert/unwind/builder.h"
#include "convert/unwind/cfi.h"
#include "convert/unwind/stubs.h"

/* Who wins an address. */
enum rank {
	RANK_LEAD_IN,
	RANK_STUB,
	RANK_DEBUG_FRAME,
	RANK_EH_FRAME,
	RANK_STUB_OVER_CFI,
};

/* A span's value is a section offset or a stub's index; or, with this, a previous rule's index. */
#define CARRIED_OVER ((uint64_t)1 << 63)

struct conversion {
	const struct image *binary;
	const struct image *layout; /* the binary, or failing that the debug file */
	const struct unwind_part *previous;
	const struct arch *arch;
	struct part_writer *writer;
	struct unwind_target target;
	struct cfi_section eh_frame;
	struct cfi_section debug_frame;
	struct section_contents debug_frame_contents;
	stub_array stubs;
	span_array code;
	span_array spans;
};

static void conversion_clear(struct conversion *conv)
{
	section_contents_clear(&conv->debug_frame_contents);
	free(conv->stubs.items);
	free(conv->code.items);
	free(conv->spans.items);
}

static struct unwind_target target_of(const struct image *image)
{
	return (struct unwind_target){image->header.e_machine, image->address_size,
				      image->big_endian};
}

static const struct image *holding_code(const struct image *binary, const struct image *debug)
{
	if (binary && binary->is_binary)
		return binary;
	return debug && debug->is_binary ? debug : NULL;
}

static const struct image *holding_debug_frame(const struct image *binary,
					       const struct image *debug)
{
	if (debug && image_find_section(debug, ".debug_frame"))
		return debug;
	return binary && image_find_section(binary, ".debug_frame") ? binary : NULL;
}

uint32_t unwind_inputs(const struct image *binary, const struct image *debug)
{
	uint32_t inputs = holding_debug_frame(binary, debug) ? INPUT_DEBUG_FRAME : 0;
	const struct image *code = holding_code(binary, debug);
	if (!code)
		return inputs;

	struct cfi_section eh_frame = {.target = target_of(code)};
	return inputs | INPUT_BINARY | (cfi_find_eh_frame(code, &eh_frame) ? INPUT_EH_FRAME : 0);
}

static void open_debug_frame(struct conversion *conv, const struct image *image)
{
	struct symd_error err;
	if (section_read(image, image_find_section(image, ".debug_frame"),
			 &conv->debug_frame_contents, &err) < 0) {
		if (err.code == ENOMEM)
			part_writer_fail(conv->writer, -ENOMEM);
		part_writer_note(conv->writer, "%s", err.message);
	}
	conv->debug_frame = (struct cfi_section){
		.bytes = conv->debug_frame_contents.bytes,
		.source = SYMD_FROM_DEBUG_FRAME,
		.target = conv->target,
	};
}

static bool add_span(span_array *spans, uint64_t start, uint64_t end, enum rank rank,
		     uint64_t value)
{
	return start >= end || array_push(spans, (struct span){start, end, rank, value});
}

static bool list_code(struct conversion *conv)
{
	AUTO_FREE span_array sections = {0};
	ARRAY_FOREACH(section, &conv->layout->sections) {
		const GElf_Shdr *header = &section->header;
		if ((header->sh_flags & SHF_EXECINSTR) &&
		    !add_span(&sections, header->sh_addr, header->sh_addr + header->sh_size, 0, 0))
			return false;
	}
	return spans_flatten(&sections, &conv->code);
}

/* A linker that drops a function leaves its FDE in .debug_frame, at address 0 or near it, from
 * where a long one reaches over live code. */
static bool was_dropped(const struct conversion *conv, const struct cfi_fde *fde)
{
	const span_array *code = &conv->code;
	if (code->count == 0)
		return fde->start == 0;
	size_t before =
		count_keys_up_to(code->items, code->count, sizeof(*code->items), fde->start);
	return before == 0 || fde->start >= code->items[before - 1].end;
}

static void note_record(struct conversion *conv, const struct cfi_section *section, uint64_t offset,
			const struct symd_error *err)
{
	part_writer_note(conv->writer, "the record at 0x%" PRIx64 " of %s: %s", offset,
			 section == &conv->eh_frame ? ".eh_frame" : ".debug_frame", err->message);
}

static bool list_fdes(struct conversion *conv, const struct cfi_section *section, enum rank rank)
{
	for (uint64_t offset = 0, next = 0; offset < section->bytes.size; offset = next) {
		struct cfi_fde fde;
		struct symd_error err;
		int r = cfi_read_record(section, &next, &fde, &err);
		if (r < 0)
			note_record(conv, section, offset, &err);
		if (r <= 0 || (rank == RANK_DEBUG_FRAME && was_dropped(conv, &fde)))
			continue;
		bool leads_in = fde.is_signal_frame && rank == RANK_EH_FRAME;
		if (!add_span(&conv->spans, fde.start, fde.end, rank, offset) ||
		    (leads_in &&
		     !add_span(&conv->spans, fde.start - 1, fde.start, RANK_LEAD_IN, offset)))
			return false;
	}
	return true;
}

static enum rank stub_rank(const struct arch *arch, enum stub_kind kind)
{
	if (kind == STUB_SIGRETURN)
		return arch && arch->sigreturn_cfi_is_deficient ? RANK_STUB_OVER_CFI : RANK_STUB;
	return kind == STUB_CALLED ? RANK_STUB : RANK_STUB_OVER_CFI;
}

static bool list_stubs(struct conversion *conv)
{
	if (!conv->binary || !conv->arch)
		return true;

	bool ok = stubs_find(conv->binary, conv->arch, &conv->stubs);
	for (size_t i = 0; ok && i < conv->stubs.count; i++) {
		const struct stub *stub = &conv->stubs.items[i];
		ok = add_span(&conv->spans, stub->start, stub->end,
			      stub_rank(conv->arch, stub->kind), i);
	}
	return ok;
}

static bool list_previous(struct conversion *conv, uint32_t lacking_inputs)
{
	static const struct {
		uint32_t input;
		enum rank rank;
	} sources[RULE_SOURCE_COUNT] = {
		[SYMD_FROM_EH_FRAME] = {INPUT_EH_FRAME, RANK_EH_FRAME},
		[SYMD_FROM_DEBUG_FRAME] = {INPUT_DEBUG_FRAME, RANK_DEBUG_FRAME},
		[SYMD_FROM_CODE] = {INPUT_BINARY, RANK_STUB},
	};
	for (uint64_t at = 0; lacking_inputs && at < UINT64_MAX;) {
		struct unwind_row row = unwind_part_row_at(conv->previous, at);
		const struct stored_rule *rule = &conv->previous->rules[row.rule];
		enum rank rank = sources[rule->source].rank;
		if (rank == RANK_STUB && rule->flags & SYMD_SIGNAL_FRAME)
			rank = stub_rank(conv->arch, STUB_SIGRETURN);
		if ((sources[rule->source].input & lacking_inputs) &&
		    !add_span(&conv->spans, at, row.end, rank, CARRIED_OVER | row.rule))
			return false;
		at = row.end > at ? row.end : UINT64_MAX;
	}
	return true;
}

static void add_fde_rows(struct conversion *conv, const struct cfi_section *section,
			 const struct span *span, struct unwind_builder *builder)
{
	struct cfi_fde fde;
	struct symd_error err;
	uint64_t offset = span->value;
	if (cfi_read_record(section, &offset, &fde, &err) > 0 &&
	    cfi_add_rows(section, &fde, span->start, span->end, builder, &err) < 0)
		note_record(conv, section, span->value, &err);
}

/* A handler returns to its trampoline's first byte, and a return address is looked up less one. Not
 * every trampoline's FDE starts a byte early for that, so its first row is lent to that byte. */
static void add_lead_in_row(const struct conversion *conv, const struct span *span,
			    struct unwind_builder *builder)
{
	struct cfi_fde fde;
	struct cfi_section section = conv->eh_frame;
	if (cfi_read_record(&section, &(uint64_t){span->value}, &fde, NULL) <= 0)
		return;
	fde.start = span->start;
	section.source = SYMD_FROM_CODE;
	cfi_add_rows(&section, &fde, span->start, span->end, builder, NULL);
}

static void add_rows(struct conversion *conv, const struct span *span,
		     struct unwind_builder *builder)
{
	if (span->value & CARRIED_OVER) {
		struct symd_rule rule = unwind_part_rule(conv->previous, (uint32_t)span->value);
		unwind_builder_add(builder, span->start, &rule);
	} else if (span->rank == RANK_LEAD_IN) {
		add_lead_in_row(conv, span, builder);
	} else if (span->rank == RANK_EH_FRAME) {
		add_fde_rows(conv, &conv->eh_frame, span, builder);
	} else if (span->rank == RANK_DEBUG_FRAME) {
		add_fde_rows(conv, &conv->debug_frame, span, builder);
	} else if (conv->stubs.items[span->value].kind != STUB_NO_RULE) {
		struct symd_register_rule storage[SYMD_MAX_REGISTERS];
		struct symd_rule rule =
			stub_rule(conv->arch, &conv->stubs.items[span->value], storage);
		unwind_builder_add(builder, span->start, &rule);
	}
	unwind_builder_add(builder, span->end, NULL);
}

static void add_entry_row(const struct conversion *conv, uint64_t gap_start, uint64_t gap_end,
			  struct unwind_builder *builder)
{
	if (!conv->binary || !conv->arch || !stubs_entry_fills(conv->binary, gap_start, gap_end))
		return;
	struct symd_register_rule storage;
	struct symd_rule rule = stubs_entry_rule(conv->arch, &storage);
	unwind_builder_add(builder, conv->binary->header.e_entry, &rule);
	unwind_builder_add(builder, gap_end, NULL);
}

static bool list_spans(struct conversion *conv, uint32_t lacking_inputs)
{
	if (conv->layout && conv->layout->header.e_type == ET_REL) {
		part_writer_note(conv->writer,
				 "a relocatable file has no addresses to unwind from");
		return true;
	}
	return (!conv->layout || list_code(conv)) && list_stubs(conv) &&
	       list_fdes(conv, &conv->eh_frame, RANK_EH_FRAME) &&
	       list_fdes(conv, &conv->debug_frame, RANK_DEBUG_FRAME) &&
	       list_previous(conv, lacking_inputs);
}

static void write_segments(const struct conversion *conv)
{
	const struct unwind_part *previous = conv->previous;
	part_writer_begin(conv->writer, CHUNK_UNWIND_SEGMENTS);
	if (!conv->binary && previous) {
		part_writer_append(conv->writer, previous->segments,
				   previous->segment_count * sizeof(*previous->segments));
		return;
	}
	ARRAY_FOREACH(header, &conv->layout->segments) {
		/* A debug-only file's offsets are its own, and not the binary's. */
		struct unwind_segment segment = {
			.elf_addr = header->p_vaddr,
			.memory_size = header->p_memsz,
			.file_offset = conv->binary ? header->p_offset : 0,
			.file_size = conv->binary ? header->p_filesz : 0,
			.flags = header->p_flags,
		};
		if (header->p_type == PT_LOAD)
			part_writer_append(conv->writer, &segment, sizeof(segment));
	}
}

static int write_part(struct conversion *conv, uint32_t lacking_inputs, struct symd_error *err)
{
	AUTO_FREE span_array visible = {0};
	if (!list_spans(conv, lacking_inputs) || !spans_flatten(&conv->spans, &visible))
		return fail_memory(err, "reading the unwind tables");

	SCOPED(unwind_builder) builder;
	unwind_builder_init(&builder, conv->arch);
	uint64_t covered_end = 0;
	ARRAY_FOREACH(span, &visible) {
		add_entry_row(conv, covered_end, span->start, &builder);
		add_rows(conv, span, &builder);
		covered_end = span->end;
	}

	part_writer_add(conv->writer, CHUNK_UNWIND_TARGET, &conv->target, sizeof(conv->target));
	write_segments(conv);
	unwind_builder_write(&builder, conv->writer);
	return 0;
}

int convert_unwind(const struct image *binary, const struct image *debug,
		   const struct unwind_part *previous, uint32_t previous_inputs,
		   struct part_writer *writer, struct symd_error *err)
{
	SCOPED(conversion) conv = {.previous = previous, .writer = writer};
	conv.binary = holding_code(binary, debug);
	conv.layout = conv.binary ? conv.binary : debug ? debug : binary;
	if (!conv.layout && !previous)
		return fail(err, EINVAL, "there is no file to read unwind rules from");

	conv.target = conv.layout ? target_of(conv.layout) : previous->target;
	conv.eh_frame.target = conv.target;
	conv.arch = arch_of_target(&conv.target);
	if (!conv.arch)
		part_writer_note(writer, "stacks of ELF machine %u (%u-bit) cannot be walked",
				 conv.target.machine, 8U * conv.target.address_size);
	if (conv.binary)
		cfi_find_eh_frame(conv.binary, &conv.eh_frame);
	if (holding_debug_frame(binary, debug))
		open_debug_frame(&conv, holding_debug_frame(binary, debug));

	uint32_t inputs = unwind_inputs(binary, debug);
	uint32_t lacking_inputs = previous ? previous_inputs & ~inputs : 0;
	writer->header.inputs = inputs | lacking_inputs;
	return write_part(&conv, lacking_inputs, err);
}
