#include "convert/unwind/stubs.h"

#include "base/cursor.h"
#include "convert/go/go_function.h"

#define PLT_ALIGNMENT 16
#define PC_THUNK 0xc324048bU
#define PC_THUNK_REGISTER 0x3800U
#define MAX_ENTRY_SIZE 128

/* The PLT entries that move the stack pointer, as lazy binding does. */
static const struct plt_form {
	uint16_t machine;
	uint8_t code_offset;
	char code[6]; /* found at that offset, it identifies the entry */
	uint8_t push_end;
	uint8_t size;
	uint8_t words_before; /* pushed before `push_end` */
	uint8_t words_after;
} plt_forms[] = {
	{EM_X86_64, 0, "\xff\x35", 6, 16, 1, 2},             /* push GOT+8; jmp *GOT+16 */
	{EM_X86_64, 0, "\xf3\x0f\x1e\xfa\x68", 9, 16, 0, 1}, /* endbr64; push N; jmp */
	{EM_X86_64, 0, "\xf3\x0f\x1e\xfa", 16, 16, 0, 0},    /* endbr64; jmp *SLOT */
	{EM_X86_64, 6, "\x68", 11, 16, 0, 1},                /* jmp *SLOT; push N; jmp */
	{EM_386, 0, "\xff\x35", 6, 16, 1, 2},
	{EM_386, 0, "\xff\xb3", 6, 16, 1, 2},
	{EM_386, 0, "\xf3\x0f\x1e\xfb\x68", 9, 16, 0, 1},
	{EM_386, 0, "\xf3\x0f\x1e\xfb", 16, 16, 0, 0},
	{EM_386, 6, "\x68", 11, 16, 0, 1},
	{EM_AARCH64, 0, "\xf0\x7b\xbf\xa9", 4, 32, 0, 2}, /* stp x16, x30, [sp, #-16]! */
	{EM_AARCH64, 4, "\xf0\x7b\xbf\xa9", 8, 32, 0, 2}, /* the same after bti c */
};

static const struct plt_form *find_plt_form(const struct arch *arch, const uint8_t *entry)
{
	for (const struct plt_form *form = plt_forms; form < plt_forms + COUNT_OF(plt_forms);
	     form++)
		if (form->machine == arch->machine &&
		    memcmp(entry + form->code_offset, form->code, strlen(form->code)) == 0)
			return form;
	return NULL;
}

static bool add_plt(const struct arch *arch, const struct image_section *section, stub_array *stubs)
{
	uint64_t base = section->header.sh_addr;
	size_t size = section->stored.size;
	bool ok = array_push(stubs, (struct stub){.start = base, .end = base + size});

	for (size_t at = 0; ok && at + PLT_ALIGNMENT <= size; at += PLT_ALIGNMENT) {
		const struct plt_form *form = find_plt_form(arch, section->stored.data + at);
		if (!form)
			continue;
		uint64_t start = base + at;
		struct stub before = {start, start + form->push_end, STUB_CALLED,
				      form->words_before};
		struct stub after = {before.end, start + form->size, STUB_CALLED,
				     form->words_after};
		ok = array_push(stubs, before) && array_push(stubs, after);
	}
	return ok;
}

static bool add_sigreturns(const struct image *binary, const struct arch *arch,
			   const GElf_Phdr *segment, stub_array *stubs)
{
	struct bytes text = image_loaded_at(binary, segment->p_vaddr);
	struct bytes code = arch->sigreturn_code;
	for (size_t at = 1; at < text.size; at += code.size) {
		const uint8_t *found = memmem(text.data + at, text.size - at, code.data, code.size);
		if (!found)
			break;
		/* From a byte early, since a return address is looked up less one. */
		at = (size_t)(found - text.data);
		uint64_t start = segment->p_vaddr + at;
		if (!array_push(stubs,
				(struct stub){start - 1, start + code.size, STUB_SIGRETURN, 0}))
			return false;
	}
	return true;
}

/* "mov (%esp), REG; ret" tells position-independent i386 code where it is. Nearly every function
 * calls one, and the one in crti.o has no CFI. */
static bool add_pc_thunks(const struct image *binary, const GElf_Phdr *segment, stub_array *stubs)
{
	struct bytes text = image_loaded_at(binary, segment->p_vaddr);
	for (size_t at = 0; at + 4 <= text.size; at++) {
		uint64_t start = segment->p_vaddr + at;
		if ((load_u32(text.data + at) & ~PC_THUNK_REGISTER) == PC_THUNK &&
		    !array_push(stubs, (struct stub){.start = start, .end = start + 4}))
			return false;
	}
	return true;
}

