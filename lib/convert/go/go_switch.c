#include "convert/go/go_switch.h"

#include <assert.h>
#include <dwarf.h>

#include "convert/unwind/pattern.h"

/* Offsets in runtime.g, which are the same in every release from 1.18 on. */
enum {
	G_STACK_HI = 8,
	G_M = 48,
	G_SCHED_SP = 56,
	G_SCHED_PC = 64,
};

/* ---- Phases ---- */

/* A routine has a row for each way in which releases have written it; see runtime/asm_*.s. */
static const struct go_routine {
	uint16_t machine;
	const char *name;
	enum go_place first;
	uint8_t depth_slot;
	struct {
		const char *after; /* the instruction that ends the phase before */
		enum go_place place;
	} phases[GO_MAX_PHASES];
} routines[] = {
	{EM_X86_64, "runtime.systemstack",
	 .phases = {{"48 8b 62 38", GO_AT_SCHEDULED}, /* mov 56(%rdx), %rsp */
		    {"48 8b 60 38", GO_AT_SP}}},      /* mov 56(%rax), %rsp */
	{EM_X86_64, "runtime.systemstack",
	 .phases = {{"48 89 dc", GO_AT_SCHEDULED}, /* mov %rbx, %rsp */
		    {"48 8b 60 38", GO_AT_SP}}},
	{EM_X86_64, "runtime.morestack", .phases = {{"48 8b 63 38", GO_SUSPENDED}}},
	{EM_X86_64, "runtime.mcall", .phases = {{"49 8b 66 38", GO_OUTERMOST}}},
	{EM_X86_64, "runtime.asmcgocall", .depth_slot = 0,
	 .phases = {{"48 8b 66 38", GO_AT_COPY},  /* mov 56(%rsi), %rsp */
		    {"48 89 3c 24", GO_AT_DEPTH}, /* mov %rdi, (%rsp) */
		    {"48 89 f4", GO_AT_SP},       /* mov %rsi, %rsp */
		    {"48 83 ec 10", GO_AT_COPY},  /* sub $16, %rsp */
		    {"48 89 14 24", GO_AT_DEPTH}, /* mov %rdx, (%rsp) */
		    {"48 89 f4", GO_AT_SP}}},
	{EM_X86_64, "runtime.asmcgocall", .depth_slot = 40,
	 .phases = {{"48 8b 66 38", GO_AT_COPY},
		    {"48 89 7c 24 28", GO_AT_DEPTH},
		    {"48 89 f4", GO_AT_SP},
		    {"48 83 ec 40", GO_AT_COPY},
		    {"48 89 54 24 28", GO_AT_DEPTH},
		    {"48 89 f4", GO_AT_SP}}},
	{EM_X86_64, "runtime.clone",
	 .phases = {{"0f 05", GO_CLONED},               /* syscall */
		    {"89 44 24 .. c3", GO_OUTERMOST}}}, /* mov %eax, N(%rsp); ret */

	{EM_AARCH64, "runtime.systemstack",
	 .phases = {{"9100007f", GO_AT_SCHEDULED},    /* mov sp, x3 */
		    {"9100001f", GO_AT_SP},           /* mov sp, x0 */
		    {"f9400343 f84107fe", GO_POPPED}, /* ldr x3, [x26]; ldr x30, [sp], #16 */
		    {"d61f0060", GO_AT_SP}}},         /* br x3 */
	{EM_AARCH64, "runtime.morestack_noctxt", .first = GO_GROWING},
	{EM_AARCH64, "runtime.morestack", .first = GO_GROWING,
	 .phases = {{"f940011c", GO_SUSPENDED}}}, /* ldr x28, [x8] */
	{EM_AARCH64, "runtime.mcall",
	 .phases = {{"f940011c", GO_SUSPENDED}, {"9100001f", GO_OUTERMOST}}},
	{EM_AARCH64, "runtime.asmcgocall", .depth_slot = 8,
	 .phases = {{"9100001f", GO_AT_COPY},  /* mov sp, x0 */
		    {"f90007e4", GO_AT_DEPTH}, /* str x4, [sp, #8] */
		    {"910000bf", GO_AT_SP},    /* mov sp, x5 */
		    {"910001bf", GO_AT_COPY},  /* mov sp, x13 */
		    {"f90007e2", GO_AT_DEPTH}, /* str x2, [sp, #8] */
		    {"9100005f", GO_AT_SP}}},  /* mov sp, x2 */
	{EM_AARCH64, "runtime.clone",
	 .phases = {{"d4000001", GO_CLONED},      /* svc #0 */
		    {"d65f03c0", GO_OUTERMOST}}}, /* ret */
};

