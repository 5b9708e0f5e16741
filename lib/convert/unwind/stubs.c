/* Rules for code that often has no CFI, but that its instructions give away: PLT stubs, for which
 * only some linkers write CFI, i386's pc thunks, the trampoline to which a signal handler returns,
 * and a program's entry routine. */
#include "convert/unwind/stubs.h"

#define PLT_ALIGNMENT 16
#define PC_THUNK 0xc324048bU
#define PC_THUNK_REGISTER 0x3800U
#define MAX_ENTRY_SIZE 128

/* A span's value is this, or else how many words the stub has pushed since it was called. */
#define SIGRETURN UINT8_MAX

/* The PLT entries that move the stack pointer, as lazy binding does. */
static const struct plt_form {
	uint16_t machine;
	uint8_t code_offset;
	char code[7]; /* found at that offset, it identifies the entry */
	uint8_t size;
	/* From each offset on, so many words have been pushed. */
	struct plt_depth {
		uint8_t offset;
		uint8_t words;
	} depths[3];
} plt_forms[] = {
	/* push GOT+8; jmp *GOT+16 */
	{EM_X86_64, 0, "\xff\x35", 16, {{0, 1}, {6, 2}}},
	/* endbr64; push N; jmp */
	{EM_X86_64, 0, "\xf3\x0f\x1e\xfa\x68", 16, {{0, 0}, {9, 1}}},
	/* mold: endbr64; push %r11; push GOT+8; jmp *GOT+16 */
	{EM_X86_64, 0, "\xf3\x0f\x1e\xfa\x41\x53", 32, {{0, 0}, {6, 1}, {12, 2}}},
	/* endbr64; jmp *SLOT */
	{EM_X86_64, 0, "\xf3\x0f\x1e\xfa", 16, {{0, 0}}},
	/* jmp *SLOT; push N; jmp */
	{EM_X86_64, 6, "\x68", 16, {{0, 0}, {11, 1}}},
	{EM_386, 0, "\xff\x35", 16, {{0, 1}, {6, 2}}},
	{EM_386, 0, "\xff\xb3", 16, {{0, 1}, {6, 2}}},
	{EM_386, 0, "\xf3\x0f\x1e\xfb\x68", 16, {{0, 0}, {9, 1}}},
	{EM_386, 0, "\xf3\x0f\x1e\xfb\x51\x8d", 16, {{0, 0}, {5, 1}, {13, 2}}},
	{EM_386, 0, "\xf3\x0f\x1e\xfb\x51\xb9", 16, {{0, 0}, {5, 1}, {12, 2}}},
	{EM_386, 0, "\xf3\x0f\x1e\xfb", 16, {{0, 0}}},
	{EM_386, 6, "\x68", 16, {{0, 0}, {11, 1}}},
	/* stp x16, x30, [sp, #-16]!, and the same after bti c */
	{EM_AARCH64, 0, "\xf0\x7b\xbf\xa9", 32, {{0, 0}, {4, 2}}},
	{EM_AARCH64, 4, "\xf0\x7b\xbf\xa9", 32, {{0, 0}, {8, 2}}},
};

static const struct plt_form *find_plt_form(const struct arch *arch, const uint8_t *entry)
{
	for (const struct plt_form *form = plt_forms; form < plt_forms + COUNT_OF(plt_forms);
	     form++)
		if (form->machine == arch->machine &&
		    memcmp(entry + form->code_offset, form->code, strlen(form->code)) == 0)
			return form;
	return NULL;
}

static bool add_plt(const struct arch *arch, const struct image_section *section, span_array *spans)
{
	uint64_t base = section->header.sh_addr;
	size_t size = section->stored.size;
	bool ok = claim_range(spans, base, base + size, RANK_STUB, 0);

	for (size_t at = 0; ok && at + PLT_ALIGNMENT <= size; at += PLT_ALIGNMENT) {
		const struct plt_form *form = find_plt_form(arch, section->stored.data + at);
		for (size_t i = 0; ok && form && i < COUNT_OF(form->depths); i++) {
			struct plt_depth depth = form->depths[i];
			if (i == 0 || depth.offset)
				ok = claim_range(spans, base + at + depth.offset,
						 base + MIN(at + form->size, size), RANK_STUB,
						 depth.words);
		}
	}
	return ok;
}

static bool add_sigreturns(const struct image *binary, const struct arch *arch,
			   const GElf_Phdr *segment, span_array *spans)
{
	struct bytes text = image_loaded_at(binary, segment->p_vaddr);
	struct bytes code = arch->sigreturn_code;
	for (size_t at = 1; at < text.size; at += code.size) {
		const uint8_t *found = memmem(text.data + at, text.size - at, code.data, code.size);
		if (!found)
			break;
		/* From a byte early, since a return address is looked up less one. */
		at = (size_t)(found - text.data);
		uint64_t start = segment->p_vaddr + at;
		if (!claim_range(spans, start - 1, start + code.size, stubs_sigreturn_rank(arch),
				 SIGRETURN))
			return false;
	}
	return true;
}

