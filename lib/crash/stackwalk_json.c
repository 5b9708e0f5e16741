/* The report in the schema of rust-minidump's minidump-stackwalk. What is unknown is null. */
#include <elf.h>
#include <inttypes.h>
#include <signal.h>

#include "base/debug_id.h"
#include "crash/signals.h"

static const struct processor {
	uint16_t machine;
	const char *name;
	uint8_t call_distance; /* how far before a return address the schema places its call */
} processors[] = {
	{EM_X86_64, "amd64", 1}, {EM_386, "x86", 1},       {EM_AARCH64, "arm64", 4},
	{EM_ARM, "arm", 2},      {EM_RISCV, "riscv64", 2}, {EM_NONE, "unknown", 1},
};

struct writer {
	struct buffer *out;
	const struct report *report;
	const struct processor *processor;
};

static void put_null(const struct writer *w, const char *key)
{
	json_key(w->out, key);
	buffer_append_text(w->out, "null");
}

static void put_string(const struct writer *w, const char *key, const char *text)
{
	if (text)
		json_string(w->out, key, text);
	else
		put_null(w, key);
}

static void put_number(const struct writer *w, const char *key, bool is_known, uint64_t value)
{
	if (is_known)
		json_number(w->out, key, value);
	else
		put_null(w, key);
}

static void put_address(const struct writer *w, const char *key, bool is_known, uint64_t value)
{
	json_key(w->out, key);
	if (is_known)
		buffer_printf(w->out, "\"0x%0*" PRIx64 "\"", 2 * w->report->arch->word_size, value);
	else
		buffer_append_text(w->out, "null");
}

/* ---- Threads ---- */

static void put_registers(const struct writer *w, const struct symd_registers *registers)
{
	const struct arch *arch = w->report->arch;
	json_open(w->out, "registers", '{');
	for (unsigned column = 0; column < arch->register_count; column++) {
		const char *name = arch_register_name(arch, column);
		if (arch->machine == EM_AARCH64 || arch->machine == EM_ARM)
			name = column == arch->fp ? "fp" : column == arch->link ? "lr" : name;
		if (registers->known & REGISTER_BIT(column))
			put_address(w, name, true, registers->values[column]);
	}
	put_address(w, arch_register_name(arch, arch->pc_column), true, registers->pc);
	json_close(w->out, "}");
}

static const char *trust_of(enum symd_found_by found_by)
{
	switch (found_by) {
	case SYMD_BY_REGISTERS:
		return "context";
	case SYMD_BY_FRAME_POINTER:
		return "frame_pointer";
	case SYMD_BY_RETURN_ADDRESS:
	case SYMD_BY_SCAN:
		return "scan";
	default:
		return "cfi";
	}
}

static void put_source(const struct writer *w, const struct symd_frame *call)
{
	put_string(w, "function", call->function);
	put_string(w, "file", call->file);
	put_number(w, "line", call->line, call->line);
}

static void put_inlines(const struct writer *w, const struct symd_answer *answer)
{
	if (answer->frame_count < 2) {
		put_null(w, "inlines");
		return;
	}
	json_open(w->out, "inlines", '[');
	for (size_t i = 0; i + 1 < answer->frame_count; i++) {
		json_open(w->out, NULL, '{');
		put_source(w, &answer->frames[i]);
		json_close(w->out, "}");
	}
	json_close(w->out, "]");
}

static void put_frame(const struct writer *w, const struct report_frame *frame)
{
	const struct described_frame *site = &frame->site;
	const struct symd_answer *answer = site->answer;
	const struct symd_frame *call = answer->frame_count
						? &answer->frames[answer->frame_count - 1]
						: &(struct symd_frame){0};
	uint64_t back = frame->is_return_address ? w->processor->call_distance : 0;

	json_string(w->out, "trust", trust_of(site->found_by));
	put_address(w, "offset", true, arch_wrap(w->report->arch, site->pc - back));
	put_string(w, "module", site->module ? basename(site->module) : NULL);
	put_address(w, "module_offset", frame->module, frame->module_offset - back);
	put_source(w, call);
	put_address(w, "function_offset", answer->symbol_name && site->has_elf_addr,
		    site->elf_addr - back - answer->symbol_start);
	put_inlines(w, answer);
	put_null(w, "unloaded_modules");
	json_bool(w->out, "missing_symbols", !call->function);
}

static void put_thread(const struct writer *w, const struct report_thread *thread,
		       bool with_registers)
{
	json_number(w->out, "thread_id", thread->tid);
	put_string(w, "thread_name", thread->name);
	put_null(w, "last_error_value");
	json_number(w->out, "frame_count", thread->frame_count);
	json_open(w->out, "frames", '[');
	for (size_t i = 0; i < thread->frame_count; i++) {
		json_open(w->out, NULL, '{');
		json_number(w->out, "frame", i);
		put_frame(w, &thread->frames[i]);
		if (i == 0 && with_registers)
			put_registers(w, thread->registers);
		json_close(w->out, "}");
	}
	json_close(w->out, "]");
}

