/* Sanitizer reports that were made with symbolize=0:
 *
 *     #3 0x55d0c0de124a  (/srv/app+0x124a) (BuildId: 01ab)
 *     #3 <null> <null> (app+0x124a) (BuildId: 01ab)             ThreadSanitizer
 *   SUMMARY: AddressSanitizer: heap-use-after-free (/srv/app+0x124a) (BuildId: 01ab)
 *
 * They come out as the sanitizer would have printed them. Its addresses are of the calls already.
 */
#include <inttypes.h>

#include "base/text.h"
#include "logs/expand.h"
#include "render/print.h"

struct report_line {
	struct log_line line;
	const char *mark; /* the '#'; NULL in a summary */
	uint64_t number;
	const char *after_number;
	uint64_t runtime_addr;
	const char *after_pc; /* `after_number` if it has none */
	/* "(PATH+0xADDRESS) (BuildId: HEX)" */
	const char *where_start;
	const char *where_end;
	struct symd_mapped_file file;
	uint64_t elf_addr;
};

/* Where the path that ends at `plus` starts, or NULL. It may hold anything if it comes first. After
 * a function's name, which may have parentheses too, it cannot hold " (". */
static const char *find_path(const char *from, const char *plus)
{
	const char *at = from;
	while (skip_text(&at, plus, " ") || skip_text(&at, plus, "<null>"))
		continue;
	if (skip_text(&at, plus, "("))
		return at;
	for (at = plus; at > from + 1; at--)
		if (at[-1] == '(' && at[-2] == ' ')
			return at;
	return NULL;
}

static bool find_module_offset(struct filter *filter, const char *from, struct report_line *ret)
{
	const char *end = ret->line.end;
	const char *plus = NULL, *at = NULL;
	for (const char *next = from; !plus && (next = find_text(next, end, "+0x")); next++) {
		at = next + 1;
		if (take_number(&at, end, &ret->elf_addr) && skip_text(&at, end, ")"))
			plus = next;
	}
	const char *path = plus ? find_path(from, plus) : NULL;
	if (!path)
		return false;

	const char *id = at;
	const char *id_end = skip_text(&id, end, " (BuildId: ") ? find_text(id, end, ")") : NULL;
	ret->where_start = path - 1;
	ret->where_end = id_end ? id_end + 1 : at;
	return name_file(filter, between(path, plus), between(id, id_end ? id_end : id),
			 &ret->file);
}

/* "#3 0x55d0c0de124a ", after whatever a logger put before it. */
static bool find_frame(struct report_line *frame)
{
	struct log_line line = frame->line;
	for (const char *mark = line.start; (mark = find_text(mark, line.end, "#")); mark++) {
		const char *at = mark + 1;
		if (!take_number(&at, line.end, &frame->number))
			continue;
		frame->mark = mark;
		frame->after_number = frame->after_pc = at;
		if (!skip_text(&at, line.end, " "))
			continue;
		if (find_text(at, MIN(at + 2, line.end), "0x") &&
		    take_number(&at, line.end, &frame->runtime_addr))
			frame->after_pc = at;
		else if (!skip_text(&at, line.end, "<null>"))
			continue;
		return true;
	}
	frame->mark = NULL;
	return false;
}

static void print_number(struct filter *filter, const struct report_line *frame)
{
	copy_text(filter, frame->line.start, frame->mark);
	buffer_printf(filter->out, "#%" PRIu64, frame->number + filter->frames_added);
}

static void print_where(struct filter *filter, const struct report_line *report,
			const struct symd_frame *frame)
{
	if (frame->file)
		print_position(filter->out, frame);
	else
		copy_text(filter, report->where_start, report->where_end);
}

static void print_frames(struct filter *filter, const struct report_line *frame,
			 const struct symd_answer *answer)
{
	struct buffer *out = filter->out;
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		buffer_append_text(out, i ? frame->line.newline : "");
		filter->frames_added += i > 0;
		print_number(filter, frame);
		copy_text(filter, frame->after_number, frame->after_pc);
		buffer_append_text(out, frame->after_pc > frame->after_number ? " in " : " ");
		text_append_escaped(out, frame_function(answer, i));
		buffer_append_char(out, ' ');
		print_where(filter, frame, &answer->frames[i]);
		copy_text(filter, frame->where_end, frame->line.end);
	}
}

static void print_summary(struct filter *filter, const struct report_line *summary,
			  const struct symd_answer *answer)
{
	const char *rest = summary->where_end;
	copy_text(filter, summary->line.start, summary->where_start);
	print_where(filter, summary, &answer->frames[0]);
	if (!skip_text(&rest, summary->line.end, " in ")) {
		buffer_append_text(filter->out, " in ");
		text_append_escaped(filter->out, frame_function(answer, 0));
		skip_text(&rest, summary->line.end, " ");
	} else {
		rest = summary->where_end;
	}
	copy_text(filter, rest, summary->line.end);
}

static int look_up(struct filter *filter, const struct report_line *report,
		   const struct symd_answer **ret)
{
	const struct symd_binary *binary;
	int r = filter_locate(filter, &report->file, &binary);
	if (r < 0 || !binary->module)
		return r < 0 ? r : leave_frame(filter, LACKS_FILE);
	struct symd_address address = {.module = binary->module, .address = report->elf_addr};
	if ((r = check_base(filter, address, report->runtime_addr)) <= 0)
		return r;
	r = filter_symbolize(filter, address, filter->options->symbolize_flags, ret);
	if (r == 0)
		count_answer(filter, *ret);
	return r;
}

int expand_sanitizer_frame(struct filter *filter, struct log_line line)
{
	struct report_line report = {.line = line};
	const char *from = find_frame(&report) ? report.after_pc
					       : find_text(line.start, line.end, "SUMMARY: ");
	if (!report.mark || report.number == 0)
		filter->frames_added = 0;
	if (!from)
		return 0;

	const struct symd_answer *answer = &(struct symd_answer){0};
	int r = find_module_offset(filter, from, &report) ? look_up(filter, &report, &answer) : 0;
	if (r < 0)
		return r;

	if (answer->frame_count) {
		(report.mark ? print_frames : print_summary)(filter, &report, answer);
	} else if (report.mark && filter->frames_added) {
		print_number(filter, &report);
		copy_text(filter, report.after_number, line.end);
	} else {
		return 0;
	}
	return 1;
}