/* These leave the frame pointer alone, and the stack on which they began cannot move meanwhile. */
static const char *const keep_frame_pointer[] = {
	"runtime.asmcgocall_no_g",
	"runtime.callCgoMmap",
	"runtime.callCgoMunmap",
	"runtime.callCgoSigaction",
	"runtime.cgocallback",
	"runtime.nanotime1",
	"runtime.sigfwd",
	"runtime.vgetrandom1",
	"runtime.switchToCrashStack0",
	"runtime.walltime",
	"time.now",
	"racecall",
};

static bool match_routine(const struct go_routine *routine, struct bytes code,
			  struct go_phases *ret)
{
	*ret = (struct go_phases){.count = 1, .items[0].place = routine->first};
	uint64_t offset = 0;
	for (size_t i = 0; i < GO_MAX_PHASES && routine->phases[i].after; i++) {
		offset = pattern_find(code, offset, routine->phases[i].after);
		if (!offset)
			return false;
		ret->items[ret->count++] = (struct go_phase){.offset = offset,
							     .place = routine->phases[i].place,
							     .depth_slot = routine->depth_slot};
	}
	return true;
}

static bool is_outermost(const struct go_function *function, const struct go_frame *frame)
{
	/* Two of Go's top frames do have a caller: the kernel, and whatever started the thread. */
	if (strcmp(function->name, "runtime.sigtramp") == 0)
		return false;
	bool knows_clone = frame->arch->machine == EM_X86_64 || frame->arch->machine == EM_AARCH64;
	if (strcmp(function->name, "runtime.mstart") == 0 && knows_clone)
		return false;
	if (strcmp(function->name, "runtime.mcall") == 0 && !knows_clone)
		return true;
	return function->flags & GO_TOP_FRAME;
}

bool go_phases_find(const struct go_function *function, const struct go_frame *frame,
		    struct go_phases *ret)
{
	*ret = (struct go_phases){.count = 1};
	if (is_outermost(function, frame)) {
		ret->items[0].place = GO_OUTERMOST;
		return true;
	}
	/* The compiler's wrappers have the names of the routines that they call. */
	bool is_stub = strcmp(function->name, "runtime.morestack_noctxt") == 0;
	if (!(function->flags & GO_WRITES_SP) && !is_stub)
		return true;

	for (size_t i = 0; i < COUNT_OF(routines); i++)
		if (routines[i].machine == frame->arch->machine &&
		    strcmp(routines[i].name, function->name) == 0 &&
		    match_routine(&routines[i], frame->code, ret))
			return true;

	*ret = (struct go_phases){.count = 1, .items[0].place = is_stub ? GO_AT_SP : GO_LOST};
	if (frame->fp_set_at == GO_NEVER)
		return true;
	for (size_t i = 0; i < COUNT_OF(keep_frame_pointer); i++) {
		if (strcmp(keep_frame_pointer[i], function->name) == 0) {
			*ret = (struct go_phases){.count = 2,
						  .items[1] = {frame->fp_set_at, GO_AT_FP}};
			return true;
		}
	}
	return false;
}

/* The offset in the first 64-bit load or store that has those registers. */
static uint32_t aarch64_offset_in(struct bytes code, uint32_t instruction)
{
	const uint32_t offset_bits = 0xfffU << 10;
	for (size_t at = 0; at + 4 <= code.size; at += 4)
		if ((load_u32(code.data + at) & ~offset_bits) == instruction)
			return (load_u32(code.data + at) & offset_bits) >> 7;
	return 0;
}

