/* A thread's stack as words, for searching it. */
#pragma once

#include "crash/report.h"

struct stack_words {
	uint64_t start; /* the runtime address of the first */
	ARRAY(uint64_t) words;
};

static inline void stack_words_clear(struct stack_words *stack)
{
	free(stack->words.items);
}

/* Reads up to `size` bytes from `start` on, as far as the memory and its mapping go on. False when
 * memory ran out. */
bool stack_words_read(struct stack_words *stack, const struct report *report,
		      const struct report_thread *thread, uint64_t start, uint64_t size);

/* A word without the signature that a return address may have. */
uint64_t report_code_address(const struct report *report, uint64_t word);

/* 0 if it cannot be read. */
uint64_t report_read_word(const struct report *report, const struct report_thread *thread,
			  uint64_t runtime_addr);
