#include "crash/report.h"

#include <inttypes.h>
#include <signal.h>

#include "cli/print.h"
#include "render/answer.h"

#define MAX_FRAME_LIMIT (1U << 20)
/* A recursion of more turns is shown as its first turn and a count. */
#define MOST_TURNS_SHOWN 3
#define LONGEST_TURN 64

/* A physical frame, with all that is known of it. */
struct site {
	const struct symd_stack_frame *frame;
	const struct symd_answer *answer;
	bool has_elf_addr;
	uint64_t elf_addr;
};

/* One thread on its way out. */
struct listing {
	const struct symd_thread *thread;
	enum symd_stop stop;
	ARRAY(struct site) sites;
};

static void listing_clear(struct listing *listing)
{
	free(listing->sites.items);
}

static struct symd_module *module_of(const struct symd_stack_frame *frame)
{
	return frame->mapping ? frame->mapping->module : NULL;
}

/* Anonymous memory has names too, such as "[heap]". */
static const char *module_path(const struct symd_stack_frame *frame)
{
	const struct symd_mapping *mapping = frame->mapping;
	return mapping && (mapping->module || mapping->problem) ? mapping->path : NULL;
}

static int list_sites(struct cli *cli, struct listing *listing, const struct symd_stack *stack,
		      struct symd_error *err)
{
	listing->stop = stack->stop;
	listing->sites.count = 0;
	if (!array_reserve(&listing->sites, stack->frame_count))
		return fail_memory(err, "printing a stack");
	const uint64_t *elf_addrs = symd_result_elf_addrs(cli->result, stack->answers);
	for (size_t i = 0; i < stack->frame_count; i++)
		listing->sites.items[listing->sites.count++] = (struct site){
			.frame = &stack->frames[i],
			.answer = &stack->answers[i],
			.has_elf_addr = elf_addrs[i] != SYMD_NO_ADDRESS,
			.elf_addr = elf_addrs[i],
		};
	return 0;
}

/* ---- JSON ---- */

static void json_site(struct buffer *out, const struct site *site)
{
	const struct symd_stack_frame *frame = site->frame;
	struct stack_site shown = {
		.pc = frame->pc,
		.found_by = frame->found_by,
		.answer = site->answer,
		.module = module_path(frame),
		.problem = frame->mapping ? frame->mapping->problem : NULL,
		.has_elf_addr = site->has_elf_addr,
		.elf_addr = site->elf_addr,
	};
	if (module_of(frame))
		shown.build_id.data = symd_module_build_id(module_of(frame), &shown.build_id.size);
	json_stack_site(out, &shown);
}

static void json_thread(struct buffer *out, const struct listing *listing)
{
	json_open(out, NULL, '{');
	json_number(out, "tid", listing->thread->tid);
	json_string(out, "name", listing->thread->name);
	json_bool(out, "crashed", listing->thread->crashed);
	json_string(out, "stop", symd_stop_name(listing->stop));
	json_open(out, "frames", '[');
	ARRAY_FOREACH(site, &listing->sites)
		json_site(out, site);
	json_close(out, "]}");
}

static void json_heading(struct buffer *out, const struct symd_snapshot *snapshot)
{
	json_open(out, NULL, '{');
	json_number(out, "pid", snapshot->pid);
	json_string(out, "command", snapshot->command);
	json_known_number(out, "signal", snapshot->signal);
	if (snapshot->has_fault_addr)
		json_address(out, "fault_address", snapshot->fault_addr);
	if (snapshot->truncated)
		json_bool(out, "truncated", true);
	if (*snapshot->warnings) {
		json_open(out, "warnings", '[');
		for (const char *const *warning = snapshot->warnings; *warning; warning++)
			json_string(out, NULL, *warning);
		json_close(out, "]");
	}
	json_open(out, "threads", '[');
}

/* ---- Text ---- */