void go_runtime_learn(struct go_runtime *runtime, const struct arch *arch, const char *name,
		      struct bytes code)
{
	bool is_systemstack = strcmp(name, "runtime.systemstack") == 0;
	if (is_systemstack && arch->machine == EM_X86_64) {
		uint64_t end = pattern_find(code, 0, "48 3b 83 0000...."); /* cmp N(%rbx), %rax */
		runtime->m_curg = end ? load_u32(code.data + end - 4) : 0;
	}
	if (is_systemstack && arch->machine == EM_AARCH64)
		runtime->m_curg = aarch64_offset_in(code, 0xf9400086); /* ldr x6, [x4, #N] */
	if (strcmp(name, "runtime.morestack") == 0 && arch->machine == EM_AARCH64)
		runtime->g_sched_lr = aarch64_offset_in(code, 0xf9000383); /* str x3, [x28, #N] */
}

/* ---- Expressions ---- */

static uint16_t goroutine_column(const struct arch *arch)
{
	return arch->machine == EM_X86_64 ? 14 : 28;
}

static void emit(struct go_rule *rule, uint8_t byte)
{
	assert(rule->expression_bytes < GO_MAX_EXPRESSION_BYTES);
	rule->expressions[rule->expression_bytes++] = byte;
}

static void emit_add(struct go_rule *rule, uint64_t addend)
{
	emit(rule, DW_OP_plus_uconst);
	for (; addend >= 0x80; addend >>= 7)
		emit(rule, (uint8_t)(addend | 0x80));
	emit(rule, (uint8_t)addend);
}

static void emit_register(struct go_rule *rule, uint16_t column)
{
	emit(rule, (uint8_t)(DW_OP_breg0 + column));
	emit(rule, 0);
}

static void emit_field(struct go_rule *rule, uint32_t offset)
{
	emit_add(rule, offset);
	emit(rule, DW_OP_deref);
}

/* Gives what land_jump() takes. */
static uint8_t emit_jump(struct go_rule *rule, uint8_t opcode)
{
	emit(rule, opcode);
	emit(rule, 0);
	emit(rule, 0);
	return rule->expression_bytes;
}

static void land_jump(struct go_rule *rule, uint8_t from)
{
	rule->expressions[from - 2] = (uint8_t)(rule->expression_bytes - from);
}

/* The value stays on the stack. */
static uint8_t emit_jump_if_zero(struct go_rule *rule)
{
	emit(rule, DW_OP_dup);
	emit(rule, DW_OP_lit0);
	emit(rule, DW_OP_eq);
	return emit_jump(rule, DW_OP_bra);
}

/* g.m.curg */
static void emit_goroutine(struct go_rule *rule, const struct arch *arch,
			   const struct go_runtime *runtime)
{
	emit_register(rule, goroutine_column(arch));
	emit_field(rule, G_M);
	emit_field(rule, runtime->m_curg);
}

/* Of all that has been emitted since `start`. */
static struct symd_register_rule expression_from(const struct go_rule *rule, uint8_t start,
						 uint16_t column)
{
	return (struct symd_register_rule){.column = column,
					   .recovery = SYMD_EXPRESSION,
					   .expression_size = rule->expression_bytes - start,
					   .operand = start};
}

/* ---- Rules ---- */

/* What has been emitted gives the stack pointer as it was before the switch. */
static void finish_cfa(struct go_rule *rule)
{
	emit_add(rule, (uint64_t)rule->rule.cfa.operand);
	rule->rule.cfa = expression_from(rule, 0, 0);
}

/* A callback can move the goroutine's stack, so asmcgocall() keeps the distance from its top. If it
 * had no need to switch, the goroutine is 0 and the distance is the stack pointer itself. */
static void find_by_depth(struct go_rule *rule, const struct arch *arch, uint8_t depth_slot)
{
	emit_register(rule, arch->sp);
	emit_field(rule, depth_slot);
	emit_register(rule, arch->sp);
	emit_field(rule, arch->machine == EM_X86_64 ? depth_slot + 8U : 0);
	uint8_t unswitched = emit_jump_if_zero(rule);
	emit_field(rule, G_STACK_HI);
	emit(rule, DW_OP_swap);
	emit(rule, DW_OP_neg);
	land_jump(rule, unswitched);
	emit(rule, DW_OP_plus);
	finish_cfa(rule);
}

/* It is 0 without a goroutine, and a return address of 0 ends the stack. */
static struct symd_register_rule scheduled_field(struct go_rule *rule, const struct arch *arch,
						 const struct go_runtime *runtime, uint16_t column,
						 uint32_t offset)
{
	uint8_t start = rule->expression_bytes;
	emit_goroutine(rule, arch, runtime);
	uint8_t none = emit_jump_if_zero(rule);
	emit_field(rule, offset);
	land_jump(rule, none);
	return expression_from(rule, start, column);
}

