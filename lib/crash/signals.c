#include "crash/signals.h"

#include <signal.h>
#include <stdio.h>

#define ANY_SIGNAL 0

static const struct signal_code {
	uint32_t signal;
	int32_t code;
	const char *name;
	const char *cause;
} codes[] = {
	{SIGSEGV, 1, "SEGV_MAPERR", "address not mapped"},
	{SIGSEGV, 2, "SEGV_ACCERR", "access not permitted"},
	{SIGSEGV, 3, "SEGV_BNDERR", "address out of bounds"},
	{SIGSEGV, 4, "SEGV_PKUERR", "access denied by a protection key"},
	{SIGSEGV, 8, "SEGV_MTEAERR", "memory tag mismatch, noticed later"},
	{SIGSEGV, 9, "SEGV_MTESERR", "memory tag mismatch"},
	{SIGSEGV, 10, "SEGV_CPERR", "control protection fault"},
	{SIGSEGV, SI_KERNEL, "SI_KERNEL", "general protection fault"},
	{SIGBUS, 1, "BUS_ADRALN", "misaligned address"},
	{SIGBUS, 2, "BUS_ADRERR", "no memory behind the address"},
	{SIGBUS, 3, "BUS_OBJERR", "hardware error"},
	{SIGBUS, 4, "BUS_MCEERR_AR", "memory failure"},
	{SIGBUS, 5, "BUS_MCEERR_AO", "memory failure"},
	{SIGFPE, 1, "FPE_INTDIV", "integer division by zero"},
	{SIGFPE, 2, "FPE_INTOVF", "integer overflow"},
	{SIGFPE, 3, "FPE_FLTDIV", "floating-point division by zero"},
	{SIGFPE, 4, "FPE_FLTOVF", "floating-point overflow"},
	{SIGFPE, 5, "FPE_FLTUND", "floating-point underflow"},
	{SIGFPE, 6, "FPE_FLTRES", "inexact floating-point result"},
	{SIGFPE, 7, "FPE_FLTINV", "invalid floating-point operation"},
	{SIGILL, 1, "ILL_ILLOPC", "illegal opcode"},
	{SIGILL, 2, "ILL_ILLOPN", "illegal operand"},
	{SIGILL, 3, "ILL_ILLADR", "illegal addressing mode"},
	{SIGILL, 4, "ILL_ILLTRP", "illegal trap"},
	{SIGILL, 5, "ILL_PRVOPC", "privileged opcode"},
	{SIGILL, 6, "ILL_PRVREG", "privileged register"},
	{SIGTRAP, 1, "TRAP_BRKPT", "breakpoint"},
	{SIGTRAP, 2, "TRAP_TRACE", "single step"},
	{SIGSYS, 1, "SYS_SECCOMP", "system call refused by seccomp"},
	{ANY_SIGNAL, SI_USER, "SI_USER", NULL},
	{ANY_SIGNAL, SI_KERNEL, "SI_KERNEL", NULL},
	{ANY_SIGNAL, SI_QUEUE, "SI_QUEUE", NULL},
	{ANY_SIGNAL, SI_TIMER, "SI_TIMER", NULL},
	{ANY_SIGNAL, SI_TKILL, "SI_TKILL", NULL},
};

static const struct signal_code *find_code(const struct report_signal *signal)
{
	for (size_t i = 0; signal->has_code && i < COUNT_OF(codes); i++)
		if ((codes[i].signal == signal->number || codes[i].signal == ANY_SIGNAL) &&
		    codes[i].code == signal->code)
			return &codes[i];
	return NULL;
}

const char *signal_name(uint32_t number, char storage[SIGNAL_NAME_SIZE])
{
	const char *name = sigabbrev_np((int)number);
	if (name)
		snprintf(storage, SIGNAL_NAME_SIZE, "SIG%s", name);
	else
		snprintf(storage, SIGNAL_NAME_SIZE, "SIG%u", number);
	return storage;
}

const char *signal_code_name(const struct report_signal *signal)
{
	const struct signal_code *code = find_code(signal);
	return code ? code->name : NULL;
}

const char *signal_cause(const struct report_signal *signal)
{
	const struct signal_code *code = find_code(signal);
	return code && code->cause ? code->cause : sigdescr_np((int)signal->number);
}
