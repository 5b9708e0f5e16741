/* A byte that picks the architecture, and then a DWARF expression, which is also the stack. */

#include <elf.h>

#include "fuzz.h"
#include "unwind/expression.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct unwind_target targets[] = {
		{EM_X86_64, 8, 0}, {EM_386, 4, 0}, {EM_AARCH64, 8, 0}, {EM_RISCV, 8, 0}};
	if (size == 0)
		return 0;

	struct bytes code = bytes_of(data + 1, size - 1);
	struct thread thread = {
		.arch = arch_of_target(&targets[data[0] % COUNT_OF(targets)]),
		.memory = {.stack = code.data, .stack_size = code.size},
		.registers = {.known = 0x5555555555555555},
	};
	uint64_t initial = 0, value;
	enum symd_stop stop =
		expression_evaluate(&thread, code, data[0] & 0x80 ? &initial : NULL, &value);
	assert(stop < STOP_COUNT);
	return 0;
}
