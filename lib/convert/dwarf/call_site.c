#include "convert/dwarf/call_site.h"

#include <dwarf.h>

static bool is_external(struct declaration *declaration)
{
	return declaration->linkage_name || dwarf_hasattr(&declaration->entry, DW_AT_external);
}

static bool has_all_tail_calls(Dwarf_Die *die)
{
	return dwarf_hasattr(die, DW_AT_call_all_calls) ||
	       dwarf_hasattr(die, DW_AT_call_all_tail_calls) ||
	       dwarf_hasattr(die, DW_AT_GNU_all_call_sites) ||
	       dwarf_hasattr(die, DW_AT_GNU_all_tail_call_sites);
}

struct built_caller caller_begin(const struct line_builder *builder, Dwarf_Die *die,
				 struct declaration *declaration, uint64_t entry_addr)
{
	return (struct built_caller){
		.entry_addr = entry_addr,
		.first_piece = builder->pieces.count,
		.first_call = builder->calls.count,
		.is_external = is_external(declaration),
		.has_all_tail_calls = has_all_tail_calls(die),
	};
}

/* An abstract instance says nothing of which copy of the function is called. But with LTO, gcc
 * refers to a declaration by way of an entry that has only an origin. */
static int read_target_name(struct declaration_reader *reader, struct unit *home, Dwarf_Die *die,
			    struct built_call *call, struct symd_error *err)
{
	struct declaration declaration;
	int r = declaration_read(reader, home, *die, &declaration, err);
	if (r < 0)
		return r;
	bool is_declared = dwarf_hasattr(die, DW_AT_declaration) ||
			   (dwarf_hasattr(die, DW_AT_abstract_origin) &&
			    dwarf_hasattr(&declaration.entry, DW_AT_declaration));
	if (is_declared && is_external(&declaration))
		call->target_name =
			line_builder_string(reader->builder, declaration_name(&declaration));
	return 0;
}

static int read_target(struct declaration_reader *reader, struct unit *home, Dwarf_Die *die,
		       struct built_call *call, struct symd_error *err)
{
	struct unit *unit;
	struct entry_attributes entry;
	int r = declaration_find_unit(reader, home, die, &unit, err);
	if (r < 0 || (r = entry_read(die, &entry, err)) < 0)
		return r;
	if (!entry_has(&entry, AT_LOW_PC) && !entry_has(&entry, AT_RANGES))
		return read_target_name(reader, home, die, call, err);

	AUTO_FREE span_array ranges = {0};
	r = ranges_read(unit, &entry, 0, &ranges, err);
	call->target_addr = ranges.count ? ranges.items->start : 0;
	return r;
}

int call_site_read(struct declaration_reader *reader, struct unit *unit, Dwarf_Die *die,
		   struct symd_error *err)
{
	struct entry_attributes entry;
	int r = entry_read(die, &entry, err);
	if (r < 0)
		return r;

	/* For a tail call in DWARF 5, clang gives the address of the jump and not the one after. */
	struct built_call call = {
		.is_exact = !entry_has(&entry, AT_LOW_PC),
		.is_tail_call = dwarf_hasattr(die, DW_AT_call_tail_call) ||
				dwarf_hasattr(die, DW_AT_GNU_tail_call),
	};
	struct value place = unit_value(unit, &entry, call.is_exact ? AT_CALL_PC : AT_LOW_PC);
	Dwarf_Die target = {0};
	if (unit_address(unit, place, &call.elf_addr) && entry_has(&entry, AT_ORIGIN))
		r = declaration_follow(reader, unit, &entry, AT_ORIGIN, &target, err);
	call.elf_addr += unit_number(unit, &entry, AT_LOW_PC_OFFSET);
	if (r >= 0 && target.addr)
		r = read_target(reader, unit, &target, &call, err);
	/* A target that cannot be read is unknown. gcc's LTO leaves some references unresolved. */
	if (r == -ENOMEM || !array_push(&reader->builder->calls, call))
		return fail_memory(err, "reading a call site");
	return 0;
}
