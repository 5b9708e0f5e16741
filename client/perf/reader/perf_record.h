/* What a recording holds, decoded. */
#pragma once

#include <linux/perf_event.h>

#include "base/array.h"
#include "base/bytes.h"

#define PERF_KERNEL_PID UINT32_MAX
/* The path of the kernel's mapping, which has the name of a symbol after this. */
#define PERF_KERNEL_NAME "[kernel.kallsyms]"
/* What perf calls thread 0. */
#define PERF_IDLE_NAME "swapper"
/* The sums that `perf record --off-cpu` writes at its end have times from here on. */
#define PERF_NO_TIME (UINT64_MAX << 32)

struct perf_event {
	struct perf_event_attr attr;
	const char *name; /* such as "cpu-clock:u" */
};

/* In a pipe these fill in before the first sample. */
struct perf_facts {
	ARRAY(struct perf_event) events;
	uint32_t machine;         /* the ELF e_machine; 0 if unknown */
	const char *release;      /* of the kernel; or NULL */
	uint64_t first_sample_ns; /* these two are 0 unless the header has them */
	uint64_t last_sample_ns;
	uint64_t size;             /* of the file; 0 for a pipe */
	uint64_t modified_unix_ns; /* likewise */
	uint64_t created_unix_ns;  /* likewise; 0 also if the file system does not tell */
	uint64_t position;         /* how much of it has been read */
	bool cut_short;            /* it ended within a record, or before its stated end */
};

struct perf_sample {
	uint32_t event; /* an index in the facts' events */
	uint32_t cpu;
	bool in_kernel;
	bool lacks_user_chain; /* it was deferred, and never came */
	uint64_t ip;
	uint64_t period;
	const uint64_t *chain; /* addresses and PERF_CONTEXT marks, innermost first */
	size_t chain_count;
	const struct perf_branch_entry *branches; /* newest first */
	size_t branch_count;
	uint64_t registers_abi;  /* enum perf_sample_regs_abi; NONE for a kernel thread */
	struct bytes registers;  /* for the bits of the event's `sample_regs_user` */
	struct bytes user_stack; /* from the stack pointer up */
};

struct perf_mapping {
	uint64_t start;
	uint64_t size;
	uint64_t file_offset;
	const char *path;
	bool executable;
	uint64_t device; /* these three are 0 if unknown */
	uint64_t inode;
	uint64_t inode_generation;
	struct bytes build_id; /* from the record or the file's header; may be empty */
	/* Another file took its place while perf was recording. A build id is then that file's. */
	bool was_replaced;
};

/* The user's frames for all the samples of one stay in the kernel. */
struct perf_deferred_chain {
	uint64_t cookie;
	const uint64_t *addresses;
	size_t count;
};

enum perf_record_kind {
	PERF_IS_SAMPLE,
	PERF_IS_MAPPING,
	PERF_IS_COMM,
	PERF_IS_FORK,
	PERF_IS_EXIT,
	PERF_IS_KERNEL_SYMBOL,
	PERF_IS_LOSS,
	/* These become part of samples, and do not leave the reader. */
	PERF_IS_DEFERRED_CHAIN,
	PERF_IS_SWITCH_IN,
};

struct perf_record {
	enum perf_record_kind kind;
	uint64_t time_ns;
	uint32_t pid;
	uint32_t tid;
	union {
		struct perf_sample sample;
		struct perf_mapping mapping;
		struct {
			const char *name;
			bool is_exec;
		} comm;
		struct {
			uint32_t parent_pid;
			uint32_t parent_tid;
			bool is_synthetic; /* it was running before the recording began */
		} fork;
		struct {
			uint64_t start;
			uint64_t size;
			const char *name; /* NULL when it is unloaded */
			bool is_bpf;
		} kernel_symbol;
		uint64_t lost_count;
		struct perf_deferred_chain deferred_chain;
	};
};
