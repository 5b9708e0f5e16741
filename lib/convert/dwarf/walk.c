/* Walks the entries of a unit, to find its functions and the calls that were inlined into them. */
#include "convert/dwarf/emitter.h"

#include <dwarf.h>

#include "convert/dwarf/call_site.h"

/* Bounds the recursion, and so the length of an inline chain. */
#define MAX_DEPTH LINES_MAX_DEPTH
#define NO_INSTANCE UINT32_MAX
/* The codes of abbreviations that take one byte. */
#define SHORT_CODE_COUNT 0x80

struct entry_walk {
	struct emitter *emitter;
	const uint8_t *end;
	struct symd_error *err;
	bool enters_every_type;
	bool skipped_a_type;
	bool is_in_function;                           /* the emitter is busy with one */
	ARRAY(Dwarf_Die) postponed;                    /* functions that are nested in it */
	Dwarf_Abbrev *abbreviations[SHORT_CODE_COUNT]; /* by code, once they have been met */
};

/* Where an entry lies. */
struct nesting {
	uint32_t instance;
	uint16_t depth;
	bool is_local; /* within a function, even one without code */
};

/* A visit that walks an entry's children sets `ret_next` to what follows them, which libdw could
 * only find by reading them again. */
static int visit(struct entry_walk *walk, Dwarf_Die *die, struct nesting nesting,
		 const uint8_t **ret_next);

static int walk_children(struct entry_walk *walk, Dwarf_Die *parent, struct nesting nesting,
			 const uint8_t **ret_next)
{
	Dwarf_Die die;
	int r = dwarf_child(parent, &die);
	if (r != 0)
		return r < 0 ? fail_libdw(walk->err, "an entry") : 0;
	if (++nesting.depth > MAX_DEPTH)
		return fail(walk->err, EBADMSG, "its entries are nested more than %d deep",
			    MAX_DEPTH);

	for (;;) {
		const uint8_t *next = NULL;
		r = visit(walk, &die, nesting, &next);
		if (r < 0)
			return r;

		Dwarf_Die sibling;
		if (!next && dwarf_siblingof(&die, &sibling) < 0)
			return fail_libdw(walk->err, "an entry");
		if (!next)
			next = sibling.addr ? sibling.addr : walk->end;
		if (next >= walk->end || *next == 0) {
			*ret_next = MIN(next + 1, walk->end);
			return 0;
		}
		die = (Dwarf_Die){.addr = (void *)next, .cu = die.cu};
	}
}

static int visit_function(struct entry_walk *walk, Dwarf_Die *die, struct nesting nesting,
			  const uint8_t **ret_next)
{
	if (walk->is_in_function)
		return array_push(&walk->postponed, *die)
			       ? 0
			       : fail_memory(walk->err, "reading a function");

	int has_code = emitter_begin_function(walk->emitter, die, walk->err);
	if (has_code < 0)
		return has_code;

	/* Even a function that was dropped may hold a lambda that was not. */
	nesting.is_local = true;
	nesting.instance = has_code ? 0 : NO_INSTANCE;
	walk->is_in_function = has_code;
	int r = walk_children(walk, die, nesting, ret_next);
	walk->is_in_function = false;
	return r < 0 || !has_code ? r : emitter_end_function(walk->emitter, walk->err);
}

static int visit_call(struct entry_walk *walk, Dwarf_Die *die, struct nesting nesting,
		      const uint8_t **ret_next)
{
	if (nesting.instance == NO_INSTANCE)
		return 0;

	int instance = emitter_add_call(walk->emitter, die, nesting.instance, walk->err);
	nesting.instance = (uint32_t)instance;
	return instance < 0 ? instance : walk_children(walk, die, nesting, ret_next);
}

static int visit_call_site(struct entry_walk *walk, Dwarf_Die *die, struct nesting nesting)
{
	struct emitter *emitter = walk->emitter;
	if (!emitter->builder->keeps_calls || nesting.instance == NO_INSTANCE)
		return 0;
	return call_site_read(emitter->declarations, emitter->unit, die, walk->err);
}

static int visit_type(struct entry_walk *walk, Dwarf_Die *die, struct nesting nesting,
		      const uint8_t **ret_next)
{
	if (!nesting.is_local && !walk->enters_every_type) {
		walk->skipped_a_type = true;
		return 0;
	}
	nesting.instance = NO_INSTANCE;
	return walk_children(walk, die, nesting, ret_next);
}

/* libdw takes a lock to find an entry's abbreviation, unless the entry has it already. */
static int read_tag(struct entry_walk *walk, Dwarf_Die *die)
{
	uint8_t code = *(const uint8_t *)die->addr;
	if (code >= SHORT_CODE_COUNT)
		return dwarf_tag(die);

	die->abbrev = walk->abbreviations[code];
	int tag = dwarf_tag(die);
	walk->abbreviations[code] = die->abbrev;
	return tag;
}

static int visit(struct entry_walk *walk, Dwarf_Die *die, struct nesting nesting,
		 const uint8_t **ret_next)
{
	switch (read_tag(walk, die)) {
	case DW_TAG_subprogram:
		return visit_function(walk, die, nesting, ret_next);
	case DW_TAG_inlined_subroutine:
		return visit_call(walk, die, nesting, ret_next);
	case DW_TAG_call_site:
	case DW_TAG_GNU_call_site:
		return visit_call_site(walk, die, nesting);
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_interface_type:
		return visit_type(walk, die, nesting, ret_next);
	case DW_TAG_enumeration_type:
		return walk->enters_every_type ? visit_type(walk, die, nesting, ret_next) : 0;
	case DW_TAG_namespace:
	case DW_TAG_module:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_with_stmt:
		return walk_children(walk, die, nesting, ret_next);
	case DW_TAG_invalid:
		return fail(walk->err, EBADMSG, "an entry has an unknown abbreviation");
	default:
		return 0;
	}
}

static int walk_tree(struct entry_walk *walk, Dwarf_Die *root)
{
	const struct nesting top = {.instance = NO_INSTANCE};
	const uint8_t *next = walk->end;
	int r = walk_children(walk, root, top, &next);
	for (; r >= 0 && next < walk->end; next++)
		if (*next)
			return fail(walk->err, EBADMSG, "its entries end before it does");

	while (r >= 0 && walk->postponed.count) {
		Dwarf_Die function = walk->postponed.items[--walk->postponed.count];
		r = visit_function(walk, &function, top, &next);
	}
	return r;
}

static bool defines_methods_outside_types(const struct unit *unit)
{
	switch (unit_number(unit, &unit->root, AT_LANGUAGE)) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
		return true;
	default:
		return false;
	}
}

/* Most entries of C++ are declarations within types, and only local types are known to hold code.
 * So the others are skipped. If the lines then show a missed function, a second walk enters all. */
int walk_unit(struct emitter *emitter, struct unit *unit, size_t unit_index, const uint8_t *end,
	      struct symd_error *err)
{
	struct entry_walk walk = {
		.emitter = emitter,
		.end = end,
		.err = err,
		.enters_every_type = !defines_methods_outside_types(unit),
	};
	size_t piece_count = emitter->builder->pieces.count;
	int r;
	for (;; walk.enters_every_type = true) {
		walk.skipped_a_type = false;
		emitter_begin_unit(emitter, unit, unit_index);
		r = walk_tree(&walk, &unit->die);
		if (r < 0 || !emitter_end_unit(emitter) || !walk.skipped_a_type)
			break;
		line_builder_truncate(emitter->builder, piece_count);
	}
	free(walk.postponed.items);
	return r;
}