static void put_threads(const struct writer *w)
{
	json_number(w->out, "thread_count", w->report->threads.count);
	json_open(w->out, "threads", '[');
	ARRAY_FOREACH(thread, &w->report->threads) {
		json_open(w->out, NULL, '{');
		put_thread(w, thread, false);
		json_close(w->out, "}");
	}
	json_close(w->out, "]");

	const struct report_thread *crashed = report_crashed_thread(w->report);
	if (!crashed)
		return;
	json_open(w->out, "crashing_thread", '{');
	json_number(w->out, "threads_index", 0);
	put_thread(w, crashed, true);
	json_close(w->out, "}");
}

/* ---- Modules ---- */

static void put_debug_id(const struct writer *w, struct bytes build_id)
{
	struct debug_id id = debug_id_of(build_id);
	json_open(w->out, "debug_id", '"');
	debug_id_append(w->out, &id);
	json_close(w->out, "\"");
}

static void put_module(const struct writer *w, const struct report_module *module)
{
	bool is_missing = module->status == SYMD_UNKNOWN_MODULE;
	json_open(w->out, NULL, '{');
	put_address(w, "base_addr", true, module->start);
	put_address(w, "end_addr", true, module->end);
	json_string(w->out, "filename", basename(module->path));
	json_string(w->out, "debug_file", basename(module->path));
	put_debug_id(w, module->build_id);
	json_hex(w->out, "code_id", module->build_id);
	put_null(w, "version");
	put_null(w, "cert_subject");
	json_bool(w->out, "missing_symbols", is_missing);
	json_bool(w->out, "loaded_symbols", module->has_frames && !is_missing);
	json_bool(w->out, "corrupt_symbols", module->status == SYMD_FAILED);
	put_null(w, "symbol_url");
	json_close(w->out, "}");
}

/* Pipelines take the first for the program. */
static void put_modules(const struct writer *w)
{
	const struct report_module *program = NULL;
	ARRAY_FOREACH(module, &w->report->modules)
		program = module->is_program ? module : program;
	json_open(w->out, "modules", '[');
	if (program)
		put_module(w, program);
	ARRAY_FOREACH(module, &w->report->modules)
		if (module != program)
			put_module(w, module);
	json_close(w->out, "]");
	put_number(w, "main_module", program, 0);
	json_bool(w->out, "modules_contains_cert_info", false);
	json_open(w->out, "unloaded_modules", '[');
	json_close(w->out, "]");
}

/* ---- The process ---- */

static void put_crash_type(const struct writer *w, const struct report_signal *signal)
{
	char name[SIGNAL_NAME_SIZE];
	const char *code = signal_code_name(signal);
	json_open(w->out, "type", '"');
	buffer_append_text(w->out, signal_name(signal->number, name));
	if (signal->code != SI_USER && code)
		buffer_printf(w->out, " / %s", code);
	else if (signal->code != SI_USER)
		buffer_printf(w->out, " / 0x%08x", (uint32_t)signal->code);
	json_close(w->out, "\"");
}

/* The schema calls `crashing_thread` an id, but minidump-stackwalk prints an index. */
static void put_crash_info(const struct writer *w)
{
	const struct report_signal *signal = &w->report->signal;
	json_open(w->out, "crash_info", '{');
	if (signal->number)
		put_crash_type(w, signal);
	else
		put_null(w, "type");
	put_address(w, "address", signal->number, signal->addr);
	put_null(w, "adjusted_address");
	put_null(w, "instruction");
	put_null(w, "memory_accesses");
	put_null(w, "possible_bit_flips");
	put_number(w, "crashing_thread", report_crashed_thread(w->report), 0);
	put_string(w, "assertion", w->report->message);
	json_close(w->out, "}");
}

static void put_system_info(const struct writer *w)
{
	const struct report *report = w->report;
	json_open(w->out, "system_info", '{');
	json_string(w->out, "os", report->system ? report->system : "Linux");
	put_string(w, "os_ver", report->system_version);
	json_string(w->out, "cpu_arch", w->processor->name);
	put_null(w, "cpu_info");
	put_number(w, "cpu_count", report->cpu_count, report->cpu_count);
	put_null(w, "cpu_microcode_version");
	json_close(w->out, "}");
}

void report_write_stackwalk_json(const struct report *report, struct buffer *out)
{
	struct writer w = {.out = out, .report = report, .processor = processors};
	while (w.processor->machine != EM_NONE && w.processor->machine != report->arch->machine)
		w.processor++;

	json_open(out, NULL, '{');
	json_string(out, "status", "OK");
	put_number(&w, "pid", report->pid, report->pid);
	put_crash_info(&w);
	put_system_info(&w);
	put_threads(&w);
	put_modules(&w);
	put_null(&w, "lsb_release");
	put_null(&w, "mac_crash_info");
	put_null(&w, "mac_boot_args");
	json_close(out, "}\n");
}
