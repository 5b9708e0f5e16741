/* The signal that a handler took before it raised the fatal one. The kernel has described it on the
 * stack, beside the registers of the frame that it interrupted. */
#include <elf.h>
#include <signal.h>

#include "crash/conclusions.h"
#include "crash/stack_words.h"

/* How far from the stack pointer a signal's frame is sought: above it while the handler runs, and
 * below it once that has returned. */
#define SEARCH_ABOVE MIB
#define SEARCH_BELOW (32 * KIB)
#define MAX_NESTED_SIGNALS 8
#define MAX_FAULT_CODE 15

/* Words of x86-64's mcontext_t, and what they hold. */
enum {
	X86_FLAGS = 17,
	X86_ERROR = 19,
	X86_TRAP = 20,
	X86_PAGE_ADDR = 22
};
enum {
	TRAP_DIVIDE = 0,
	TRAP_OPCODE = 6,
	TRAP_PROTECTION = 13,
	TRAP_PAGE = 14
};
#define X86_RESUME_FLAG 0x10000 /* set by a fault, and not by the arrival of a signal */

struct signal_frame {
	const struct report *report;
	const struct report_thread *thread;
	uint64_t context_addr; /* of its mcontext_t */
};

static uint64_t context_word(const struct signal_frame *frame, size_t index)
{
	return report_read_word(frame->report, frame->thread,
				frame->context_addr + index * frame->report->arch->word_size);
}

static size_t slot_of(const struct arch *arch, uint8_t column)
{
	const struct register_layout *layout = &arch->layouts[LAYOUT_SIGNAL];
	return (const uint8_t *)memchr(layout->columns, column, layout->count) - layout->columns;
}

/* Only a handler with SA_SIGINFO gets one, so this may be whatever lay there. */
static struct report_signal read_siginfo(const struct signal_frame *frame)
{
	const struct arch *arch = frame->report->arch;
	size_t offset = arch->machine == EM_X86_64 ? 304 : arch->machine == EM_386 ? 12 : 0;
	uint64_t addr = frame->context_addr - arch->sigreturn_context + offset;
	struct {
		int32_t number, error, code;
	} info;
	if (!memory_read(&frame->thread->memory, addr, &info, sizeof(info)) || info.error)
		return (struct report_signal){0};

	uint64_t detail = report_read_word(frame->report, frame->thread,
					   addr + (arch->word_size == 8 ? 16 : 12));
	bool is_fault = info.number == SIGSEGV || info.number == SIGBUS || info.number == SIGILL ||
			info.number == SIGFPE;
	bool has_addr = is_fault && info.code > 0 && info.code <= MAX_FAULT_CODE;
	bool is_abort = info.number == SIGABRT && info.code == SI_TKILL &&
			(uint32_t)detail == frame->report->pid;
	if (!has_addr && !is_abort && !(is_fault && info.code == SI_KERNEL))
		return (struct report_signal){0};
	return (struct report_signal){.number = (uint32_t)info.number,
				      .has_code = true,
				      .code = info.code,
				      .has_addr = has_addr,
				      .addr = has_addr ? detail : 0};
}

/* A page fault in a file's mapping may have been a SIGBUS, unless the page was present. */
static uint32_t signal_of_page_fault(const struct signal_frame *frame, uint64_t addr)
{
	const struct symd_mapping *mapping = report_mapping_at(frame->report, addr);
	uint32_t fatal = frame->report->signal.number;
	if (fatal == SIGBUS || fatal == SIGSEGV)
		return fatal;
	bool is_of_file = mapping && mapping->path && *mapping->path == '/';
	return is_of_file && !(context_word(frame, X86_ERROR) & 1) ? 0 : SIGSEGV;
}

