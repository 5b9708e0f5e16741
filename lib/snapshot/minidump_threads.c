/* A minidump's threads, the signal that one of them took, and its memory. */
#include <signal.h>

#include "base/hash.h"
#include "base/spans.h"
#include "base/text.h"
#include "snapshot/minidump.h"

#define MAX_THREADS ((size_t)1 << 16)
#define MAX_MEMORY_RANGES ((size_t)1 << 20)

#define THREAD_SIZE 48
#define THREAD_STACK_OFFSET 24
#define THREAD_NAME_SIZE 12
#define MEMORY_RANGE_SIZE 16
#define EXCEPTION_PARAMETERS_SIZE 120
/* The general registers lie at the start of a context, and its kind in the flags' upper bits. */
#define CONTEXT_HEAD_SIZE 272
#define CONTEXT_KIND_MASK 0xffffff00

/* In place of si_code, lldb gives this, and describes the signal in words. */
#define LLDB_EXCEPTION 0x4c4c4442
#define LLDB_FAULT_ADDRESS "fault address"

/* ---- Registers ---- */

static const struct context_format {
	uint16_t processor;
	uint16_t machine;
	uint32_t kind;
	uint8_t flags_offset;
	uint8_t registers_offset;
	enum layout_kind layout;
} context_formats[] = {
	{0, EM_386, 0x10000, 0, 156, LAYOUT_MINIDUMP},
	{5, EM_ARM, 0x40000000, 0, 4, LAYOUT_THREAD},
	{12, EM_AARCH64, 0x400000, 0, 8, LAYOUT_THREAD},
	{0x8003, EM_AARCH64, 0x80000000, 0, 8, LAYOUT_THREAD}, /* Breakpad's, until 2018 */
	{0x8006, EM_RISCV, 0x8000000, 0, 8, LAYOUT_THREAD},
	{9, EM_X86_64, 0x100000, 48, 120, LAYOUT_MINIDUMP},
};

uint16_t minidump_machine(uint16_t processor)
{
	for (size_t i = 0; i < COUNT_OF(context_formats); i++)
		if (context_formats[i].processor == processor)
			return context_formats[i].machine;
	return EM_NONE;
}

static struct bytes read_context(struct minidump *dump, struct minidump_location location)
{
	minidump_held(dump, location.offset, location.size);
	location.size = MIN(location.size, CONTEXT_HEAD_SIZE);
	struct cursor c = minidump_bytes(dump, location);
	return cursor_bytes(&c, cursor_left(&c));
}

static struct cursor list_threads(struct minidump *dump)
{
	return minidump_list(dump, STREAM_THREADS, THREAD_SIZE, MAX_THREADS, "threads");
}

uint16_t minidump_machine_of_threads(struct minidump *dump)
{
	struct cursor threads = list_threads(dump);
	cursor_skip(&threads, THREAD_STACK_OFFSET + MEMORY_RANGE_SIZE);
	struct bytes context = read_context(dump, cursor_location(&threads));
	for (size_t i = 0; i < COUNT_OF(context_formats); i++) {
		struct cursor c = cursor_from(context, context_formats[i].flags_offset, false);
		if ((cursor_u32(&c) & CONTEXT_KIND_MASK) == context_formats[i].kind)
			return context_formats[i].machine;
	}
	return EM_NONE;
}

static bool read_registers(struct minidump *dump, struct minidump_location location,
			   struct symd_registers *ret)
{
	const struct arch *arch = dump->snapshot->arch;
	const struct context_format *format = context_formats;
	while (format->machine != arch->machine)
		format++;
	struct cursor c =
		cursor_from(read_context(dump, location), format->registers_offset, false);
	return arch_import_registers(arch, format->layout, UINT64_MAX,
				     bytes_of(c.at, cursor_left(&c)), ret);
}

/* ---- Memory ---- */

static void add_memory(struct minidump *dump, span_array *ranges, struct memory_block block)
{
	uint64_t held = minidump_held(dump, block.file_offset, block.size);
	struct span range = {.start = block.start,
			     .end = add_saturating(block.start, held),
			     .value = block.file_offset - block.start};
	/* An offset of 0 stands for a stack that is in one of the lists. */
	if (block.file_offset && range.start < range.end)
		minidump_check_memory(dump, array_push(ranges, range));
}

