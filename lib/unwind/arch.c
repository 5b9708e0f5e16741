#include "unwind/arch.h"

#include <elf.h>

#include "base/cursor.h"

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#elif defined(__i386__)
#define OWN_MACHINE EM_386
#elif defined(__arm__)
#define OWN_MACHINE EM_ARM
#elif defined(__riscv)
#define OWN_MACHINE EM_RISCV
#else
#define OWN_MACHINE EM_NONE
#endif

#define PC LAYOUT_PC
#define NO ARCH_NO_REGISTER
#define LAYOUT(...)                                                                                \
	{                                                                                          \
		sizeof((uint8_t[]){__VA_ARGS__}),                                                  \
		{                                                                                  \
			__VA_ARGS__                                                                \
		}                                                                                  \
	}
#define CODE(text)                                                                                 \
	{                                                                                          \
		(const uint8_t *)(text), sizeof(text) - 1                                          \
	}
#define REGISTER_RANGE(first, last) (REGISTER_BIT((last) + 1) - REGISTER_BIT(first))
#define COLUMNS_1_TO_14 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14
#define COLUMNS_1_TO_31                                                                            \
	COLUMNS_1_TO_14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31

static const char *const x86_64_names[] = {
	"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
	"r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip",
};

static const struct arch arch_x86_64 = {
	.name = "x86-64",
	.machine = EM_X86_64,
	.word_size = 8,
	.register_count = 16,
	.sp = 7,
	.fp = 6,
	.link = NO,
	.pc_column = 16,
	.preserved = REGISTER_BIT(3) | REGISTER_RANGE(6, 7) | REGISTER_RANGE(12, 15),
	.register_names = x86_64_names,
	.sigreturn_code = CODE("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"), /* mov $15, %rax; syscall */
	.sigreturn_context = 40,
	.layouts[LAYOUT_THREAD] =
		LAYOUT(15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, NO, PC, NO, NO, 7),
	.layouts[LAYOUT_SIGNAL] = LAYOUT(8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, PC),
	.layouts[LAYOUT_PERF] = LAYOUT(0, 3, 2, 1, 4, 5, 6, 7, PC, NO, NO, NO, NO, NO, NO, NO, 8, 9,
				       10, 11, 12, 13, 14, 15),
	.layouts[LAYOUT_SYSCALL] = LAYOUT(5, 4, 1, 10, 8, 9, 7, PC),
	.layouts[LAYOUT_MINIDUMP] =
		LAYOUT(0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, PC),
};

static const char *const i386_names[] = {
	"eax", "ecx", "edx", "ebx", "esp", "ebp", "esi", "edi", "eip",
};

static const struct arch arch_i386 = {
	.name = "i386",
	.machine = EM_386,
	.word_size = 4,
	.register_count = 8,
	.sp = 4,
	.fp = 5,
	.link = NO,
	.pc_column = 8,
	.preserved = REGISTER_RANGE(3, 7),
	.register_names = i386_names,
	.sigreturn_code = CODE("\xb8\xad\0\0\0\xcd\x80"), /* mov $173, %eax; int $0x80 */
	.sigreturn_context = 160,
	.layouts[LAYOUT_THREAD] = LAYOUT(3, 1, 2, 6, 7, 5, 0, NO, NO, NO, NO, NO, PC, NO, NO, 4),
	.layouts[LAYOUT_SIGNAL] = LAYOUT(NO, NO, NO, NO, 7, 6, 5, 4, 3, 2, 1, 0, NO, NO, PC),
	.layouts[LAYOUT_PERF] = LAYOUT(0, 3, 1, 2, 6, 7, 5, 4, PC),
	/* The sixth argument is not what ebp holds after sysenter. */
	.layouts[LAYOUT_SYSCALL] = LAYOUT(3, 1, 2, 6, 7, NO, 4, PC),
	.layouts[LAYOUT_MINIDUMP] = LAYOUT(7, 6, 3, 2, 1, 0, 5, PC, NO, NO, 4),
};

