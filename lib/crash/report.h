/* A crash report: what is known of a process and its threads' stacks, and what follows from that.
 * It knows no client and no daemon. Its maker fills in the facts, unwinds the threads, and then
 * calls report_add_stack() for each, report_conclude(), and one of the writers. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "render/answer.h"
#include "unwind/arch.h"

struct report_signal {
	uint32_t number; /* 0 for none */
	bool has_code;
	int32_t code;
	bool has_addr;
	uint64_t addr;
};

struct report_module {
	uint64_t start;
	uint64_t end;
	const char *path;
	struct bytes build_id;
	const char *problem; /* why its file is not used; or NULL */
	bool is_program;

	/* report_conclude() sets these, from the answers of its frames. */
	bool has_frames;
	enum symd_status status;
	const char *reason;
};

/* Lines of a source file. */
struct source_excerpt {
	uint32_t first_line;
	uint32_t count;
	const char *const *lines;
};

/* A physical frame; or one that has left the stack, or was found by scanning it. */
struct report_frame {
	struct described_frame site;
	bool is_return_address;
	struct report_module *module;          /* or NULL */
	uint64_t module_offset;                /* of its pc, from the start of that module */
	struct symd_module *index;             /* of that module; or NULL */
	const struct source_excerpt *excerpts; /* one for each frame of its answer; or NULL */
};

struct report_thread {
	uint32_t tid;
	bool crashed;
	const char *name; /* or NULL */
	const struct symd_registers *registers;
	struct symd_memory memory;

	struct report_frame *frames; /* innermost first */
	size_t frame_count;
	enum symd_stop stop; /* why unwinding ended, whatever a scan found afterwards */
};

/* It borrows all but what lies in its arena. What is unknown is NULL or 0. */
struct report {
	const struct arch *arch;
	uint32_t pid;
	const char *command;
	const char *system;
	const char *system_version;
	uint32_t cpu_count;
	struct report_signal signal;
	bool truncated;
	ARRAY(const char *) warnings;
	ARRAY(struct report_module) modules; /* ascending */
	ARRAY(struct report_thread) threads; /* the crashed one first */
	const struct symd_mapping *mappings; /* ascending */
	size_t mapping_count;
	size_t output_limit; /* past so many bytes, report_write_json() leaves frames out */

	/* report_conclude() sets these. */
	struct report_signal first_fault; /* if it came before `signal` */
	size_t fault_frame; /* which frame of the crashed thread took the first signal */
	uint64_t fault_sp;  /* its stack pointer */
	const char *message;
	const char *signature;

	struct arena arena;
};

void report_clear(struct report *report);

/* Describes a frame. `elf_addr` may be SYMD_NO_ADDRESS. */
struct report_frame report_frame_of(const struct report *report,
				    const struct symd_stack_frame *frame,
				    const struct symd_answer *answer, uint64_t elf_addr);

/* Gives the thread the frames of a symbolized stack. False when memory ran out. */
bool report_add_stack(struct report *report, struct report_thread *thread,
		      const struct symd_stack *stack, const uint64_t *elf_addrs);

/* What conclusions need to know of modules. */
struct report_lookups {
	/* For each frame of the crashed thread, an answer with SYMD_SHORT_NAMES. */
	const struct symd_answer *short_answers;
	/* Gives the ELF address of a symbol, or false. */
	bool (*find_symbol)(void *context, struct symd_module *module, const char *name,
			    uint64_t *ret);
	/* The demangled symbol that covers the address, or NULL. It lasts until the next call. */
	const char *(*name_at)(void *context, struct symd_address address);
	void *context;
};

/* Call it while the threads have only the frames of report_add_stack(). */
int report_conclude(struct report *report, const struct report_lookups *lookups,
		    struct symd_error *err);

/* Each appends the whole report. */
void report_write_text(const struct report *report, struct buffer *out);
void report_write_json(const struct report *report, struct buffer *out);
/* In the schema of rust-minidump's minidump-stackwalk. */
void report_write_stackwalk_json(const struct report *report, struct buffer *out);

/* The thread that took the signal, or NULL. */
static inline const struct report_thread *report_crashed_thread(const struct report *report)
{
	return report->threads.count && report->threads.items->crashed ? report->threads.items
								       : NULL;
}

/* The mapping that holds the address, or NULL. */
const struct symd_mapping *report_mapping_at(const struct report *report, uint64_t runtime_addr);

/* Such as "ok" or "needs-file"; or "unused", if no frame lies in it and it has no file. */
const char *report_module_status(const struct report_module *module);
