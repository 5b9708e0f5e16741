/* The report as `symctl core --json` prints it. */
#include "crash/signals.h"

static void json_signal(struct buffer *out, const struct report_signal *signal)
{
	char name[SIGNAL_NAME_SIZE];
	if (!signal->number)
		return;
	json_number(out, "signal", signal->number);
	json_string(out, "signal_name", signal_name(signal->number, name));
	if (signal->has_code) {
		json_key(out, "signal_code");
		buffer_printf(out, "%d", signal->code);
	}
	json_string(out, "signal_code_name", signal_code_name(signal));
	if (signal->has_addr)
		json_address(out, "fault_address", signal->addr);
}

static void json_heading(struct buffer *out, const struct report *report)
{
	json_number(out, "pid", report->pid);
	json_string(out, "command", report->command);
	json_string(out, "machine", report->arch->name);
	json_signal(out, &report->signal);
	if (report->first_fault.number) {
		json_open(out, "first_fault", '{');
		json_signal(out, &report->first_fault);
		json_address(out, "pc", report->threads.items->frames[report->fault_frame].site.pc);
		json_close(out, "}");
	}
	json_string(out, "message", report->message);
	json_string(out, "signature", report->signature);
	if (report->truncated)
		json_bool(out, "truncated", true);
	if (!report->warnings.count)
		return;
	json_open(out, "warnings", '[');
	ARRAY_FOREACH(warning, &report->warnings)
		json_string(out, NULL, *warning);
	json_close(out, "]");
}

static void json_registers(struct buffer *out, const struct arch *arch,
			   const struct symd_registers *registers)
{
	json_open(out, "registers", '{');
	for (unsigned column = 0; column < arch->register_count; column++)
		if (registers->known & REGISTER_BIT(column))
			json_address(out, arch_register_name(arch, column),
				     registers->values[column]);
	json_address(out, arch_register_name(arch, arch->pc_column), registers->pc);
	json_close(out, "}");
}

static void json_excerpt(struct buffer *out, const struct source_excerpt *excerpt)
{
	json_open(out, "source", '{');
	json_number(out, "first_line", excerpt->first_line);
	json_open(out, "lines", '[');
	for (size_t i = 0; i < excerpt->count; i++)
		json_string(out, NULL, excerpt->lines[i]);
	json_close(out, "]}");
}

static void json_frame(struct buffer *out, const struct report_frame *frame)
{
	size_t count = frame->site.answer->frame_count;
	for (size_t i = 0; i < MAX(count, 1); i++) {
		json_open(out, NULL, '{');
		json_described_call(out, &frame->site, i);
		if (frame->module && !frame->site.has_elf_addr)
			json_address(out, "module_offset", frame->module_offset);
		if (frame->excerpts && i < count && frame->excerpts[i].count)
			json_excerpt(out, &frame->excerpts[i]);
		json_close(out, "}");
	}
}

static void json_thread(struct buffer *out, const struct report *report,
			const struct report_thread *thread)
{
	json_open(out, NULL, '{');
	json_number(out, "tid", thread->tid);
	json_string(out, "name", thread->name);
	json_bool(out, "crashed", thread->crashed);
	json_string(out, "stop", stop_name(thread->stop));
	json_registers(out, report->arch, thread->registers);
	json_open(out, "frames", '[');
	size_t limit = report->output_limit ? report->output_limit : SIZE_MAX;
	for (size_t i = 0; i < thread->frame_count && out->size <= limit; i++)
		json_frame(out, &thread->frames[i]);
	json_close(out, "]}");
}

static void json_module(struct buffer *out, const struct report_module *module)
{
	json_open(out, NULL, '{');
	json_string(out, "path", module->path);
	if (module->build_id.size)
		json_hex(out, "build_id", module->build_id);
	json_address(out, "start", module->start);
	json_address(out, "end", module->end);
	json_string(out, "status", report_module_status(module));
	json_string(out, "reason", module->reason);
	json_string(out, "problem", module->problem);
	json_close(out, "}");
}

void report_write_json(const struct report *report, struct buffer *out)
{
	json_open(out, NULL, '{');
	json_heading(out, report);
	json_open(out, "threads", '[');
	ARRAY_FOREACH(thread, &report->threads)
		json_thread(out, report, thread);
	json_close(out, "]");
	json_open(out, "modules", '[');
	ARRAY_FOREACH(module, &report->modules)
		json_module(out, module);
	json_close(out, "]}\n");
}
