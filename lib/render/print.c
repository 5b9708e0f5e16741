#include "render/print.h"

#include "render/answer.h"

void print_line(struct buffer *out, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	text_vprintf_escaped(out, format, args);
	va_end(args);
	buffer_append_char(out, '\n');
}

void print_list(struct buffer *out, const char *before, const char *separator,
		const char *const *items)
{
	for (size_t i = 0; items[i]; i++)
		buffer_printf(out, "%s%s", i ? separator : before, items[i]);
}

void print_list_json(struct buffer *out, const char *key, const char *const *items)
{
	json_open(out, key, '[');
	for (; *items; items++)
		json_string(out, NULL, *items);
	json_close(out, "]");
}

void print_position(struct buffer *out, const struct symd_frame *frame)
{
	if (!frame->file)
		return;
	text_append_escaped(out, frame->file);
	if (frame->line) {
		buffer_append_char(out, ':');
		text_append_decimal(out, frame->line);
	}
	if (frame->line && frame->column) {
		buffer_append_char(out, ':');
		text_append_decimal(out, frame->column);
	}
}

void print_frame(struct buffer *out, const struct symd_frame *frame)
{
	text_append_escaped(out, frame->function ? frame->function : "??");
	if (frame->file)
		buffer_append_text(out, " at ");
	print_position(out, frame);
}

const char *frame_function(const struct symd_answer *answer, uint32_t i)
{
	if (i + 1 == answer->frame_count && answer->symbol_name)
		return answer->symbol_name;
	return answer->frames[i].function ? answer->frames[i].function : "??";
}

/* With no source position, the distance into the symbol is the next best thing. */
static void print_symbol(struct buffer *out, const struct symd_address *address,
			 const struct symd_answer *answer)
{
	text_append_escaped(out, answer->symbol_name);
	if (!(address->flags & SYMD_FILE_OFFSET) && address->address > answer->symbol_start) {
		buffer_append_char(out, '+');
		text_append_address(out, address->address - answer->symbol_start);
	}
}

static void print_chain(struct buffer *out, const struct symd_answer *answer, size_t indent)
{
	static const char next_line[] = "\n                    ";
	print_frame(out, &answer->frames[0]);
	for (uint32_t i = 1; i < answer->frame_count; i++) {
		buffer_append(out, next_line, 1 + MIN(indent, sizeof(next_line) - 2));
		buffer_append_text(out, "inlined in ");
		print_frame(out, &answer->frames[i]);
	}
}

static void print_shortfall(struct buffer *out, const struct symd_answer *answer)
{
	buffer_append_text(out, " (");
	if (answer->status != SYMD_OK)
		buffer_append_text(out, status_name(answer->status));
	if (answer->status != SYMD_OK && answer->reason)
		buffer_append_text(out, ": ");
	if (answer->reason)
		text_append_escaped(out, answer->reason);
	buffer_append_char(out, ')');
}

void print_answer(struct buffer *out, const struct symd_address *address,
		  const struct symd_answer *answer)
{
	size_t line_start = out->size;
	text_append_address(out, address->address);
	buffer_append_text(out, "  ");

	bool has_source = answer->frame_count > 1 || (answer->frame_count && answer->frames->file);
	if (!has_source && answer->symbol_name)
		print_symbol(out, address, answer);
	else if (answer->frame_count)
		print_chain(out, answer, out->size - line_start);
	else
		buffer_append_text(out, "??");

	if (answer->status != SYMD_OK || answer->reason)
		print_shortfall(out, answer);
	buffer_append_char(out, '\n');
}

void print_answer_json(struct buffer *out, const struct symd_address *address,
		       const struct symd_answer *answer)
{
	json_answer(out, address->address, answer);
	buffer_append_char(out, '\n');
}

void print_size(struct buffer *out, uint64_t bytes)
{
	unsigned unit = bytes ? (bit_width(bytes) - 1) / 10 : 0;
	if (unit == 0)
		buffer_printf(out, "%u B", (unsigned)bytes);
	else
		buffer_printf(out, "%.1f %ciB", (double)bytes / (double)(1ULL << 10 * unit),
			      " KMGTPE"[unit]);
}
