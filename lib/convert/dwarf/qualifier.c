/* An entry does not lead to its parent. So each unit keeps a tree of its entries that have
 * children, which grows as searches descend it. */
#include "convert/dwarf/qualifier.h"

#include <dwarf.h>

#include "base/spans.h"
#include "base/text.h"

#define FINDING "finding what a function is declared in"

static Dwarf_Die entry_of(const struct unit *unit, uint32_t node)
{
	uint8_t *root = unit->die.addr;
	return (Dwarf_Die){.addr = root + unit->outline.items[node].start, .cu = unit->die.cu};
}

static uint64_t offset_of(const struct unit *unit, const Dwarf_Die *die)
{
	return die->addr ? (uintptr_t)die->addr - (uintptr_t)unit->die.addr : UINT64_MAX;
}

static int list_children(struct unit *unit, uint32_t node, struct symd_error *err)
{
	Dwarf_Die parent = entry_of(unit, node), die, next;
	uint32_t first = (uint32_t)unit->outline.count;
	int r = dwarf_child(&parent, &die);
	for (; r == 0; die = next) {
		next.addr = NULL;
		r = dwarf_siblingof(&die, &next);
		struct outline_node child = {.start = offset_of(unit, &die),
					     .end = offset_of(unit, &next)};
		if (dwarf_haschildren(&die) > 0 && !array_push(&unit->outline, child))
			return fail_memory(err, FINDING);
	}
	if (r < 0)
		return fail_libdw(err, "an entry");

	unit->outline.items[node].first_child = first;
	unit->outline.items[node].child_count = (uint32_t)unit->outline.count - first;
	return 0;
}

/* The innermost node around `die`, blocks aside. It is 0 at the top of the unit. */
static int find_parent(struct unit *unit, const Dwarf_Die *die, uint32_t *ret,
		       struct symd_error *err)
{
	*ret = 0;
	if (die->cu != unit->die.cu)
		return 0;
	if (!unit->outline.count && !array_push(&unit->outline, (struct outline_node){0}))
		return fail_memory(err, FINDING);

	uint64_t offset = offset_of(unit, die);
	for (uint32_t node = 0, depth = 0; depth < LINES_MAX_DEPTH; depth++) {
		int r = unit->outline.items[node].first_child ? 0 : list_children(unit, node, err);
		if (r < 0)
			return r;

		const struct outline_node *parent = &unit->outline.items[node];
		const struct outline_node *children = unit->outline.items + parent->first_child;
		size_t before = count_keys_up_to(children, parent->child_count, sizeof(*children),
						 offset - 1);
		if (!before || offset >= children[before - 1].end)
			break;
		node = parent->first_child + (uint32_t)before - 1;
		Dwarf_Die entry = entry_of(unit, node);
		if (dwarf_tag(&entry) != DW_TAG_lexical_block)
			*ret = node;
	}
	return 0;
}

/* gcc leaves a lambda's type unnamed, but gives it a destructor that says what it is. One that
 * was never needed is left out, and then the function call operator is the compiler's own. */
static bool is_lambda(const struct unit *unit, Dwarf_Die *type)
{
	Dwarf_Die member;
	for (int r = dwarf_child(type, &member); r == 0; r = dwarf_siblingof(&member, &member)) {
		struct entry_attributes entry;
		if (!dwarf_hasattr(&member, DW_AT_artificial) ||
		    entry_read(&member, &entry, NULL) < 0)
			continue;
		const char *name = unit_text(unit, &entry, AT_NAME);
		if (name && (starts_with(name, "~<lambda") || starts_with(name, "operator()")))
			return true;
	}
	return false;
}

/* As a demangler would print it; a function's is still mangled. NULL if it has none to give. */
static const char *qualifier_name(const struct unit *unit, Dwarf_Die *die,
				  const struct declaration *declaration)
{
	const char *name = declaration->name, *linkage_name = declaration->linkage_name;
	switch (dwarf_tag(die)) {
	case DW_TAG_subprogram:
	case DW_TAG_inlined_subroutine:
		return linkage_name && starts_with(linkage_name, "_Z") ? linkage_name : name;
	case DW_TAG_namespace:
		return name ? name : "(anonymous namespace)";
	case DW_TAG_module:
		return name;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		if (name && !starts_with(name, "<lambda"))
			return name;
		if (dwarf_hasattr(die, DW_AT_signature))
			return NULL; /* a type unit has the name */
		return name || is_lambda(unit, die) ? "{lambda}" : "{unnamed type}";
	default:
		return NULL;
	}
}

static int record_node(struct declaration_reader *reader, struct unit *unit, uint32_t node,
		       unsigned depth, uint32_t *ret, struct symd_error *err)
{
	*ret = node ? unit->outline.items[node].qualifier : 0;
	if (!node || *ret)
		return 0;
	if (depth == LINES_MAX_QUALIFIERS)
		return fail(err, EBADMSG, "a function is declared more than %d scopes deep",
			    LINES_MAX_QUALIFIERS);

	Dwarf_Die die = entry_of(unit, node);
	struct declaration declaration;
	int r = declaration_read(reader, unit, die, &declaration, err);
	const char *name = r < 0 ? NULL : qualifier_name(unit, &die, &declaration);
	if (!name)
		return r;

	struct source_function record = {.name = line_builder_string(reader->builder, name),
					 .is_qualifier = true};
	uint32_t parent = 0;
	if (name != declaration.linkage_name)
		r = find_parent(declaration.unit, &declaration.entry, &parent, err);
	if (r >= 0)
		r = record_node(reader, declaration.unit, parent, depth + 1, &record.qualifier,
				err);
	if (r < 0)
		return r;
	*ret = unit->outline.items[node].qualifier =
		line_builder_function(reader->builder, &record);
	return 0;
}

/* extern "C" and Fortran's bind(C) make the plain name the whole name, wherever it is declared. */
static bool has_c_linkage(const struct declaration *declaration, uint32_t parent)
{
	Dwarf_Die function = declaration->entry, outer = entry_of(declaration->unit, parent);
	int tag = dwarf_tag(&outer);
	return (tag == DW_TAG_namespace || tag == DW_TAG_module) &&
	       dwarf_hasattr(&function, DW_AT_external) && !strchr(declaration->name, '<') &&
	       !starts_with(declaration->name, "operator");
}

int qualifier_find(struct declaration_reader *reader, const struct declaration *declaration,
		   uint32_t *ret, struct symd_error *err)
{
	*ret = 0;
	uint32_t parent;
	int r = find_parent(declaration->unit, &declaration->entry, &parent, err);
	if (r < 0 || !parent || has_c_linkage(declaration, parent))
		return r;
	return record_node(reader, declaration->unit, parent, 0, ret, err);
}
