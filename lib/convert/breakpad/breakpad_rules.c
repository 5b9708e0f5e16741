/* The unwind rules of a symbol file. dump_syms leaves out what its format cannot say: that a frame
 * is the outermost or a signal's, and any DWARF expression. So the C library's entry points and
 * trampoline are known by their names here, and a PLT by its shape. */
#include "convert/breakpad/breakpad.h"
#include "convert/breakpad/postfix.h"
#include "convert/breakpad/records.h"

#define PLT_HEADER_SIZE 16
#define MAX_ENTRY_SIZE 256

/* A span's value is one of these, or else the offset of its INIT record plus SPECIAL_COUNT. */
enum special_range {
	SPECIAL_OUTERMOST,
	SPECIAL_SIGRETURN,
	SPECIAL_COUNT,
};

struct sym_rules {
	struct record_reader reader;
	struct postfix_frame frame;
	uint64_t open_value;  /* of the span whose records are being applied */
	struct record change; /* the next of them; of another kind after the last */
};

static uint32_t sym_rules_inputs(const struct rule_job *job)
{
	return job->breakpad && !job->binary ? INPUT_BREAKPAD_CFI : 0;
}

/* ---- Listing ---- */

static bool claim_special(const struct rule_job *job, const struct symbol *symbol,
			  const span_array *frames, span_array *spans)
{
	static const char *const entries[] = {"start", "dl_start_user", NULL};
	static const char *const trampolines[] = {"restore_rt", "kernel_rt_sigreturn",
						  "vdso_rt_sigreturn", NULL};
	uint64_t start = symbol->start;
	bool is_reserved = symbol->name[0] == '_';
	if (is_reserved && is_libc_function(symbol, entries))
		return claim_range(spans, start, start + MIN(symbol->size, MAX_ENTRY_SIZE),
				   RANK_BREAKPAD_NAME, SPECIAL_OUTERMOST);
	if (is_reserved && is_libc_function(symbol, trampolines))
		return claim_range(spans, start - 1, start + job->arch->sigreturn_code.size,
				   RANK_BREAKPAD_NAME, SPECIAL_SIGRETURN);

	const struct span *thread = find_thread_start(symbol, frames);
	return !thread || claim_range(spans, thread->start, thread->end, RANK_BREAKPAD_NAME,
				      SPECIAL_OUTERMOST);
}

/* Each is cut off where the next starts, so that its records are read only once. */
static void separate_frames(span_array *frames)
{
	size_t count = 0;
	ARRAY_FOREACH(frame, frames) {
		if (frame->start == frame->end)
			continue;
		if (count)
			frames->items[count - 1].end =
				MIN(frames->items[count - 1].end, frame->start);
		frames->items[count++] = *frame;
	}
	frames->count = count;
}

static bool sym_rules_list(const struct rule_job *job, void *state, span_array *spans)
{
	struct sym_rules *s = state;
	if (!sym_rules_inputs(job) || !job->arch || (job->kept_inputs & INPUT_BINARY))
		return true;
	s->frame.arch = job->arch;
	s->reader = record_reader_start(job->breakpad, job->layout);
	AUTO_FREE span_array frames = {0};
	SCOPED(symbol_list) list = {0};
	if (!record_list(&s->reader, &list, &frames))
		return false;
	separate_frames(&frames);

	bool ok = true;
	ARRAY_FOREACH(frame, &frames)
		ok &= claim_range(spans, frame->start, frame->end, RANK_BREAKPAD,
				  frame->value + SPECIAL_COUNT);
	ARRAY_FOREACH(symbol, &list.symbols)
		ok &= claim_special(job, symbol, &frames, spans);
	return ok;
}

/* ---- Rows ---- */

