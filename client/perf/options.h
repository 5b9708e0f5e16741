/* How to turn a recording into stacks, and what to do it with. */
#pragma once

#include <symd.h>

#include "perf/filter.h"
#include "render/console.h"

enum perf_weight {
	WEIGH_SAMPLES,
	WEIGH_PERIODS,
	WEIGH_AS_NEEDED, /* periods, unless they are all equal */
};

struct perf_options {
	struct symd *symd;
	struct symd_result *result; /* is overwritten */
	struct console *console;

	const struct output_format *format;
	const char *title;      /* of a flame graph */
	const char *event_name; /* NULL for the format's default */
	bool off_cpu;           /* take the times that threads did not run, and no other event */
	struct perf_filter filter;
	enum perf_weight weight;
	bool per_thread; /* keep threads of one name apart */
	bool by_lines;   /* rather than by functions */
	uint32_t symbolize_flags;
	bool quiet;          /* give warnings, but no summary */
	const char *sysroot; /* empty for none */

	/* These may be NULL. */
	const char *build_id_dir; /* perf's cache of binaries */
	const char *kallsyms;
	const char *vmlinux;
	bool forces;       /* uses even a file that was replaced during the recording */
	bool trusts_files; /* whatever their inode, time or owner */
};