static void find_suspended(struct go_rule *rule, const struct arch *arch,
			   const struct go_runtime *runtime)
{
	rule->rule.cfa = scheduled_field(rule, arch, runtime, 0, G_SCHED_SP);
	rule->rule.return_column = arch->pc_column;
	go_rule_set(rule, scheduled_field(rule, arch, runtime, arch->pc_column, G_SCHED_PC));
	go_rule_set(rule,
		    (struct symd_register_rule){.column = arch->fp, .recovery = SYMD_UNDEFINED});
	if (arch->link != ARCH_NO_REGISTER)
		go_rule_set(rule,
			    scheduled_field(rule, arch, runtime, arch->link, runtime->g_sched_lr));
}

/* The system call returns 0 to the new thread. */
static void find_in_parent(struct go_rule *rule, const struct arch *arch)
{
	emit_register(rule, 0);
	uint8_t in_child = emit_jump_if_zero(rule);
	emit(rule, DW_OP_drop);
	if (arch->link == ARCH_NO_REGISTER) {
		emit(rule, DW_OP_lit8);
		emit(rule, DW_OP_minus);
		emit(rule, DW_OP_deref);
	} else {
		emit_register(rule, arch->link);
	}
	land_jump(rule, in_child);
	go_rule_set(rule, expression_from(rule, 0, rule->rule.return_column));
}

static void set_in_register(struct go_rule *rule, uint16_t column, uint16_t holder)
{
	go_rule_set(rule, (struct symd_register_rule){
				  .column = column, .recovery = SYMD_REGISTER, .operand = holder});
}

static bool knows_enough(enum go_place place, const struct arch *arch,
			 const struct go_runtime *runtime)
{
	if (place == GO_SUSPENDED && arch->link != ARCH_NO_REGISTER && !runtime->g_sched_lr)
		return false;
	return runtime->m_curg || (place != GO_SUSPENDED && place != GO_AT_SCHEDULED);
}

void go_phase_apply(const struct go_phase *phase, const struct go_frame *frame,
		    const struct go_runtime *runtime, struct go_rule *rule)
{
	const struct arch *arch = frame->arch;
	switch (knows_enough(phase->place, arch, runtime) ? phase->place : GO_LOST) {
	case GO_AT_FP:
		rule->rule.cfa.column = arch->fp;
		rule->rule.cfa.operand = frame->record_depth;
		break;
	case GO_AT_COPY:
		rule->rule.cfa.column = arch->machine == EM_X86_64 ? 1 : 2; /* rdx; x2 */
		break;
	case GO_AT_DEPTH:
		find_by_depth(rule, arch, phase->depth_slot);
		break;
	case GO_AT_SCHEDULED:
		emit_goroutine(rule, arch, runtime);
		emit_field(rule, G_SCHED_SP);
		finish_cfa(rule);
		break;
	case GO_SUSPENDED:
		find_suspended(rule, arch, runtime);
		break;
	case GO_GROWING:
		rule->rule.return_column = arch->pc_column;
		set_in_register(rule, arch->pc_column, arch->link);
		set_in_register(rule, arch->link, 3);
		return;
	case GO_POPPED:
		go_frame_rule(frame, 0, 0, rule);
		return;
	case GO_CLONED:
		find_in_parent(rule, arch);
		return;
	case GO_OUTERMOST:
		go_rule_give_up(rule, arch);
		go_rule_set(rule, (struct symd_register_rule){.column = arch->pc_column,
							      .recovery = SYMD_UNDEFINED});
		return;
	case GO_LOST:
		go_rule_give_up(rule, arch);
		return;
	case GO_AT_SP:
		return;
	}
	rule->rule.flags |= SYMD_STACK_SWITCH;
}

void go_rule_forget_goroutine(struct go_rule *rule, const struct arch *arch)
{
	if (arch->machine == EM_X86_64 || arch->machine == EM_AARCH64)
		go_rule_set(rule, (struct symd_register_rule){.column = goroutine_column(arch),
							      .recovery = SYMD_UNDEFINED});
}
