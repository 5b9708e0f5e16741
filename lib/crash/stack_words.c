#include "crash/stack_words.h"

#include "base/cursor.h"
#include "unwind/thread.h"

#define PAGE_BYTES 4096

/* A minidump's memory can end anywhere, so a read that fails is tried again with half. */
static size_t read_some(const struct symd_memory *memory, uint64_t runtime_addr, uint8_t *to,
			size_t size, size_t word_size)
{
	size_t count = size / word_size;
	while (count && !memory_read(memory, runtime_addr, to, count * word_size))
		count /= 2;
	return count * word_size;
}

bool stack_words_read(struct stack_words *stack, const struct report *report,
		      const struct report_thread *thread, uint64_t start, uint64_t size)
{
	size_t word_size = report->arch->word_size;
	const struct symd_mapping *mapping = report_mapping_at(report, start);
	uint64_t end = MIN(add_saturating(start, size), mapping ? mapping->end : UINT64_MAX);
	stack->start = start - start % word_size;
	stack->words.count = 0;

	uint8_t page[PAGE_BYTES];
	for (uint64_t at = stack->start, got = 1; got; at += got) {
		got = read_some(&thread->memory, at, page, MIN(end - at, PAGE_BYTES), word_size);
		for (struct cursor c = cursor_over(bytes_of(page, got), false); cursor_left(&c);)
			if (!array_push(&stack->words, cursor_uint(&c, word_size)))
				return false;
	}
	return true;
}

uint64_t report_code_address(const struct report *report, uint64_t word)
{
	return strip_signature(word, signature_mask_for(report->arch, 0));
}

uint64_t report_read_word(const struct report *report, const struct report_thread *thread,
			  uint64_t runtime_addr)
{
	uint64_t word = 0;
	return memory_read(&thread->memory, runtime_addr, &word, report->arch->word_size) ? word
											  : 0;
}
