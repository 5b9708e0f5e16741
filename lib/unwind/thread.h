/* A stopped thread as an unwinder sees it: one frame's registers, and the memory at hand. */
#pragma once

#include "unwind/arch.h"

struct thread {
	const struct arch *arch;
	struct symd_memory memory;
	uint64_t signature_mask; /* the bits of a signed return address that are not address */
	bool lacked_register;    /* an unknown register has been asked for */
	struct symd_registers registers;
};

static inline bool thread_read_word(const struct thread *thread, uint64_t runtime_addr,
				    uint64_t *ret)
{
	*ret = 0;
	if (thread->arch->word_size == 4)
		return memory_read(&thread->memory, (uint32_t)runtime_addr, ret, 4);
	return memory_read(&thread->memory, runtime_addr, ret, 8);
}

static inline bool thread_knows(const struct thread *thread, uint64_t column)
{
	return column < thread->arch->register_count &&
	       (thread->registers.known & REGISTER_BIT(column));
}

/* False if the register is unknown. */
static inline bool thread_get(struct thread *thread, uint64_t column, uint64_t *ret)
{
	if (thread_knows(thread, column)) {
		*ret = thread->registers.values[column];
		return true;
	}
	*ret = thread->registers.pc;
	thread->lacked_register |= column != thread->arch->pc_column;
	return column == thread->arch->pc_column;
}

static inline void thread_set(struct thread *thread, unsigned column, uint64_t value)
{
	thread->registers.values[column] = arch_wrap(thread->arch, value);
	thread->registers.known |= REGISTER_BIT(column);
}

/* The signature mask where virtual addresses have that many bits; 0 stands for 48. */
static inline uint64_t signature_mask_for(const struct arch *arch, unsigned address_bits)
{
	if (!arch->signs_returns || address_bits >= 64)
		return 0;
	return UINT64_MAX << (address_bits ? address_bits : 48);
}

/* As AArch64's XPACI does: bit 55 tells the kernel's half of the addresses from the user's. */
static inline uint64_t strip_signature(uint64_t address, uint64_t signature_mask)
{
	return address >> 55 & 1 ? address | signature_mask : address & ~signature_mask;
}
