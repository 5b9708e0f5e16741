#include "convert/dwarf/declaration.h"

#include <dwarf.h>
#include <stdio.h>

#include "base/text.h"

/* LTO and dwz make chains of four or five; a longer one is a loop. */
#define MAX_REFERENCES 16
/* A linker can fold thousands of empty functions into one. */
#define MAX_ALIASES 256
/* Of a longer identifier only the start is compared. */
#define MAX_SPELLING_SIZE 256

void declaration_reader_clear(struct declaration_reader *reader)
{
	ARRAY_FOREACH(unit, &reader->units) {
		unit_clear(*unit);
		free(*unit);
	}
	free(reader->units.items);
	int_map_clear(&reader->by_handle);
}

int declaration_find_unit(struct declaration_reader *reader, struct unit *home, Dwarf_Die *die,
			  struct unit **ret, struct symd_error *err)
{
	*ret = home;
	if (die->cu == home->die.cu || home->skeleton)
		return 0;

	uint64_t *index = int_map_at(&reader->by_handle, (uintptr_t)die->cu);
	if (index && *index) {
		*ret = reader->units.items[*index - 1];
		return 0;
	}

	AUTO_FREE struct unit *unit = malloc(sizeof(*unit));
	if (!index || !unit || !array_reserve(&reader->units, 1))
		return fail_memory(err, "following a reference");

	struct unit_files files = reader->files;
	Dwarf_Die root;
	if (dwarf_cu_getdwarf(die->cu) == reader->shared_entries)
		files.own = files.shared;
	int r = unit_open(unit, files, dwarf_diecu(die, &root, NULL, NULL), err);
	if (r < 0)
		return r;

	*ret = MOVE(unit);
	reader->units.items[reader->units.count++] = *ret;
	*index = reader->units.count;
	return 0;
}

/* libdw would seek dwz's file by itself, and looks for DW_FORM_ref_sup in the wrong one. */
int declaration_follow(const struct declaration_reader *reader, const struct unit *unit,
		       struct entry_attributes *entry, enum attribute attribute, Dwarf_Die *ret,
		       struct symd_error *err)
{
	unsigned form = entry->attributes[attribute].form;
	if (form != DW_FORM_GNU_ref_alt && form != DW_FORM_ref_sup4 && form != DW_FORM_ref_sup8)
		return dwarf_formref_die(&entry->attributes[attribute], ret)
			       ? 0
			       : fail_libdw(err, "a reference");

	*ret = (Dwarf_Die){0};
	if (reader->shared_entries &&
	    !dwarf_offdie(reader->shared_entries, unit_number(unit, entry, attribute), ret))
		return fail_libdw(err, "a reference into the dwz file");
	return 0;
}

/* The nearest entry that has a fact is right: a definition repeats only what differs. */
static void gather(struct declaration_reader *reader, struct unit *unit,
		   const struct entry_attributes *entry, struct declaration *declaration)
{
	declaration->unit = unit;
	declaration->language = unit_language(unit, declaration->language);
	if (!declaration->name)
		declaration->name = unit_text(unit, entry, AT_NAME);
	if (!declaration->linkage_name)
		declaration->linkage_name = unit_text(unit, entry, AT_LINKAGE_NAME);
	if (!declaration->line)
		declaration->line = (uint32_t)unit_number(unit, entry, AT_DECL_LINE);
	if (!declaration->path && entry_has(entry, AT_DECL_FILE))
		declaration->path =
			unit_path(unit, unit_number(unit, entry, AT_DECL_FILE), reader->builder);
}

int declaration_read(struct declaration_reader *reader, struct unit *home, Dwarf_Die die,
		     struct declaration *ret, struct symd_error *err)
{
	*ret = (struct declaration){.language = unit_language(home, LANGUAGE_OTHER)};
	for (unsigned i = 0; i < MAX_REFERENCES && die.addr; i++) {
		struct unit *unit;
		struct entry_attributes entry;
		int r = declaration_find_unit(reader, home, &die, &unit, err);
		if (r >= 0)
			r = entry_read(&die, &entry, err);
		if (r < 0)
			return r;

		ret->entry = die;
		gather(reader, unit, &entry, ret);
		enum attribute next = entry_has(&entry, AT_ORIGIN) ? AT_ORIGIN : AT_SPECIFICATION;
		if (!entry_has(&entry, next) || (ret->linkage_name && ret->path && ret->line))
			return 0;
		r = declaration_follow(reader, unit, &entry, next, &die, err);
		if (r < 0)
			return r;
	}
	return die.addr ? fail(err, EBADMSG, "its entries refer to each other in a loop") : 0;
}

/* A compiler's clone, such as "name.constprop.0", counts too. */
static bool has_name(const struct symbol *symbol, struct bytes name)
{
	return name.size && symbol->name_length >= name.size &&
	       memcmp(symbol->name, name.data, name.size) == 0 &&
	       (symbol->name_length == name.size || symbol->name[name.size] == '.');
}

static bool is_mangled(const struct symbol *symbol)
{
	return symbol->name[0] == '_' && (symbol->name[1] == 'Z' || symbol->name[1] == 'R');
}

/* A mangled name spells out its identifier after its length, but not its template arguments or an
 * operator. */
static bool spells(const struct symbol *symbol, const char *name)
{
	char spelling[MAX_SPELLING_SIZE];
	name += *name == '~';
	int length = (int)strcspn(name, "<");
	snprintf(spelling, sizeof(spelling), "%d%.*s", length, length, name);
	return memmem(symbol->name, symbol->name_length, spelling, strlen(spelling)) != NULL;
}

static enum evidence evidence_of(const struct symbol *alias, const struct symbol *aliases)
{
	return alias == aliases ? EVIDENCE_PREFERRED_SYMBOL : EVIDENCE_SYMBOL;
}

/* Where the linker folded several functions, the wrong alias would go with this one's lines. */
static const struct symbol *find_mangled(const struct symbol *aliases, size_t count,
					 const char *name, enum evidence *ret_evidence)
{
	const struct symbol *first = NULL;
	for (size_t i = 0; i < count; i++) {
		const struct symbol *alias = &aliases[i];
		if (is_mangled(alias) && name && spells(alias, name)) {
			*ret_evidence = evidence_of(alias, aliases);
			return alias;
		}
		if (is_mangled(alias) && !first)
			first = alias;
	}
	return first;
}

struct bytes name_function(const struct declaration *declaration, const struct symbol_list *symbols,
			   uint64_t entry_addr, enum evidence *ret_evidence)
{
	/* Strict DWARF 2 has no range lists, so gcc makes up a function for each cold part. */
	const char *text = declaration_name(declaration);
	if (text && starts_with(text, "__second_sect_of_"))
		text += strlen("__second_sect_of_");
	struct bytes name = bytes_of(text, text ? strlen(text) : 0);
	size_t count;
	const struct symbol *aliases = symbol_list_aliases(symbols, entry_addr, &count);
	count = MIN(count, MAX_ALIASES);

	*ret_evidence = EVIDENCE_DWARF;
	for (size_t i = 0; i < count; i++) {
		if (has_name(&aliases[i], name)) {
			*ret_evidence = evidence_of(&aliases[i], aliases);
			return name;
		}
	}

	const struct symbol *mangled = count && !declaration->linkage_name
					       ? find_mangled(aliases, count, text, ret_evidence)
					       : NULL;
	return mangled ? bytes_of(mangled->name, mangled->name_length) : name;
}
