/* Unwind rules from Go's table, which has the size of the frame at every instruction. */
#include "convert/go/go.h"
#include "convert/go/go_switch.h"

/* The instruction that gives up the last of a frame is no longer than this. */
#define LAST_INSTRUCTION_SIZE 4

/* The value of each of its spans is the number of a function. */
struct go_source {
	struct go_table table;
	struct go_runtime runtime;
	/* The rest is of the function at hand. */
	struct go_function function;
	go_frame_size_array sizes;
	struct bytes code;
};

static void clear_source(void *state)
{
	free(((struct go_source *)state)->sizes.items);
}

/* Leaves the code empty if the table has no frame for it, as for C. False when memory ran out. */
static bool read_sizes(const struct rule_job *job, struct go_source *source)
{
	source->code = image_loaded_at(job->binary, source->function.elf_addr);
	source->function.room = (uint32_t)MIN(source->function.room, source->code.size);
	if (!go_function_frame_sizes(&source->function, &source->sizes))
		return false;
	source->code.size = array_last(&source->sizes)->offset;
	return true;
}

static bool is_sigreturn(const struct arch *arch, struct bytes code)
{
	struct bytes wanted = arch->sigreturn_code;
	return wanted.size && code.size >= wanted.size &&
	       memcmp(code.data, wanted.data, wanted.size) == 0;
}

static bool list_functions(const struct rule_job *job, void *state, span_array *spans)
{
	struct go_source *source = state;
	if (!job->arch || !go_table_expected(job->binary) ||
	    go_table_open(job->binary, &source->table, NULL) < 0)
		return true;

	/* No byte of code is read twice, however the functions of a damaged table overlap. */
	const struct go_function *function = &source->function;
	uint64_t end = 0;
	for (size_t i = 0; i < source->table.function_count; i++) {
		if (!go_function_read(&source->table, i, &source->function) ||
		    function->elf_addr < end)
			continue;
		if (!read_sizes(job, source))
			return false;
		if (function->flags & GO_WRITES_SP)
			go_runtime_learn(&source->runtime, job->arch, function->name, source->code);

		/* From a byte early for the trampoline: a return address is looked up less one. */
		uint64_t start = function->elf_addr - is_sigreturn(job->arch, source->code);
		end = function->elf_addr + source->code.size;
		if (!claim_range(spans, start, end, RANK_OVER_CFI, i))
			return false;
	}
	return true;
}

/* Lowers `*end` to `offset` if that lies ahead. */
static void end_row_at(uint64_t offset, uint64_t row_start, uint64_t *end)
{
	if (offset > row_start)
		*end = MIN(*end, offset);
}

/* The rule at `offset`. Returns where it may next change. */
static uint64_t rule_at(const struct go_source *source, const struct go_frame *frame,
			const struct go_phases *phases, uint64_t offset, struct go_rule *ret)
{
	const struct go_frame_size *size = source->sizes.items;
	size += count_keys_up_to(size, source->sizes.count, sizeof(*size), offset) - 1;
	size_t passed =
		count_keys_up_to(phases->items, phases->count, sizeof(*phases->items), offset);
	const struct go_phase *phase = &phases->items[passed - 1];

	uint64_t end = size[1].offset;
	end_row_at(frame->fp_saved_at, offset, &end);
	end_row_at(frame->c_saved_at, offset, &end);
	if (passed < phases->count)
		end_row_at(phase[1].offset, offset, &end);
	go_frame_rule(frame, offset, size->size, ret);

	/* An epilogue restores the stack pointer, then the frame pointer, and drops the frame. */
	bool returns = size[1].size == 0 && size + 1 < array_last(&source->sizes);
	uint32_t second_drop = returns ? go_frame_second_drop(frame, size[1].offset) : 0;
	if (second_drop || (returns && phase->place == GO_AT_FP)) {
		uint64_t last = size[1].offset - MIN(size[1].offset, LAST_INSTRUCTION_SIZE);
		end_row_at(last, offset, &end);
		if (offset >= last && second_drop) {
			go_frame_rule(frame, offset, 0, ret);
			ret->rule.cfa.operand += second_drop;
		}
		if (offset >= last)
			return end;
	}
	if (phase->place != GO_AT_FP || size->size)
		go_phase_apply(phase, frame, &source->runtime, ret);
	return end;
}

static void add_function_rows(const struct rule_job *job, void *state, const struct span *span,
			      struct unwind_builder *builder)
{
	struct go_source *source = state;
	const struct go_function *function = &source->function;
	if (!go_function_read(&source->table, span->value, &source->function) ||
	    !read_sizes(job, source)) {
		builder->failed = true;
		return;
	}

	struct go_rule rule;
	if (is_sigreturn(job->arch, source->code)) {
		rule.rule = arch_sigreturn_rule(job->arch, rule.registers);
		unwind_builder_add(builder, span->start, &rule.rule);
		return;
	}

	struct go_frame frame = go_frame_read(job->arch, function, source->code, &source->sizes);
	struct go_phases phases;
	if (!go_phases_find(function, &frame, &phases))
		return;
	/* It gives the thread another goroutine than the one that entered the scheduler. */
	bool changes_goroutine = strcmp(function->name, "runtime.execute") == 0;
	for (uint64_t at = span->start, next; at < span->end; at = function->elf_addr + next) {
		next = rule_at(source, &frame, &phases, at - function->elf_addr, &rule);
		if (changes_goroutine)
			go_rule_forget_goroutine(&rule, job->arch);
		unwind_builder_add(builder, at, &rule.rule);
	}
}

const struct rule_source go_rules = {
	.state_size = sizeof(struct go_source),
	.list = list_functions,
	.add_rows = add_function_rows,
	.clear = clear_source,
};
