/* The words by which crashes are grouped. docs/crashes.md states the rule. */
#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>

#include "base/hash.h"
#include "crash/conclusions.h"
#include "crash/signals.h"

#define MAX_NAMES 5
#define SEPARATOR " | "
/* A fault this near the stack pointer, under a function that recurs so often, is an overflow. */
#define OVERFLOW_DISTANCE (64 * KIB)
#define OVERFLOW_TURNS 8

static const char *const runtime_libraries[] = {
	"libc.so*",      "libc-[0-9]*",  "libc.musl-*", "ld-musl-*",   "libpthread[.-]*",
	"libgcc_s.so*",  "libstdc++.*",  "libc++.so*",  "libc++abi.*", "libc++_shared.*",
	"libunwind.so*", "lib?*san.so*", "[[]vdso]",    NULL,
};

/* What lies between a failed check and the signal, where a runtime is linked statically. */
static const char *const runtime_functions[] = {
	"__*",
	"_Unwind_*",
	"abort",
	"abort_message",
	"raise",
	"gsignal",
	"pthread_kill",
	"tgkill",
	"malloc_printerr",
	"std::terminate",
	"std::__*",
	"std::rethrow_exception",
	"rust_*",
	"core::panic*",
	"std::panic*",
	"panic_abort::*",
	"std::sys*",
	"std::process::abort",
	"core::*_failed",
	"core::*_fail",
	"runtime.*",
	"internal/runtime/*",
	NULL,
};

/* What calls a thread's or a program's first function. */
static const char *const start_functions[] = {
	"__libc_start_*", "start_thread",    "*::__rust_begin_short_backtrace*",
	"runtime.main",   "runtime.goexit*", NULL,
};

/* Every thread of Rust's and every panic passes through such a function. */
#define RUST_MARK "_short_backtrace"
static const char *const rust_library_crates[] = {"core::*", "alloc::*", "std::*", "hashbrown::*",
						  NULL};

struct call {
	const char *name;
	bool is_in_runtime_library;
};

typedef ARRAY(struct call) call_array;

static bool matches_any(const char *const *patterns, const char *text)
{
	while (*patterns && fnmatch(*patterns, text, 0) != 0)
		patterns++;
	return *patterns;
}

/* Without what a compiler adds for a clone or a hash, which change from build to build. */
static const char *plain_name(struct arena *arena, const char *name)
{
	static const char *const marks[] = {" [clone",  " (.",    ".cold",      ".part.",
					    ".isra.",   ".llvm.", ".lto_priv.", ".constprop.",
					    ".__uniq.", "@"};
	size_t length = strlen(name);
	for (size_t i = 0; i < COUNT_OF(marks); i++) {
		const char *mark = strstr(name, marks[i]);
		length = mark ? MIN(length, (size_t)(mark - name)) : length;
	}
	return arena_string(arena, name, length);
}

static const char *place_name(struct arena *arena, const struct report_frame *frame)
{
	if (!frame->module)
		return "??";
	return arena_printf(arena, "%s+0x%" PRIx64, basename(frame->module->path),
			    frame->module_offset);
}

