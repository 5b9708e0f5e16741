#include "convert/go/go_frame.h"

#include "convert/unwind/pattern.h"

void go_rule_set(struct go_rule *rule, struct symd_register_rule entry)
{
	struct symd_register_rule *at = rule->registers;
	const struct symd_register_rule *end = at + rule->rule.register_count;
	while (at < end && at->column < entry.column)
		at++;
	if (at == end || at->column != entry.column) {
		memmove(at + 1, at, (size_t)(end - at) * sizeof(*at));
		rule->rule.register_count++;
	}
	*at = entry;
}

void go_rule_give_up(struct go_rule *rule, const struct arch *arch)
{
	rule->rule.register_count = 0;
	rule->rule.return_column = arch->pc_column;
}

/* ---- Prologues ---- */

/* `at` is where the frame first has a size. */
static void read_x86_64_prologue(struct go_frame *frame, uint64_t at)
{
	static const char *const forms[][2] = {
		{"48 89 6c 24 ..", "48 8d 6c 24 .."}, /* mov %rbp, N(%rsp); lea N(%rsp), %rbp */
		{"48 89 ac 24 ........", "48 8d ac 24 ........"},
	};
	frame->record_depth = 16;
	/* Since Go 1.21: push %rbp; mov %rsp, %rbp */
	if (frame->first_size == 8 && pattern_end(frame->code, at - 1, "55 48 89 e5")) {
		frame->fp_saved_at = at;
		frame->fp_set_at = at + 3;
	}
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		uint64_t saved = pattern_end(frame->code, at, forms[i][0]);
		uint64_t set = saved ? pattern_end(frame->code, saved, forms[i][1]) : 0;
		if (set) {
			frame->fp_saved_at = saved;
			frame->fp_set_at = set;
		}
	}
}

/* The link register goes to the bottom of the frame, and the frame pointer just below that. */
static void read_aarch64_prologue(struct go_frame *frame, uint64_t at)
{
	if (pattern_end(frame->code, at, "f81f83fd")) /* stur x29, [sp, #-8] */
		frame->fp_saved_at = at + 4;
	else if (pattern_end(frame->code, at - 8, "a93ffa9d")) /* stp x29, x30, [x20, #-8] */
		frame->fp_saved_at = at;
	else
		frame->link_saved_at = GO_NEVER;

	frame->record_depth = frame->first_size + 8;
	if (frame->fp_saved_at != GO_NEVER)
		frame->fp_set_at = frame->fp_saved_at + 4;
}

/* Go's functions preserve no register. The two that C calls save them as runtime/cgo/abi_*.h do. */
static void read_entry_from_c(struct go_frame *frame, const char *name)
{
	bool is_crosscall = strcmp(name, "crosscall2") == 0;
	uint64_t saved = 0;
	if (frame->arch->machine == EM_X86_64 &&
	    (is_crosscall || strcmp(name, "runtime.sigtramp") == 0))
		saved = pattern_find(frame->code, 0, "4c 89 7c 24 20"); /* mov %r15, 32(%rsp) */
	if (frame->arch->machine == EM_AARCH64 && is_crosscall && frame->first_size == 192) {
		saved = pattern_find(frame->code, 0, "a90b7bfd"); /* stp x29, x30, [sp, #176] */
		frame->link_saved_at = frame->fp_saved_at = saved ? saved : GO_NEVER;
		frame->record_depth = 16;
	}
	frame->c_saved_at = saved ? saved : GO_NEVER;
}