static void read_memory_range(struct minidump *dump, struct cursor *c, span_array *ranges)
{
	struct memory_block block = {.start = cursor_u64(c)};
	block.size = cursor_u32(c);
	block.file_offset = cursor_u32(c);
	add_memory(dump, ranges, block);
}

static void read_memory_lists(struct minidump *dump, span_array *ranges)
{
	const char *what = "ranges of memory";
	struct cursor c =
		minidump_list(dump, STREAM_MEMORY, MEMORY_RANGE_SIZE, MAX_MEMORY_RANGES, what);
	while (cursor_left(&c))
		read_memory_range(dump, &c, ranges);

	c = minidump_stream(dump, STREAM_MEMORY_64);
	uint64_t count = cursor_u64(&c);
	struct memory_block block = {.file_offset = cursor_u64(&c)};
	count = MIN(count, cursor_left(&c) / MEMORY_RANGE_SIZE);
	while (minidump_check_count(dump, count, MAX_MEMORY_RANGES, what) && count--) {
		block.start = cursor_u64(&c);
		block.size = cursor_u64(&c);
		add_memory(dump, ranges, block);
		block.file_offset = add_saturating(block.file_offset, block.size);
	}
}

static void keep_memory(struct minidump *dump, span_array *ranges)
{
	AUTO_FREE span_array pieces = {0};
	minidump_check_memory(dump, spans_flatten(ranges, &pieces));
	ARRAY_FOREACH(piece, &pieces) {
		struct memory_block block = {.start = piece->start,
					     .size = piece->end - piece->start,
					     .file_offset = piece->start + piece->value};
		minidump_check_memory(dump, array_push(&dump->snapshot->blocks, block));
	}
}

/* ---- The signal ---- */

struct exception {
	uint32_t tid;
	uint32_t signal;
	uint32_t code;
	uint64_t address;
	uint32_t parameter_count;
	char words[EXCEPTION_PARAMETERS_SIZE + 1]; /* lldb's, in place of the parameters */
	struct minidump_location context;
};

static bool parse_exception(struct cursor c, struct exception *ret)
{
	*ret = (struct exception){.tid = cursor_u32(&c)};
	cursor_skip(&c, 4);
	ret->signal = cursor_u32(&c);
	ret->code = cursor_u32(&c);
	cursor_skip(&c, 8);
	ret->address = cursor_u64(&c);
	ret->parameter_count = cursor_u32(&c);
	cursor_skip(&c, 4);
	struct bytes parameters = cursor_bytes(&c, EXCEPTION_PARAMETERS_SIZE);
	ret->context = cursor_location(&c);
	if (parameters.data)
		memcpy(ret->words, parameters.data, parameters.size);
	return !c.overrun;
}

/* A dump that was asked for has the signal -1, and lldb reports whatever stopped each thread. */
static bool is_crash(const struct exception *exception)
{
	if (exception->code == LLDB_EXCEPTION && !starts_with(exception->words, "signal "))
		return false;
	return exception->signal && exception->signal < NSIG && exception->signal != SIGSTOP;
}

/* "signal SIGSEGV: address not mapped to object (fault address=0x10)" */
static void keep_lldb_signal(struct snapshot *snapshot, const char *words)
{
	static const struct {
		const char *words;
		int32_t code;
	} codes[] = {
		{"SIGSEGV: address not mapped", SEGV_MAPERR},
		{"SIGSEGV: invalid permissions", SEGV_ACCERR},
		{"SIGBUS: illegal alignment", BUS_ADRALN},
		{"SIGBUS: illegal address", BUS_ADRERR},
		{"SIGFPE: integer divide by zero", FPE_INTDIV},
		{"SIGILL: illegal opcode", ILL_ILLOPC},
		{"SIGILL: illegal operand", ILL_ILLOPN},
	};
	for (size_t i = 0; i < COUNT_OF(codes); i++)
		if (strstr(words, codes[i].words))
			snapshot->signal_code = codes[i].code;
	snapshot->has_signal_code = snapshot->signal_code != 0;

	const char *address = strstr(words, LLDB_FAULT_ADDRESS);
	address = address ? strstr(address, "0x") : NULL;
	snapshot->has_fault_addr = address && snapshot->has_signal_code;
	snapshot->fault_addr = snapshot->has_fault_addr ? strtoull(address, NULL, 16) : 0;
}

