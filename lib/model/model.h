/* The records that all of symd shares: the index fills the very structs that symd.h publishes.
 * The headers that this one includes are installed, and their structs are frozen. */
#pragma once

#include "base/bytes.h"
#include "model/address.h"
#include "model/answer.h"
#include "model/contents.h"
#include "model/rule.h"
#include "model/stack.h"

/* How many values each enum has in this release, for checking those of a peer or a file. */
#define STATUS_COUNT (SYMD_FAILED + 1)
#define RECOVERY_COUNT (SYMD_EXPRESSION + 1)
#define RULE_SOURCE_COUNT (SYMD_FROM_BREAKPAD + 1)
#define FOUND_BY_COUNT (SYMD_BY_RETURN_ADDRESS + 1)
#define STOP_COUNT (SYMD_FRAME_LIMIT + 1)

#define BUILD_ID_MAX_SIZE 4096
#define ALL_ADDRESS_FLAGS (SYMD_FILE_OFFSET | SYMD_RETURN_ADDRESS | SYMD_DATA)
/* The source of the rule that addresses without one have. */
#define RULE_SOURCE_NONE 0

/* Such as "no-symbol", "frame-pointer" and "end-of-stack"; "unknown" for any other value. */
const char *status_name(enum symd_status status);
const char *found_by_name(enum symd_found_by found_by);
const char *stop_name(enum symd_stop stop);

/* Reads from the copy of the stack, or else through the callback. False unless all was read. */
static inline bool memory_read(const struct symd_memory *memory, uint64_t runtime_addr, void *to,
			       size_t size)
{
	struct bytes stack = bytes_of(memory->stack, memory->stack_size);
	uint64_t offset = runtime_addr - memory->stack_addr;
	if (!bytes_hold(stack, offset, size))
		return memory->read && memory->read(memory->context, runtime_addr, to, size) == 0;
	if (size)
		memcpy(to, stack.data + offset, size);
	return true;
}

/* AArch64 ignores the top byte of an address, where HWASan and MTE keep a tag. Bit 55 tells the
 * kernel's half of the addresses from the user's. */
static inline uint64_t untag_address(uint64_t address)
{
	const uint64_t top_byte = (uint64_t)0xff << 56;
	return address >> 55 & 1 ? address | top_byte : address & ~top_byte;
}