static bool is_word_char(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* "<usize as core::slice::SliceIndex>::index" is, and "<app::Row as core::ops::Drop>::drop" is not.
 */
static bool is_of_rust_library(const char *name)
{
	for (const char *end = name; (end = strstr(end, "::")); end += 2) {
		const char *start = end;
		while (start > name && is_word_char(start[-1]))
			start--;
		bool is_crate = start < end && (start == name || start[-1] != ':');
		if (is_crate && !matches_any(rust_library_crates, start))
			return false;
	}
	return strstr(name, "::");
}

/* It is linked into the program, where only names tell it apart. In C++ they could be anyone's. */
static void mark_rust_library(call_array *calls)
{
	bool is_rust = false;
	ARRAY_FOREACH(call, calls)
		is_rust |= strstr(call->name, RUST_MARK) != NULL;
	ARRAY_FOREACH(call, calls)
		call->is_in_runtime_library |= is_rust && is_of_rust_library(call->name);
}

static void drop_start(call_array *calls)
{
	for (size_t i = 1; i < calls->count; i++)
		if (matches_any(start_functions, calls->items[i].name))
			calls->count = i;
}

static bool list_calls(struct report *report, const struct symd_answer *answers, call_array *calls)
{
	const struct report_thread *thread = report->threads.items;
	for (size_t i = report->fault_frame; i < thread->frame_count; i++) {
		const struct report_frame *frame = &thread->frames[i];
		struct call call = {
			.is_in_runtime_library =
				frame->site.module &&
				matches_any(runtime_libraries, basename(frame->site.module)),
		};
		for (size_t n = 0; n < MAX(answers[i].frame_count, 1); n++) {
			const char *name =
				answers[i].frame_count ? answers[i].frames[n].function : NULL;
			call.name = name ? plain_name(&report->arena, name)
					 : place_name(&report->arena, frame);
			if (!call.name || !array_push(calls, call))
				return false;
			if (strcmp(call.name, "main") == 0)
				return true;
		}
	}
	return true;
}

/* Unless nothing else is known. */
static void drop_runtime(call_array *calls)
{
	size_t kept = 0;
	ARRAY_FOREACH(call, calls)
		if (!call->is_in_runtime_library &&
		    (kept || !matches_any(runtime_functions, call->name)))
			calls->items[kept++] = *call;
	calls->count = kept ? kept : calls->count;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct call *)a)->name, ((const struct call *)b)->name);
}

/* Where in a recursion the stack runs out is chance. This leaves its functions, sorted, and says
 * whether there are any. */
static bool keep_recursion(call_array *calls, struct int_map *counts)
{
	size_t kept = 0;
	ARRAY_FOREACH(call, calls) {
		uint64_t *count =
			int_map_at(counts, hash_bytes(call->name, strlen(call->name)) | 1);
		if (++*count == OVERFLOW_TURNS)
			calls->items[kept++] = *call;
	}
	if (kept)
		qsort(calls->items, calls->count = kept, sizeof(struct call), compare_names);
	return kept;
}

static void append_names(struct buffer *text, const call_array *calls)
{
	const char *names[MAX_NAMES];
	size_t count = 0;
	for (size_t i = 0; i < calls->count && count < MAX_NAMES; i++) {
		size_t same = 0;
		while (same < count && strcmp(names[same], calls->items[i].name) != 0)
			same++;
		if (same < count)
			continue;
		names[count++] = calls->items[i].name;
		buffer_printf(text, SEPARATOR "%s", calls->items[i].name);
	}
}

bool make_signature(struct report *report, const struct symd_answer *short_answers)
{
	AUTO_FREE call_array calls = {0};
	SCOPED(int_map) counts = {0};
	if (!list_calls(report, short_answers, &calls) ||
	    !int_map_reserve(&counts, calls.count + 1))
		return false;
	mark_rust_library(&calls);
	drop_start(&calls);
	drop_runtime(&calls);

	const struct report_signal *signal =
		report->first_fault.number ? &report->first_fault : &report->signal;
	bool is_near_sp =
		signal->number == SIGSEGV && signal->has_addr &&
		signal->addr - report->fault_sp + OVERFLOW_DISTANCE < 2 * OVERFLOW_DISTANCE;
	char name[SIGNAL_NAME_SIZE];
	SCOPED(buffer) text = {0};
	buffer_append_text(&text, signal_name(signal->number, name));
	if (is_near_sp && keep_recursion(&calls, &counts))
		buffer_append_text(&text, SEPARATOR "stack overflow");
	append_names(&text, &calls);
	report->signature = text.failed ? NULL : arena_string(&report->arena, text.data, text.size);
	return report->signature;
}