/* "mov (%esp), REG; ret" tells position-independent i386 code where it is. Nearly every function
 * calls one, and the one in crti.o has no CFI. */
static bool add_pc_thunks(const struct image *binary, const GElf_Phdr *segment, span_array *spans)
{
	struct bytes text = image_loaded_at(binary, segment->p_vaddr);
	for (size_t at = 0; at + 4 <= text.size; at++) {
		uint64_t start = segment->p_vaddr + at;
		if ((load_u32(text.data + at) & ~PC_THUNK_REGISTER) == PC_THUNK &&
		    !claim_range(spans, start, start + 4, RANK_STUB, 0))
			return false;
	}
	return true;
}

static bool needs_libraries(const struct image *binary)
{
	return image_dynamic_value(binary, DT_NEEDED) != 0;
}

static bool list_stubs(const struct rule_job *job, UNUSED void *state, span_array *spans)
{
	const struct image *binary = job->binary;
	const struct arch *arch = job->arch;
	if (!binary || !arch)
		return true;

	static const char *const plt_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	for (size_t i = 0; i < COUNT_OF(plt_names); i++) {
		const struct image_section *section = image_find_section(binary, plt_names[i]);
		if (section && !add_plt(arch, section, spans))
			return false;
	}

	/* Trampolines without CFI are in the vdso, musl and static programs. */
	bool may_have_trampoline = !needs_libraries(binary);
	ARRAY_FOREACH(segment, &binary->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		if ((may_have_trampoline && !add_sigreturns(binary, arch, segment, spans)) ||
		    (arch->machine == EM_386 && !add_pc_thunks(binary, segment, spans)))
			return false;
	}
	return true;
}

static struct symd_rule called_rule(const struct arch *arch, int pushed_words,
				    struct symd_register_rule *storage)
{
	bool call_pushes = arch->link == ARCH_NO_REGISTER;
	*storage = (struct symd_register_rule){
		.column = arch->pc_column, .recovery = SYMD_AT_OFFSET, .operand = -arch->word_size};
	int cfa_offset = (pushed_words + call_pushes) * arch->word_size;
	return (struct symd_rule){
		.cfa = {.column = arch->sp, .recovery = SYMD_OFFSET, .operand = cfa_offset},
		.registers = storage,
		.register_count = call_pushes,
		.return_column = call_pushes ? arch->pc_column : arch->link,
		.source = SYMD_FROM_CODE,
	};
}

static void add_stub_rows(const struct rule_job *job, UNUSED void *state, const struct span *span,
			  struct unwind_builder *builder)
{
	struct symd_register_rule storage[SYMD_MAX_REGISTERS];
	struct symd_rule rule = span->value == SIGRETURN
					? arch_sigreturn_rule(job->arch, storage)
					: called_rule(job->arch, (int)span->value, storage);
	unwind_builder_add(builder, span->start, &rule);
}

static uint32_t stub_inputs(const struct rule_job *job)
{
	return job->binary ? INPUT_BINARY : 0;
}

const struct rule_source stub_rules = {
	.inputs = stub_inputs,
	.list = list_stubs,
	.add_rows = add_stub_rows,
};

void stubs_add_outermost_row(const struct arch *arch, uint64_t start,
			     struct unwind_builder *builder)
{
	struct symd_register_rule no_pc = {.column = arch->pc_column, .recovery = SYMD_UNDEFINED};
	struct symd_rule rule = {
		.cfa = {.column = arch->sp, .recovery = SYMD_OFFSET},
		.registers = &no_pc,
		.register_count = 1,
		.return_column = arch->pc_column,
		.source = SYMD_FROM_CODE,
	};
	unwind_builder_add(builder, start, &rule);
}

uint64_t stubs_entry_point(const struct rule_job *job)
{
	if (!job->binary || !job->arch)
		return 0;
	/* Linkers give a library an entry point too, which means nothing. */
	bool is_library =
		!image_find_segment(job->binary, PT_INTERP) && needs_libraries(job->binary);
	return is_library ? 0 : job->binary->header.e_entry;
}

void stubs_fill_entry_gap(const struct rule_job *job, uint64_t gap_start, uint64_t gap_end,
			  struct unwind_builder *builder)
{
	uint64_t entry = stubs_entry_point(job);
	if (!entry || entry < gap_start || entry >= gap_end || gap_end - entry > MAX_ENTRY_SIZE)
		return;
	stubs_add_outermost_row(job->arch, entry, builder);
	unwind_builder_add(builder, gap_end, NULL);
}
