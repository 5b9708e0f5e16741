#include "autofdo/relatives.h"

#include "autofdo/names.h"

static int list_symbols(const struct input *input, const struct symd_symbol **ret,
			size_t *ret_count, struct symd_error *err)
{
	return symd_list_symbols(input->module, input->functions.items, input->functions.count, 0,
				 input->result, ret, ret_count, err);
}

int add_cold_parts(struct input *input, struct symd_error *err)
{
	const struct symd_symbol *symbols;
	size_t count;
	int r = list_symbols(input, &symbols, &count, err);
	if (r < 0)
		return r;

	SCOPED(arena) arena = {0};
	AUTO_ARRAY(const char *) names = {0};
	for (size_t i = 0; i < 2 * count; i++) {
		const char *name =
			arena_printf(&arena, "%s.%s", symbols[i / 2].name, i % 2 ? "eh" : "cold");
		if (!name || !array_push(&names, name))
			return fail_memory(err, "looking for cold parts");
	}
	const struct symd_match *matches;
	r = symd_find(input->module, names.items, names.count, input->result, &matches, &count,
		      err);
	if (r < 0)
		return r;

	if (!array_reserve(&input->functions, count))
		return fail_memory(err, "looking for cold parts");
	for (size_t i = 0; i < count; i++)
		input->functions.items[input->functions.count++] = (struct symd_range){
			matches[i].elf_addr, add_saturating(matches[i].elf_addr, matches[i].size)};
	return ranges_settle(&input->functions) ? 0 : fail_memory(err, "looking for cold parts");
}

/* A clone that was folded into another function shares only that piece with it. */
static bool is_alias_of(const struct symd_symbol *symbol, const char *function)
{
	return (symbol->flags & SYMD_SYMBOL_FUNCTION) && *symbol->name &&
	       symbol->name[original_of(symbol->name).length] == '\0' &&
	       strcmp(symbol->name, function) != 0;
}

/* `copied` holds the pairs of function and alias that are done: a name can come with several
 * versions, and so can a function. */
static void copy_to_alias(struct profile *copies, const struct profile *profile,
			  const struct node *function, const char *alias, struct int_map *copied)
{
	uint32_t name = profile_intern(copies, alias, strlen(alias));
	uint64_t *done = int_map_at(copied, (uint64_t)function->number << 32 | name);
	copies->failed |= !done;
	if (!done || *done)
		return;
	*done = true;
	profile_merge(copies, profile_function(copies, name), function,
		      &(struct merging){.from = profile, .weight = 1});
}

int share_with_aliases(struct profile *profile, const struct input *input,
		       const struct int_map *owners, struct symd_error *err)
{
	const struct symd_symbol *symbols;
	size_t count;
	int r = list_symbols(input, &symbols, &count, err);
	if (r < 0)
		return r;

	/* The copies are kept apart at first, so that none is made of another. */
	SCOPED(profile) copies = {0};
	SCOPED(int_map) copied = {0};
	for (size_t i = 0; i < count; i++) {
		const struct symd_symbol *symbol = &symbols[i];
		uint64_t number = int_map_get(owners, symbol->elf_addr + 1);
		const struct node *function = number ? profile->nodes.items[number - 1] : NULL;
		if (function && is_alias_of(symbol, node_name(profile, function)))
			copy_to_alias(&copies, profile, function, symbol->name, &copied);
	}
	if ((r = profile_check(&copies, err)) < 0)
		return r;
	profile_merge(profile, &profile->root, &copies.root,
		      &(struct merging){.from = &copies, .weight = 1});
	return profile_check(profile, err);
}
