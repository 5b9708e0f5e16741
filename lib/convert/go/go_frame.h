/* The frame of a Go function. The table gives its size, and the prologue shows what it holds. */
#pragma once

#include "convert/go/go_table.h"
#include "unwind/arch.h"

#define GO_NEVER UINT64_MAX
#define GO_MAX_EXPRESSION_BYTES 96

struct go_frame {
	const struct arch *arch;
	struct bytes code;
	int32_t first_size; /* that the prologue gives it */
	/* Offsets in the function, or GO_NEVER. Each holds only while the frame has a size. */
	uint64_t link_saved_at;
	uint64_t fp_saved_at;
	uint64_t fp_set_at;   /* the frame pointer points to the saved one */
	uint64_t c_saved_at;  /* the registers that a caller in C expects back are saved */
	int32_t record_depth; /* how far below the CFA the frame pointer is saved */
	bool is_injected;     /* a signal handler made the interrupted code call it */
};

/* A rule, with the storage that it points to. */
struct go_rule {
	struct symd_rule rule;
	struct symd_register_rule registers[SYMD_MAX_REGISTERS];
	uint8_t expressions[GO_MAX_EXPRESSION_BYTES];
	uint8_t expression_bytes;
};

/* `code` is the function's, without padding. */
struct go_frame go_frame_read(const struct arch *arch, const struct go_function *function,
			      struct bytes code, const go_frame_size_array *sizes);

/* The rule at `offset`, where the frame has that size and lies at the stack pointer. */
void go_frame_rule(const struct go_frame *frame, uint64_t offset, int32_t size,
		   struct go_rule *ret);

/* AArch64 drops a large frame by two additions, which the table takes for one. If those end at
 * `end`, gives how much of the frame the second drops; otherwise 0. */
uint32_t go_frame_second_drop(const struct go_frame *frame, uint64_t end);

/* Adds the entry, or replaces that of its register. */
void go_rule_set(struct go_rule *rule, struct symd_register_rule entry);

/* Makes it a rule without a return address, at which a walk stops and infers nothing. */
void go_rule_give_up(struct go_rule *rule, const struct arch *arch);