static void text_function(struct buffer *out, const struct site *site, size_t index)
{
	const struct symd_answer *answer = site->answer;
	if (answer->frame_count == 0) {
		buffer_append_text(out, "??");
		return;
	}
	print_frame(out, &answer->frames[index]);
	if (answer->frame_count == 1 && !answer->frames->file && answer->symbol_name &&
	    site->has_elf_addr && site->elf_addr > answer->symbol_start)
		buffer_printf(out, "+0x%" PRIx64, site->elf_addr - answer->symbol_start);
}

static void text_site(struct buffer *out, const struct site *site, size_t number)
{
	size_t line_start = out->size;
	buffer_printf(out, "  #%-3zu 0x%012" PRIx64 "  ", number, site->frame->pc);
	int indent = (int)(out->size - line_start);
	text_function(out, site, 0);
	for (size_t i = 1; i < site->answer->frame_count; i++) {
		buffer_printf(out, "\n%*sinlined in ", indent, "");
		text_function(out, site, i);
	}

	const char *path = module_path(site->frame);
	if (path) {
		buffer_append_text(out, "  (");
		text_append_escaped(out, basename(path));
		if (site->has_elf_addr)
			buffer_printf(out, "+0x%" PRIx64, site->elf_addr);
		buffer_append_char(out, ')');
	}
	if (site->frame->found_by != SYMD_BY_REGISTERS && site->frame->found_by != SYMD_BY_CFI)
		buffer_printf(out, "  [by %s]", symd_found_by_name(site->frame->found_by));
	buffer_append_char(out, '\n');
}

static void text_stop(struct buffer *out, enum symd_stop stop)
{
	static const char *const words[] = {
		[SYMD_STACK_TRUNCATED] = "the next frame lies in memory that is missing",
		[SYMD_NO_RULE] = "this code has neither unwind rules nor a frame pointer",
		[SYMD_NO_MODULE] = "this address is in no module whose file could be used",
		[SYMD_MISSING_REGISTER] = "the rule needs a register that is lost",
		[SYMD_NO_PROGRESS] = "the frames go round in a loop",
		[SYMD_FRAME_LIMIT] = "there are more frames; raise --max-frames",
	};
	if (stop < COUNT_OF(words) && words[stop])
		buffer_printf(out, "  cut short (%s): %s\n", symd_stop_name(stop), words[stop]);
}

struct recursion {
	size_t length; /* of one turn, in frames */
	size_t turns;
};

static bool is_same_site(const struct site *a, const struct site *b)
{
	return a->frame->pc == b->frame->pc && a->frame->flags == b->frame->flags;
}

/* The recursion that covers most of the sites from the first on; or else one turn of that site. */
static struct recursion find_recursion(const struct site *sites, size_t count)
{
	struct recursion best = {1, 1};
	for (size_t length = 1; length <= LONGEST_TURN; length++) {
		size_t end = length;
		while (end < count && is_same_site(&sites[end], &sites[end - length]))
			end++;
		size_t turns = end / length;
		if (turns > MOST_TURNS_SHOWN && turns * length > best.turns * best.length)
			best = (struct recursion){length, turns};
	}
	return best;
}

static void text_sites(struct buffer *out, const struct site *sites, size_t count)
{
	for (size_t at = 0; at < count;) {
		struct recursion run = find_recursion(sites + at, count - at);
		for (size_t i = at; i < at + run.length; i++)
			text_site(out, &sites[i], i);
		if (run.length > 1)
			buffer_printf(out, "       the same %zu frames %zu more times\n",
				      run.length, run.turns - 1);
		else if (run.turns > 1)
			buffer_printf(out, "       the same frame %zu more times\n", run.turns - 1);
		at += run.length * run.turns;
	}
}

