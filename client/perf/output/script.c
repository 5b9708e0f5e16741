/* The default output of `perf script`, which many viewers and scripts read. */
#include <inttypes.h>

#include "base/text.h"
#include "perf/output/output.h"

static void append_function(struct buffer *out, const struct sites *sites, const struct site *site,
			    uint32_t i)
{
	buffer_append_char(out, ' ');
	const struct site_frame *frames = sites->frames.items;
	text_append_escaped(
		out, site->frame_count ? sites_string(sites, frames[site->first_frame + i].function)
				       : "[unknown]");
	if (site->has_symbol_offset) {
		buffer_append_char(out, '+');
		text_append_address(out, site->symbol_offset);
	}
	buffer_append_text(out, " (");
	bool is_inlined = i + 1 < site->frame_count;
	text_append_escaped(out, is_inlined ? "inlined" : sites_string(sites, site->module_name));
	buffer_append_text(out, ")\n");
}

static void render_site(struct output *output, const struct site *site)
{
	for (uint32_t i = 0; i < MAX(site->frame_count, 1); i++) {
		buffer_printf(&output->rendered, "\t%16" PRIx64, site->address);
		append_function(&output->rendered, output->sites, site, i);
	}
}

static void append_heading(struct output *output, const struct perf_stack *stack)
{
	struct buffer *out = &output->options->console->out;
	const struct perf_record *record = stack->record;
	const struct perf_facts *facts = output->facts;
	const struct perf_event *event = &facts->events.items[record->sample.event];

	SCOPED(buffer) name = {0};
	if (*stack->thread_name || record->tid == 0)
		text_append_escaped(&name,
				    *stack->thread_name ? stack->thread_name : PERF_IDLE_NAME);
	else
		buffer_printf(&name, ":%d", (int32_t)record->tid);
	buffer_printf(out, "%*s %5d ", stack->source == STACK_NONE ? 16 : 0, buffer_text(&name),
		      (int32_t)record->tid);

	if (event->attr.sample_type & PERF_SAMPLE_CPU)
		buffer_printf(out, "[%03u] ", record->sample.cpu);
	if (event->attr.sample_type & PERF_SAMPLE_TIME)
		buffer_printf(out, "%5" PRIu64 ".%06u: ", record->time_ns / 1000000000,
			      (unsigned)(record->time_ns % 1000000000 / 1000));

	size_t width = 0;
	ARRAY_FOREACH(other, &facts->events)
		width = MAX(width, strlen(other->name));
	if (event->attr.type != PERF_TYPE_TRACEPOINT || output->options->off_cpu)
		buffer_printf(out, "%10" PRIu64 " ", record->sample.period);
	buffer_printf(out, "%*s", (int)(width - strlen(event->name)), "");
	text_append_escaped(out, event->name);
	buffer_append_text(out, ": ");
}

static int add(struct output *output, const struct perf_stack *stack, struct symd_error *err)
{
	struct buffer *out = &output->options->console->out;
	append_heading(output, stack);
	if (stack->source == STACK_NONE && stack->site_count) {
		const struct site *site = &output->sites->all.items[stack->sites[0]];
		buffer_printf(out, " %16" PRIx64, stack->record->sample.ip);
		append_function(out, output->sites, site, MAX(site->frame_count, 1) - 1);
		return console_drain(output->options->console, err);
	}

	buffer_append_char(out, '\n');
	for (size_t i = 0; i < stack->site_count; i++) {
		struct bytes lines = output_rendering(output, stack->sites[i]);
		buffer_append(out, lines.data, lines.size);
	}
	if (stack_is_cut_short(stack))
		buffer_append_text(out, "\tffffffffffffffff [unknown] ([unknown])\n");
	buffer_append_char(out, '\n');
	return console_drain(output->options->console, err);
}

const struct output_format script_format = {
	.needs_offsets = true, .render = render_site, .add = add};
