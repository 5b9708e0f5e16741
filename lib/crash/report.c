#include "crash/report.h"

#include "base/sort.h"

void report_clear(struct report *report)
{
	free(report->warnings.items);
	free(report->modules.items);
	free(report->threads.items);
	arena_clear(&report->arena);
}

const struct symd_mapping *report_mapping_at(const struct report *report, uint64_t runtime_addr)
{
	size_t count = count_keys_up_to(report->mappings, report->mapping_count,
					sizeof(*report->mappings), runtime_addr);
	return count && runtime_addr < report->mappings[count - 1].end
		       ? &report->mappings[count - 1]
		       : NULL;
}

/* A file that is mapped twice spans the modules in between, so the path must agree too. */
static struct report_module *module_of(const struct report *report,
				       const struct symd_mapping *mapping)
{
	struct report_module *modules = report->modules.items;
	size_t count =
		count_keys_up_to(modules, report->modules.count, sizeof(*modules), mapping->start);
	while (count && (mapping->start >= modules[count - 1].end ||
			 strcmp(modules[count - 1].path, mapping->path) != 0))
		count--;
	return count ? &modules[count - 1] : NULL;
}

struct report_frame report_frame_of(const struct report *report,
				    const struct symd_stack_frame *frame,
				    const struct symd_answer *answer, uint64_t elf_addr)
{
	struct report_frame described = {
		.site = {.pc = frame->pc,
			 .found_by = frame->found_by,
			 .answer = answer,
			 .has_elf_addr = elf_addr != SYMD_NO_ADDRESS,
			 .elf_addr = elf_addr},
		.is_return_address = frame->flags & SYMD_RETURN_ADDRESS,
	};
	/* Anonymous memory has names too, such as "[heap]". */
	const struct symd_mapping *mapping = frame->mapping;
	if (!mapping || !mapping->path || !(mapping->module || mapping->problem))
		return described;

	described.site.module = mapping->path;
	described.site.problem = mapping->problem;
	described.index = mapping->module;
	if ((described.module = module_of(report, mapping))) {
		described.site.build_id = described.module->build_id;
		described.module_offset = frame->pc - described.module->start;
	}
	return described;
}

bool report_add_stack(struct report *report, struct report_thread *thread,
		      const struct symd_stack *stack, const uint64_t *elf_addrs)
{
	thread->frames = arena_array(&report->arena, stack->frame_count, sizeof(*thread->frames));
	if (!thread->frames)
		return false;
	thread->frame_count = stack->frame_count;
	thread->stop = stack->stop;
	for (size_t i = 0; i < stack->frame_count; i++)
		thread->frames[i] = report_frame_of(report, &stack->frames[i], &stack->answers[i],
						    elf_addrs[i]);
	return true;
}

const char *report_module_status(const struct report_module *module)
{
	return module->problem && !module->has_frames ? "unused" : status_name(module->status);
}