static void text_thread(struct buffer *out, const struct listing *listing)
{
	buffer_printf(out, "\nThread %u", listing->thread->tid);
	if (listing->thread->name) {
		buffer_append_text(out, " \"");
		text_append_escaped(out, listing->thread->name);
		buffer_append_char(out, '"');
	}
	buffer_append_text(out, listing->thread->crashed ? " (crashed)\n" : "\n");
	text_sites(out, listing->sites.items, listing->sites.count);
	text_stop(out, listing->stop);
}

static const char *describe_cause(const struct symd_snapshot *snapshot)
{
	static const struct {
		uint32_t signal;
		int code;
		const char *words;
	} causes[] = {
		{SIGSEGV, SEGV_MAPERR, "address not mapped"},
		{SIGSEGV, SEGV_ACCERR, "access not permitted"},
		{SIGSEGV, SI_KERNEL, "general protection fault"},
		{SIGBUS, BUS_ADRALN, "misaligned address"},
		{SIGBUS, BUS_ADRERR, "no memory behind the address"},
		{SIGFPE, FPE_INTDIV, "integer division by zero"},
	};
	for (size_t i = 0; i < COUNT_OF(causes); i++)
		if (causes[i].signal == snapshot->signal && causes[i].code == snapshot->signal_code)
			return causes[i].words;
	return sigdescr_np((int)snapshot->signal);
}

static void text_heading(struct buffer *out, const struct symd_snapshot *snapshot)
{
	buffer_printf(out, "Process %u", snapshot->pid);
	if (snapshot->command) {
		buffer_append_text(out, ": ");
		text_append_escaped(out, snapshot->command);
	}
	if (snapshot->signal) {
		const char *name = sigabbrev_np((int)snapshot->signal);
		buffer_printf(out, "\nEnded by signal %u", snapshot->signal);
		if (name)
			buffer_printf(out, ", SIG%s (%s)", name, describe_cause(snapshot));
	}
	if (snapshot->has_fault_addr)
		buffer_printf(out, ", at address 0x%" PRIx64, snapshot->fault_addr);
	for (const char *const *warning = snapshot->warnings; *warning; warning++) {
		buffer_append_text(out, "\nWarning: ");
		text_append_escaped(out, *warning);
	}
	buffer_append_char(out, '\n');
}

/* ---- Both ---- */

uint32_t report_parse_number(struct cli *cli, const char *what, const char *text, uint32_t most)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);
	if (end[strspn(end, " \t\r\n")] || strchr(text, '-') || value == 0 || value > most)
		cli_usage_error(cli, "%s must be a number from 1 to %u, not '%s'", what, most,
				text);
	return (uint32_t)value;
}

int report_begin(struct cli *cli, struct report_options *options, struct symd_error *err)
{
	if (options->max_frames)
		options->frame_limit = report_parse_number(cli, "--max-frames", options->max_frames,
							   MAX_FRAME_LIMIT);
	return cli_connect(cli, err);
}

int report_print(struct cli *cli, const struct report_options *options,
		 const struct symd_snapshot *snapshot, struct symd_error *err)
{
	struct symd_unwind_options how = {
		.size = sizeof(how),
		.frame_limit = options->frame_limit,
		.symbolize = true,
		.symbolize_flags = SYMD_ELF_ADDRESSES | (options->mangled ? 0 : SYMD_DEMANGLE) |
				   (options->no_lines ? SYMD_NO_LINES : 0),
	};
	const struct symd_stack *stacks;
	int r = symd_unwind_stacks(cli->symd, snapshot->samples, snapshot->thread_count, &how,
				   cli->result, &stacks, err);
	if (r < 0 || (r = cli_redirect(cli, options->output, err)) < 0)
		return r;

	SCOPED(listing) listing = {0};
	(options->json ? json_heading : text_heading)(&cli->out, snapshot);
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		listing.thread = &snapshot->threads[i];
		if ((r = list_sites(cli, &listing, &stacks[i], err)) < 0)
			return r;
		(options->json ? json_thread : text_thread)(&cli->out, &listing);
	}
	if (options->json)
		json_close(&cli->out, "]}\n");
	return 0;
}