static void keep_signal(struct snapshot *snapshot, const struct exception *exception)
{
	snapshot->signal = exception->signal;
	if (exception->code == LLDB_EXCEPTION) {
		keep_lldb_signal(snapshot, exception->words);
		return;
	}
	/* Breakpad used to leave the code 0. A real SI_USER comes with its sender. */
	snapshot->signal_code = (int32_t)exception->code;
	snapshot->has_signal_code = exception->code || exception->parameter_count;
	snapshot->has_fault_addr = signal_has_fault_addr(
		snapshot->signal, snapshot->has_signal_code ? snapshot->signal_code : 1);
	if (snapshot->has_fault_addr)
		snapshot->fault_addr = arch_wrap(snapshot->arch, exception->address);
}

/* The thread list has the crashed thread in its signal handler. This adds it as it was before. */
static void read_exception(struct minidump *dump)
{
	struct snapshot *snapshot = dump->snapshot;
	for (size_t i = 0; i < dump->stream_count; i++) {
		struct exception exception;
		if (dump->streams[i].type != STREAM_EXCEPTION ||
		    !parse_exception(minidump_bytes(dump, dump->streams[i].location), &exception) ||
		    !is_crash(&exception))
			continue;

		keep_signal(snapshot, &exception);
		struct snapshot_thread thread = {.tid = exception.tid, .crashed = true};
		if (!read_registers(dump, exception.context, &thread.registers))
			thread.registers.known = 0;
		minidump_check_memory(dump, array_push(&snapshot->threads, thread));
		return;
	}
}

/* ---- Threads ---- */

/* False if it lacks registers. */
static bool read_thread(struct minidump *dump, struct cursor *c, span_array *ranges)
{
	struct snapshot *snapshot = dump->snapshot;
	struct snapshot_thread thread = {.tid = cursor_u32(c)};
	cursor_skip(c, THREAD_STACK_OFFSET - 4);
	read_memory_range(dump, c, ranges);
	bool has_registers = read_registers(dump, cursor_location(c), &thread.registers);

	struct snapshot_thread *first = snapshot->threads.items;
	if (!first || !first->crashed || first->tid != thread.tid) {
		minidump_check_memory(dump,
				      !has_registers || array_push(&snapshot->threads, thread));
		return has_registers;
	}
	/* Without the exception's registers, nothing says that its frames are those of the fault.
	 */
	if (has_registers && !first->registers.known)
		*first = thread;
	return true;
}

static void name_threads(struct minidump *dump)
{
	SCOPED(int_map) offsets = {0};
	struct cursor c =
		minidump_list(dump, STREAM_THREAD_NAMES, THREAD_NAME_SIZE, MAX_THREADS, "threads");
	while (cursor_left(&c) && !dump->failure) {
		uint64_t *offset = int_map_at(&offsets, cursor_u32(&c) + 1ULL);
		minidump_check_memory(dump, offset);
		if (offset)
			*offset = cursor_u64(&c);
	}
	ARRAY_FOREACH(thread, &dump->snapshot->threads)
		thread->name = minidump_string(dump, int_map_get(&offsets, thread->tid + 1ULL));
}

void minidump_read_threads(struct minidump *dump)
{
	struct snapshot *snapshot = dump->snapshot;
	AUTO_FREE span_array ranges = {0};
	size_t left_out = 0;
	read_exception(dump);
	for (struct cursor c = list_threads(dump); cursor_left(&c) && !dump->failure;)
		left_out += !read_thread(dump, &c, &ranges);

	struct snapshot_thread *first = snapshot->threads.items;
	if (first && !first->registers.known) {
		memmove(first, first + 1, --snapshot->threads.count * sizeof(*first));
		left_out++;
	}
	if (left_out && !dump->failure)
		dump->failure =
			snapshot_warn(snapshot, dump->err,
				      "threads without registers are left out: %zu", left_out);
	name_threads(dump);
	read_memory_lists(dump, &ranges);
	keep_memory(dump, &ranges);
}