static const char *const aarch64_names[] = {
	"x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
	"x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
	"x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",
};

static const struct arch arch_aarch64 = {
	.name = "AArch64",
	.machine = EM_AARCH64,
	.word_size = 8,
	.register_count = 32,
	.sp = 31,
	.fp = 29,
	.link = 30,
	.pc_column = 32,
	.preserved = REGISTER_RANGE(19, 31),
	.register_names = aarch64_names,
	.signs_returns = true,
	.record_floats = true,
	.sigreturn_code = CODE("\x68\x11\x80\xd2\x01\0\0\xd4"), /* mov x8, #139; svc #0 */
	.sigreturn_context = 304,
	.sigreturn_cfi_is_deficient = true,
	.layouts[LAYOUT_THREAD] = LAYOUT(0, COLUMNS_1_TO_31, PC),
	.layouts[LAYOUT_SIGNAL] = LAYOUT(NO, 0, COLUMNS_1_TO_31, PC),
	.layouts[LAYOUT_PERF] = LAYOUT(0, COLUMNS_1_TO_31, PC),
	.layouts[LAYOUT_SYSCALL] = LAYOUT(0, 1, 2, 3, 4, 5, 31, PC),
};

static const char *const arm_names[] = {
	"r0", "r1", "r2",  "r3",  "r4",  "r5", "r6", "r7",
	"r8", "r9", "r10", "r11", "r12", "sp", "lr", "pc",
};

static const struct arch arch_arm = {
	.name = "ARM",
	.machine = EM_ARM,
	.word_size = 4,
	.register_count = 15,
	.sp = 13,
	.fp = 11,
	.link = 14,
	.pc_column = 15,
	.preserved = REGISTER_RANGE(4, 11) | REGISTER_RANGE(13, 14),
	.register_names = arm_names,
	.mode_bits = 1,
	.lacks_records = true,
	.sigreturn_code = CODE("\xad\x70\xa0\xe3\0\0\0\xef"), /* mov r7, #173; svc #0 */
	.sigreturn_context = 148,
	.sigreturn_cfi_is_deficient = true,
	.layouts[LAYOUT_THREAD] = LAYOUT(0, COLUMNS_1_TO_14, PC),
	.layouts[LAYOUT_SIGNAL] = LAYOUT(NO, NO, NO, 0, COLUMNS_1_TO_14, PC),
	.layouts[LAYOUT_PERF] = LAYOUT(0, COLUMNS_1_TO_14, PC),
	.layouts[LAYOUT_SYSCALL] = LAYOUT(0, 1, 2, 3, 4, 5, 13, PC),
};

static const char *const riscv64_names[] = {
	"zero", "ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0",
	"a1",   "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5",
	"s6",   "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6", "pc",
};

static const struct arch arch_riscv64 = {
	.name = "RISC-V 64",
	.machine = EM_RISCV,
	.word_size = 8,
	.register_count = 32,
	.sp = 2,
	.fp = 8,
	.link = 1,
	.pc_column = 64, /* the psABI's alternate frame return column */
	.preserved = REGISTER_RANGE(1, 4) | REGISTER_RANGE(8, 9) | REGISTER_RANGE(18, 27),
	.register_names = riscv64_names,
	.record_offset = -16,
	.sigreturn_code = CODE("\x93\x08\xb0\x08\x73\0\0\0"), /* li a7, 139; ecall */
	.sigreturn_context = 304,
	.sigreturn_cfi_is_deficient = true,
	.layouts[LAYOUT_THREAD] = LAYOUT(PC, COLUMNS_1_TO_31),
	.layouts[LAYOUT_SIGNAL] = LAYOUT(PC, COLUMNS_1_TO_31),
	.layouts[LAYOUT_PERF] = LAYOUT(PC, COLUMNS_1_TO_31),
	.layouts[LAYOUT_SYSCALL] = LAYOUT(10, 11, 12, 13, 14, 15, 2, PC),
};