static bool is_injected(const char *name)
{
	static const char *const names[] = {"runtime.sigpanic", "runtime.sigpanic0",
					    "runtime.asyncPreempt"};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

struct go_frame go_frame_read(const struct arch *arch, const struct go_function *function,
			      struct bytes code, const go_frame_size_array *sizes)
{
	struct go_frame frame = {
		.arch = arch,
		.code = code,
		.link_saved_at = GO_NEVER,
		.fp_saved_at = GO_NEVER,
		.fp_set_at = GO_NEVER,
		.c_saved_at = GO_NEVER,
		.is_injected = is_injected(function->name),
	};
	const struct go_frame_size *first = sizes->count > 2 ? &sizes->items[1] : NULL;
	if (!first || first->size <= 0 || first->size > INT32_MAX - 8)
		return frame;

	frame.first_size = first->size;
	frame.link_saved_at = first->offset;
	if (arch->machine == EM_X86_64)
		read_x86_64_prologue(&frame, first->offset);
	if (arch->machine == EM_AARCH64)
		read_aarch64_prologue(&frame, first->offset);
	read_entry_from_c(&frame, function->name);
	return frame;
}

uint32_t go_frame_second_drop(const struct go_frame *frame, uint64_t end)
{
	const uint32_t amount_bits = 0xfffU << 10;
	struct cursor c = cursor_from(frame->code, end - 8, false);
	uint32_t first = cursor_u32(&c);
	uint32_t second = cursor_u32(&c);
	if (frame->arch->machine != EM_AARCH64 ||
	    (first & ~amount_bits) != 0x910003ff || /* add sp, sp, #N */
	    (second & ~amount_bits) != 0x914003ff)  /* add sp, sp, #N, lsl #12 */
		return 0;
	return (second & amount_bits) << 2;
}

/* ---- Rules ---- */

static void set_saved(struct go_rule *rule, uint16_t column, int64_t depth)
{
	go_rule_set(rule, (struct symd_register_rule){
				  .column = column, .recovery = SYMD_AT_OFFSET, .operand = -depth});
}

static void add_registers_of_c(const struct arch *arch, struct go_rule *rule)
{
	if (arch->machine == EM_X86_64) {
		static const uint8_t columns[] = {3, 12, 13, 14, 15};
		for (int i = 0; i < (int)COUNT_OF(columns); i++)
			set_saved(rule, columns[i], 56 - 8 * i);
		return;
	}
	for (uint16_t column = 19; column <= 28; column++)
		set_saved(rule, column, 160 - 8 * (column - 19));
	set_saved(rule, arch->link, 8);
}

/* The handler pushed the link register, and put the interrupted pc in its place. */
static void undo_pushed_link(const struct arch *arch, struct go_rule *rule)
{
	int64_t pushed = arch->machine == EM_AARCH64 ? 16 : arch->word_size;
	rule->rule.cfa.operand += pushed;
	for (size_t i = 0; i < rule->rule.register_count; i++)
		rule->registers[i].operand -= pushed;

	const struct symd_register_rule *saved = unwind_rule_column(&rule->rule, arch->link);
	if (saved)
		set_saved(rule, arch->pc_column, -saved->operand);
	else
		go_rule_set(rule, (struct symd_register_rule){.column = arch->pc_column,
							      .recovery = SYMD_REGISTER,
							      .operand = arch->link});
	set_saved(rule, arch->link, pushed);
	rule->rule.return_column = arch->pc_column;
}

void go_frame_rule(const struct go_frame *frame, uint64_t offset, int32_t size, struct go_rule *ret)
{
	const struct arch *arch = frame->arch;
	bool call_pushes = arch->link == ARCH_NO_REGISTER;
	ret->expression_bytes = 0;
	ret->rule = (struct symd_rule){
		.cfa = {.column = arch->sp,
			.recovery = SYMD_OFFSET,
			.operand = (int64_t)size + (call_pushes ? arch->word_size : 0)},
		.registers = ret->registers,
		.expressions = ret->expressions,
		.return_column = call_pushes ? arch->pc_column : arch->link,
		.source = SYMD_FROM_CODE,
	};
	if (size < 0 || (size > 0 && !call_pushes && frame->link_saved_at == GO_NEVER)) {
		go_rule_give_up(ret, arch);
		return;
	}

	if (call_pushes)
		set_saved(ret, arch->pc_column, arch->word_size);
	else if (size && offset >= frame->link_saved_at)
		set_saved(ret, arch->link, frame->first_size);
	if (size && offset >= frame->fp_saved_at)
		set_saved(ret, arch->fp, frame->record_depth);
	if (size && offset >= frame->c_saved_at)
		add_registers_of_c(arch, ret);

	if (frame->is_injected)
		ret->rule.flags = SYMD_SIGNAL_FRAME | SYMD_INJECTED_CALL;
	if (frame->is_injected && !call_pushes)
		undo_pushed_link(arch, ret);
}
