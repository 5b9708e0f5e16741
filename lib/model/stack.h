/* A stopped thread, the mappings around it, and the stack that comes of them. Part of symd.h. */
#ifndef SYMD_STACK_H
#define SYMD_STACK_H

#include <stddef.h>
#include <stdint.h>

struct symd_answer;
struct symd_module;
struct symd_space;

#define SYMD_MAX_REGISTERS 38

struct symd_registers {
	uint64_t pc;
	uint64_t known; /* bit n says that values[n] is known */
	uint64_t values[SYMD_MAX_REGISTERS];
};

/* The memory of a stopped thread: a copy of its stack, a way to read it, or both. */
struct symd_memory {
	uint64_t stack_addr; /* the runtime address of the copy's first byte */
	const void *stack;
	size_t stack_size;
	/* Asked for what the copy lacks. Returns 0 if it read all `size` bytes. */
	int (*read)(void *context, uint64_t runtime_addr, void *to, size_t size);
	void *context;
};

enum symd_mapping_flag {
	SYMD_NOT_EXECUTABLE = 1 << 0,
};

struct symd_mapping {
	uint64_t start;
	uint64_t end; /* exclusive */
	uint64_t file_offset;
	/* NULL for memory of no module, such as a JIT compiler's code; or, with a `problem`, for a
	 * module that could not be opened. */
	struct symd_module *module;
	const char *path;    /* what to call it, or NULL */
	const char *problem; /* why its file is not used, or NULL */
	void *context;       /* the caller's */
	uint32_t flags;      /* enum symd_mapping_flag */
};

struct symd_sample {
	struct symd_space *space;
	const struct symd_registers *registers;
	struct symd_memory memory;
};

enum symd_found_by {
	SYMD_BY_REGISTERS,      /* it is the sample's own frame */
	SYMD_BY_CFI,            /* by its callee's rule */
	SYMD_BY_SIGNAL_FRAME,   /* a signal interrupted it */
	SYMD_BY_FRAME_POINTER,  /* its callee has no rule, but had a frame record */
	SYMD_BY_RETURN_ADDRESS, /* its callee has no rule and no frame: a leaf, a call to nowhere */
	/* No walk gives these; only a report that was asked for them has them. */
	SYMD_BY_TAIL_CALL, /* it left the stack by a jump, as the debug information shows */
	SYMD_BY_SCAN,      /* a word of the stack points just after a call; it may be stale */
};

/* Whether an address could be a return address. */
enum symd_call_verdict {
	SYMD_CALLS_UNKNOWN, /* the binary is not at hand, or its instructions are not decoded */
	SYMD_NOT_AFTER_CALL,
	SYMD_AFTER_CALL,
};

enum symd_stop {
	SYMD_GOES_ON,          /* only a single step gives this */
	SYMD_END_OF_STACK,     /* complete: the rule or a frame of zeros says there is no caller */
	SYMD_STACK_TRUNCATED,  /* the next frame lies in memory that was not given */
	SYMD_NO_RULE,          /* the code has no usable rule */
	SYMD_NO_MODULE,        /* the pc is in no code, or its module's rules cannot be had */
	SYMD_MISSING_REGISTER, /* the rule needs a register that is not known */
	SYMD_NO_PROGRESS,      /* the frames go round in a loop */
	SYMD_FRAME_LIMIT,
};

/* A physical frame. */
struct symd_stack_frame {
	uint64_t pc;
	const struct symd_mapping *mapping; /* NULL if the pc is in no executable one */
	uint32_t found_by;                  /* enum symd_found_by */
	uint32_t flags;                     /* SYMD_RETURN_ADDRESS, unless the pc is exact */
};

struct symd_stack {
	const struct symd_stack_frame *frames; /* innermost first; there is at least one */
	/* One for each frame, if asked for. A frame in no module is SYMD_UNKNOWN_MODULE,
	 * unless it is in the space's JIT code. */
	const struct symd_answer *answers;
	uint32_t frame_count;
	uint32_t stop; /* enum symd_stop */
};

#endif
