#include "convert/dwarf/naming.h"

#include <stdio.h>

#include "base/text.h"

/* A linker can fold thousands of empty functions into one. */
#define MAX_ALIASES 256
/* Of a longer identifier only the start is compared. */
#define MAX_SPELLING_SIZE 256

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
	for (const struct symbol *alias = aliases; alias < aliases + count; alias++) {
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