/* These move to the thread's own stack, but their CFI goes on as if they had not, and so leads to
 * whatever an old call left there. mcall() never comes back to its goroutine. */
static const struct go_switch {
	const char *name;
	enum stub_kind kind;
} go_switches[] = {
	{"runtime.mcall", STUB_OUTERMOST},   {"runtime.systemstack", STUB_NO_RULE},
	{"runtime.morestack", STUB_NO_RULE}, {"runtime.asmcgocall", STUB_NO_RULE},
	{"runtime.nanotime1", STUB_NO_RULE}, {"time.now", STUB_NO_RULE},
	{"runtime.walltime", STUB_NO_RULE},
};

static bool add_go_switches(const struct image *binary, stub_array *stubs)
{
	struct go_table table;
	if (!go_table_expected(binary) || go_table_open(binary, &table, NULL) < 0)
		return true;

	for (size_t i = 0; i < table.function_count; i++) {
		struct go_function function;
		if (!go_function_read(&table, i, &function))
			continue;
		for (size_t k = 0; k < COUNT_OF(go_switches); k++) {
			struct stub stub = {function.elf_addr, function.elf_addr + function.room,
					    .kind = go_switches[k].kind};
			if (strcmp(function.name, go_switches[k].name) == 0 &&
			    !array_push(stubs, stub))
				return false;
		}
	}
	return true;
}

static bool needs_libraries(const struct image *binary)
{
	const GElf_Phdr *dynamic = image_find_segment(binary, PT_DYNAMIC);
	if (!dynamic)
		return false;

	struct cursor c = cursor_over(image_loaded_at(binary, dynamic->p_vaddr), false);
	uint64_t tag;
	while ((tag = cursor_uint(&c, binary->address_size)) != DT_NULL && tag != DT_NEEDED)
		cursor_skip(&c, binary->address_size);
	return tag == DT_NEEDED;
}

bool stubs_find(const struct image *binary, const struct arch *arch, stub_array *stubs)
{
	static const char *const plt_names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	for (size_t i = 0; i < COUNT_OF(plt_names); i++) {
		const struct image_section *section = image_find_section(binary, plt_names[i]);
		if (section && !add_plt(arch, section, stubs))
			return false;
	}

	/* Trampolines without CFI are in the vdso, musl and static programs. */
	bool may_have_trampoline = !needs_libraries(binary);
	ARRAY_FOREACH(segment, &binary->segments) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		if ((may_have_trampoline && !add_sigreturns(binary, arch, segment, stubs)) ||
		    (arch->machine == EM_386 && !add_pc_thunks(binary, segment, stubs)))
			return false;
	}
	return add_go_switches(binary, stubs);
}

struct symd_rule stub_rule(const struct arch *arch, const struct stub *stub,
			   struct symd_register_rule storage[SYMD_MAX_REGISTERS])
{
	if (stub->kind == STUB_SIGRETURN)
		return arch_sigreturn_rule(arch, storage);
	if (stub->kind == STUB_OUTERMOST)
		return stubs_entry_rule(arch, storage);

	bool call_pushes = arch->link == ARCH_NO_REGISTER;
	storage[0] = (struct symd_register_rule){arch->pc_column, SYMD_AT_OFFSET,
						 .operand = -arch->word_size};
	return (struct symd_rule){
		.cfa = {arch->sp, SYMD_OFFSET,
			.operand = (stub->pushed_words + call_pushes) * arch->word_size},
		.registers = storage,
		.register_count = call_pushes,
		.return_column = call_pushes ? arch->pc_column : arch->link,
		.source = SYMD_FROM_CODE,
	};
}

bool stubs_entry_fills(const struct image *binary, uint64_t gap_start, uint64_t gap_end)
{
	/* Linkers give a library an entry point too, which means nothing. */
	uint64_t entry = binary->header.e_entry;
	return entry && entry >= gap_start && entry < gap_end &&
	       gap_end - entry <= MAX_ENTRY_SIZE &&
	       (image_find_segment(binary, PT_INTERP) || !needs_libraries(binary));
}

struct symd_rule stubs_entry_rule(const struct arch *arch, struct symd_register_rule *storage)
{
	*storage =
		(struct symd_register_rule){.column = arch->pc_column, .recovery = SYMD_UNDEFINED};
	return (struct symd_rule){
		.cfa = {.column = arch->sp, .recovery = SYMD_OFFSET},
		.registers = storage,
		.register_count = 1,
		.return_column = arch->pc_column,
		.source = SYMD_FROM_CODE,
	};
}
