/* The first function of a context or a fiber returns to a trampoline that never called it, and that
 * has no caller. Nothing in the CFI says so, and so the trampolines are known by their code. */
#include "convert/unwind/contexts.h"

#include "convert/unwind/gaps.h"
#include "convert/unwind/pattern.h"

#define CODE(text) text, sizeof(text) - 1

/* The value of a span. */
enum {
	IN_TRAMPOLINE,
	BEFORE_TRAMPOLINE,
};

static const struct context_trampoline {
	uint16_t machine;
	bool is_of_libc; /* the others have no CFI */
	const char *code;
	uint8_t code_size;
	uint8_t entry;      /* the return address, from the start of `code` */
	uint8_t size;       /* from there */
	const char *ending; /* if there is one, the trampoline ends so, soon after `code` */
} trampolines[] = {
	/* glibc's __start_context: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi; je; call */
	{EM_X86_64, true, CODE("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff\x74\x08\xe8"), 0, 26,
	 NULL},
	/* The end of its makecontext: lea (%esp,%ebx,4), %esp; cmpl $0, (%esp); je */
	{EM_386, true, CODE("\x8d\x24\x9c\x83\x3c\x24\x00\x74\x07"), 0, 31, NULL},
	/* Its setcontext: ldp x0, x1, [x0, #184]; br x16. Then: mov x0, x19; cbnz; b */
	{EM_AARCH64, true, CODE("\x00\x84\x4b\xa9\x00\x02\x1f\xd6"), 0, 16,
	 "aa1303e0 b5fff..0 1......."},
	/* Likewise: add lr, lr, #56; ldm lr, {lr, pc}. Then movs r0, r4; bne; b */
	{EM_ARM, true, CODE("\x38\xe0\x8e\xe2\x00\xc0\x9e\xe8"), 0, 12,
	 "e1b00004 1affff.. ea......"},
	/* The end of Boost's make_fcontext: push %rbp; jmp *%rbx; xor %rdi, %rdi; call _exit */
	{EM_X86_64, false, CODE("\x55\xff\xe3\x48\x31\xff\xe8"), 3, 9, NULL},
	{EM_X86_64, false, CODE("\x55\xff\xe3\xf3\x0f\x1e\xfa\x48\x31\xff\xe8"), 3, 13, NULL},
	/* str x1, [x0, #152]; ret; mov x0, #0; bl _exit */
	{EM_AARCH64, false, CODE("\x01\x4c\x00\xf9\xc0\x03\x5f\xd6\x00\x00\x80\xd2"), 8, 8, NULL},
};

/* Less code than this between two rules is padding, and cannot be make_fcontext. */
#define MIN_GAP_SIZE 32
#define MAX_ENDING_DISTANCE 96

/* Gives its offset, or SIZE_MAX. */
static size_t find_trampoline(const struct context_trampoline *known, struct bytes text)
{
	for (size_t at = 0; at < text.size; at++) {
		const uint8_t *found =
			memmem(text.data + at, text.size - at, known->code, known->code_size);
		if (!found)
			break;
		at = (size_t)(found - text.data);
		if (!known->ending)
			return at + known->entry;

		struct bytes near = bytes_of(found, MIN(text.size - at, MAX_ENDING_DISTANCE));
		uint64_t end = pattern_find(near, known->code_size, known->ending);
		if (end)
			return at + end - known->size;
	}
	return SIZE_MAX;
}

static bool claim_trampolines(const struct rule_job *job, bool of_libc, uint64_t start,
			      uint64_t end, span_array *spans)
{
	struct bytes text = code_between(job->binary, start, end);
	for (size_t i = 0; i < COUNT_OF(trampolines); i++) {
		const struct context_trampoline *known = &trampolines[i];
		if (known->machine != job->arch->machine || known->is_of_libc != of_libc)
			continue;
		size_t offset = find_trampoline(known, text);
		if (offset == SIZE_MAX)
			continue;
		uint64_t entry = start + offset;
		if (!claim_range(spans, entry - 1, entry, RANK_OVER_CFI, BEFORE_TRAMPOLINE) ||
		    !claim_range(spans, entry, entry + known->size, RANK_OVER_CFI, IN_TRAMPOLINE))
			return false;
	}
	return true;
}

/* A static program, or the library itself. */
static bool may_hold_libc(const struct image *binary)
{
	if (!image_dynamic_value(binary, DT_NEEDED))
		return true;
	const char *soname =
		bytes_string_at(binary->dynsym.strings, image_dynamic_value(binary, DT_SONAME));
	return soname && strcmp(soname, "libc.so.6") == 0;
}

/* Of the code that the sources before this one cover, only the C library's is read. */
static bool list_trampolines(const struct rule_job *job, UNUSED void *state, span_array *spans)
{
	if (!job->binary || !job->arch)
		return true;
	AUTO_FREE span_array code = {0};
	AUTO_FREE span_array covered = {0};
	AUTO_FREE span_array gaps = {0};
	if (!spans_flatten(spans, &covered) || !list_code_gaps(job->binary, &covered, &gaps) ||
	    (may_hold_libc(job->binary) && !list_all_code(job->binary, &code)))
		return false;

	ARRAY_FOREACH(span, &code)
		if (!claim_trampolines(job, true, span->start, span->end, spans))
			return false;
	ARRAY_FOREACH(gap, &gaps)
		if (gap->end - gap->start >= MIN_GAP_SIZE &&
		    !claim_trampolines(job, false, gap->start, gap->end, spans))
			return false;
	return true;
}

/* The byte before it is where a walk looks. As at a signal trampoline, no call lies there. */
static void add_trampoline_rows(const struct rule_job *job, UNUSED void *state,
				const struct span *span, struct unwind_builder *builder)
{
	struct symd_register_rule no_pc = {.column = job->arch->pc_column,
					   .recovery = SYMD_UNDEFINED};
	struct symd_rule rule = {
		.cfa = {.column = job->arch->sp, .recovery = SYMD_OFFSET},
		.registers = &no_pc,
		.register_count = 1,
		.return_column = job->arch->pc_column,
		.flags = span->value == BEFORE_TRAMPOLINE ? SYMD_SIGNAL_FRAME : 0,
		.source = SYMD_FROM_CODE,
	};
	unwind_builder_add(builder, span->start, &rule);
}

const struct rule_source context_rules = {
	.list = list_trampolines,
	.add_rows = add_trampoline_rows,
};