static void add_special_row(const struct arch *arch, const struct span *span,
			    struct unwind_builder *builder)
{
	struct symd_register_rule storage[SYMD_MAX_REGISTERS] = {
		{arch->pc_column, .recovery = SYMD_UNDEFINED}};
	struct symd_rule rule = {.cfa = {arch->sp, .recovery = SYMD_OFFSET},
				 .registers = storage,
				 .register_count = 1,
				 .return_column = arch->pc_column};
	if (span->value == SPECIAL_SIGRETURN)
		rule = arch_sigreturn_rule(arch, storage);
	rule.source = SYMD_FROM_BREAKPAD;
	unwind_builder_add(builder, span->start, &rule);
}

static void read_change(struct sym_rules *s)
{
	if (!record_next(&s->reader, RECORD_BIT(RECORD_CFI) | RECORD_BIT(RECORD_CFI_INIT),
			 &s->change))
		s->change.kind = RECORD_OTHER;
}

/* Once a record is damaged, what the later ones change is not known. */
static void apply_change(struct sym_rules *s)
{
	uint64_t damage_before = s->reader.damage_count, at = s->change.start;
	if (!postfix_apply(&s->frame, s->change.rest))
		record_reject(&s->reader);
	read_change(s);
	if (s->change.kind == RECORD_CFI && s->change.start < at)
		record_reject(&s->reader);
	if (s->reader.damage_count != damage_before) {
		postfix_frame_reset(&s->frame);
		s->change.kind = RECORD_OTHER;
	}
}

static void add_row(const struct postfix_frame *frame, uint64_t start,
		    struct unwind_builder *builder)
{
	struct symd_register_rule storage[SYMD_MAX_REGISTERS + 1];
	struct symd_rule rule;
	builder->failed |= frame->expressions.failed;
	unwind_builder_add(builder, start, postfix_rule(frame, storage, &rule) ? &rule : NULL);
}

/* On x86 a PLT begins with two words on the stack, and pushes a third in six bytes. Its entries
 * have an expression, without which that last rule would seem to hold for them too. */
static bool is_plt(const struct sym_rules *s, uint64_t start)
{
	const struct arch *arch = s->frame.arch;
	return arch->link == ARCH_NO_REGISTER && s->frame.cfa.column == arch->sp &&
	       s->frame.cfa.operand == 2 * arch->word_size && s->change.kind == RECORD_CFI &&
	       s->change.start == start + 6 && start % PLT_HEADER_SIZE == 0;
}

static void sym_rules_add_rows(const struct rule_job *job, void *state, const struct span *span,
			       struct unwind_builder *builder)
{
	struct sym_rules *s = state;
	if (span->value < SPECIAL_COUNT) {
		add_special_row(job->arch, span, builder);
		return;
	}
	uint64_t end = span->end;
	if (span->value != s->open_value) {
		size_t offset = span->value - SPECIAL_COUNT;
		s->open_value = span->value;
		s->reader.rest =
			bytes_of(s->reader.file.data + offset, s->reader.file.size - offset);
		postfix_frame_reset(&s->frame);
		read_change(s);
		apply_change(s);
		if (is_plt(s, span->start))
			end = MIN(end, add_saturating(span->start, PLT_HEADER_SIZE));
	}

	add_row(&s->frame, span->start, builder);
	while (s->change.kind == RECORD_CFI && s->change.start < end) {
		uint64_t start = MAX(s->change.start, span->start);
		apply_change(s);
		add_row(&s->frame, start, builder);
	}
	unwind_builder_add(builder, end, NULL);
}

static void sym_rules_finish(const struct rule_job *job, void *state)
{
	struct sym_rules *s = state;
	record_note_damage(&s->reader, SOURCE_MAIN, job->writer);
}

static void sym_rules_clear(void *state)
{
	struct sym_rules *s = state;
	postfix_frame_clear(&s->frame);
}

const struct rule_source breakpad_rules = {
	.inputs = sym_rules_inputs,
	.state_size = sizeof(struct sym_rules),
	.list = sym_rules_list,
	.add_rows = sym_rules_add_rows,
	.finish = sym_rules_finish,
	.clear = sym_rules_clear,
};
