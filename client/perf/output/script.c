/* The default output of `perf script`, which many viewers and scripts read. */
#include "base/text.h"
#include "perf/output/output.h"

/* Right-aligns what was appended since `start`. printf() would take a fifth of the time. */
static void pad(struct buffer *out, size_t start, size_t width, char fill)
{
	size_t length = out->size - start;
	if (length >= width || !buffer_reserve(out, width - length))
		return;
	memmove(out->data + start + width - length, out->data + start, length);
	memset(out->data + start, fill, width - length);
	out->size = start + width;
}

/* A thread that has exited is -1. */
static void append_tid(struct buffer *out, uint32_t tid, size_t width)
{
	size_t start = out->size;
	buffer_append_text(out, (int32_t)tid < 0 ? "-" : "");
	text_append_decimal(out, (int32_t)tid < 0 ? -tid : tid);
	pad(out, start, width, ' ');
}

/* In 16 columns, after `indent`. */
static void append_address(struct buffer *out, char indent, uint64_t address)
{
	buffer_append_char(out, indent);
	text_append_wide_hex(out, address, 16, ' ');
}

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
		append_address(&output->rendered, '\t', site->address);
		append_function(&output->rendered, output->sites, site, i);
	}
}

static void append_thread(struct buffer *out, const struct perf_stack *stack)
{
	uint32_t tid = stack->record->tid;
	size_t start = out->size;
	if (*stack->thread_name || tid == 0) {
		text_append_escaped(out, *stack->thread_name ? stack->thread_name : PERF_IDLE_NAME);
	} else {
		buffer_append_char(out, ':');
		append_tid(out, tid, 0);
	}
	pad(out, start, stack->source == STACK_NONE ? 16 : 0, ' ');
	buffer_append_char(out, ' ');
	append_tid(out, tid, 5);
	buffer_append_char(out, ' ');
}

static void append_event(struct buffer *out, const struct perf_facts *facts,
			 const struct perf_event *event)
{
	size_t start = out->size, width = 0;
	ARRAY_FOREACH(other, &facts->events)
		width = MAX(width, strlen(other->name));
	text_append_escaped(out, event->name);
	pad(out, start, width, ' ');
	buffer_append_text(out, ": ");
}

static void append_heading(struct output *output, const struct perf_stack *stack)
{
	struct buffer *out = &output->options->console->out;
	const struct perf_record *record = stack->record;
	const struct perf_event *event = &output->facts->events.items[record->sample.event];
	append_thread(out, stack);
	if (event->attr.sample_type & PERF_SAMPLE_CPU) {
		buffer_append_char(out, '[');
		text_append_wide_decimal(out, record->sample.cpu, 3, '0');
		buffer_append_text(out, "] ");
	}
	if (event->attr.sample_type & PERF_SAMPLE_TIME) {
		text_append_wide_decimal(out, record->time_ns / 1000000000, 5, ' ');
		buffer_append_char(out, '.');
		text_append_wide_decimal(out, record->time_ns % 1000000000 / 1000, 6, '0');
		buffer_append_text(out, ": ");
	}
	if (event->attr.type != PERF_TYPE_TRACEPOINT || output->options->off_cpu) {
		text_append_wide_decimal(out, record->sample.period, 10, ' ');
		buffer_append_char(out, ' ');
	}
	append_event(out, output->facts, event);
}

static int add(struct output *output, const struct perf_stack *stack, struct symd_error *err)
{
	struct buffer *out = &output->options->console->out;
	append_heading(output, stack);
	if (stack->source == STACK_NONE && stack->site_count) {
		const struct site *site = &output->sites->all.items[stack->sites[0]];
		append_address(out, ' ', stack->record->sample.ip);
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