/* x86-64 describes a fault in the context too, for any handler. */
static struct report_signal read_x86_trap(const struct signal_frame *frame)
{
	if (!(context_word(frame, X86_FLAGS) & X86_RESUME_FLAG))
		return (struct report_signal){0};
	uint64_t pc = context_word(frame, slot_of(frame->report->arch, LAYOUT_PC));
	uint64_t addr = context_word(frame, X86_PAGE_ADDR);
	switch (context_word(frame, X86_TRAP)) {
	case TRAP_PAGE:
		return (struct report_signal){signal_of_page_fault(frame, addr), .has_addr = true,
					      .addr = addr};
	case TRAP_PROTECTION:
		return (struct report_signal){SIGSEGV, true, SI_KERNEL, false, 0};
	case TRAP_OPCODE:
		return (struct report_signal){SIGILL, true, ILL_ILLOPN, true, pc};
	case TRAP_DIVIDE:
		/* So reads the context of a thread that never had a fault, too. */
		if (frame->report->signal.number == SIGFPE || read_siginfo(frame).number == SIGFPE)
			return (struct report_signal){SIGFPE, true, FPE_INTDIV, true, pc};
		return (struct report_signal){0};
	default:
		return (struct report_signal){0};
	}
}

static struct report_signal read_fault(const struct signal_frame *frame)
{
	struct report_signal info = read_siginfo(frame);
	if (frame->report->arch->machine != EM_X86_64)
		return info;
	struct report_signal trap = read_x86_trap(frame);
	bool agree = trap.has_addr ? info.has_addr && info.addr == trap.addr
				   : !trap.number && info.number == SIGABRT;
	return agree ? info : trap;
}

/* Looks among `stack` for the context of the frame `index`. A copy that a handler has made of it is
 * told apart by the lack of the trampoline's address, where a call would have pushed that. */
static void search(struct report *report, const struct stack_words *stack, size_t index)
{
	const struct arch *arch = report->arch;
	const struct report_thread *thread = report->threads.items;
	struct signal_frame frame = {.report = report, .thread = thread};
	for (size_t i = 0; i < stack->words.count; i++) {
		if (stack->words.items[i] != thread->frames[index].site.pc)
			continue;
		frame.context_addr =
			stack->start + (i - slot_of(arch, LAYOUT_PC)) * arch->word_size;
		uint64_t sp = context_word(&frame, slot_of(arch, arch->sp));
		uint64_t pushed = report_read_word(report, thread,
						   frame.context_addr - arch->sigreturn_context -
							   arch->word_size);
		bool fits = index == 0 ? sp == thread->registers->values[arch->sp]
				       : arch->link != ARCH_NO_REGISTER ||
						 pushed == thread->frames[index - 1].site.pc;
		struct report_signal fault = fits ? read_fault(&frame) : (struct report_signal){0};
		if (fault.number && (index || fault.number == report->signal.number)) {
			report->first_fault = fault;
			report->fault_frame = index;
			report->fault_sp = sp;
			return;
		}
	}
}

/* A signal that its own handler raises is blocked until that returns, and so arrives at the very
 * instruction that faulted. */
static bool search_below(struct report *report, struct stack_words *stack)
{
	const struct report_thread *thread = report->threads.items;
	uint64_t sp = report->fault_sp;
	const struct symd_mapping *mapping = report_mapping_at(report, sp);
	uint64_t size = MIN(SEARCH_BELOW, sp - (mapping ? mapping->start : 0));
	if (report->signal.has_addr || report->signal.number == SIGABRT)
		return true;
	if (!stack_words_read(stack, report, thread, sp - size, size))
		return false;
	search(report, stack, 0);
	return true;
}

bool find_first_fault(struct report *report)
{
	const struct report_thread *thread = report->threads.items;
	uint64_t sp = thread->registers->values[report->arch->sp];
	report->fault_sp = sp;
	SCOPED(stack_words) below = {0};
	if (!search_below(report, &below))
		return false;

	SCOPED(stack_words) above = {0};
	for (size_t i = 1, met = 0; i < thread->frame_count && met < MAX_NESTED_SIGNALS; i++) {
		if (thread->frames[i].site.found_by != SYMD_BY_SIGNAL_FRAME)
			continue;
		if (!met++ && !stack_words_read(&above, report, thread, sp, SEARCH_ABOVE))
			return false;
		search(report, &above, i);
	}

	/* Raised again, a signal has lost only its address. */
	if (report->first_fault.number == report->signal.number && !report->signal.has_addr) {
		report->signal.has_addr = report->first_fault.has_addr;
		report->signal.addr = report->first_fault.addr;
	}
	return true;
}