static const struct arch *const arches[] = {&arch_x86_64, &arch_aarch64, &arch_i386, &arch_arm,
					    &arch_riscv64};

const struct arch *arch_find(uint32_t machine)
{
	for (size_t i = 0; i < COUNT_OF(arches); i++)
		if (arches[i]->machine == machine)
			return arches[i];
	return NULL;
}

const struct arch *arch_find_or_own(uint32_t machine)
{
	return arch_find(machine ? machine : OWN_MACHINE);
}

const struct arch *arch_named(const char *name)
{
	static const struct {
		const char *name;
		const struct arch *arch;
	} names[] = {
		{"x86-64", &arch_x86_64},   {"x86_64", &arch_x86_64},   {"amd64", &arch_x86_64},
		{"aarch64", &arch_aarch64}, {"arm64", &arch_aarch64},   {"i386", &arch_i386},
		{"i686", &arch_i386},       {"riscv64", &arch_riscv64}, {"arm", &arch_arm},
		{"armv7l", &arch_arm},      {"armv8l", &arch_arm},
	};
	for (size_t i = 0; i < COUNT_OF(names); i++)
		if (strcasecmp(names[i].name, name) == 0)
			return names[i].arch;
	return NULL;
}

const struct arch *arch_of_target(const struct unwind_target *target)
{
	const struct arch *arch = arch_find(target->machine);
	return arch && arch->word_size == target->address_size && !target->big_endian ? arch : NULL;
}

const char *arch_register_name(const struct arch *arch, unsigned column)
{
	if (column == arch->pc_column)
		return arch->register_names[arch->register_count];
	return column < arch->register_count ? arch->register_names[column] : NULL;
}

bool arch_import_registers(const struct arch *arch, enum layout_kind kind, uint64_t present,
			   struct bytes words, struct symd_registers *ret)
{
	const struct register_layout *layout = &arch->layouts[kind];
	struct cursor c = cursor_over(words, false);
	bool has_pc = false;
	*ret = (struct symd_registers){0};

	for (unsigned i = 0; i < layout->count; i++) {
		if (!(present & REGISTER_BIT(i)))
			continue;
		/* perf widens every register to 64 bits. */
		uint64_t word = cursor_uint(&c, kind == LAYOUT_PERF ? 8 : arch->word_size);
		unsigned column = layout->columns[i];
		if (column == PC) {
			ret->pc = arch_wrap(arch, word) & ~(uint64_t)arch->mode_bits;
			has_pc = true;
		} else if (column != NO) {
			ret->values[column] = arch_wrap(arch, word);
			ret->known |= REGISTER_BIT(column);
		}
	}
	return has_pc && !c.overrun;
}

struct symd_rule arch_sigreturn_rule(const struct arch *arch,
				     struct symd_register_rule storage[SYMD_MAX_REGISTERS])
{
	const struct register_layout *layout = &arch->layouts[LAYOUT_SIGNAL];
	uint16_t count = 0;
	for (unsigned column = 0; column <= arch->register_count; column++) {
		bool is_pc = column == arch->register_count;
		const uint8_t *slot = memchr(layout->columns, is_pc ? PC : column, layout->count);
		if (slot)
			storage[count++] = (struct symd_register_rule){
				.column = is_pc ? arch->pc_column : (uint16_t)column,
				.recovery = SYMD_AT_OFFSET,
				.operand = (slot - layout->columns) * arch->word_size,
			};
	}
	return (struct symd_rule){
		.cfa = {arch->sp, SYMD_OFFSET, .operand = arch->sigreturn_context},
		.registers = storage,
		.register_count = count,
		.return_column = arch->pc_column,
		.flags = SYMD_SIGNAL_FRAME,
		.source = SYMD_FROM_CODE,
	};
}
