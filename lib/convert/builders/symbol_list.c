#include "convert/builders/symbol_list.h"

void symbol_list_clear(struct symbol_list *list)
{
	free(list->symbols.items);
	free(list->spans.items);
	arena_clear(&list->names);
	*list = (struct symbol_list){0};
}

static bool is_sized(const struct symbol *symbol)
{
	return !(symbol->flags & SYMBOL_IS_SIZELESS);
}

static int compare_names(const struct symbol *a, const struct symbol *b)
{
	if (a->name_length != b->name_length)
		return a->name_length < b->name_length ? -1 : 1;
	return memcmp(a->name, b->name, a->name_length);
}

/* Puts duplicates side by side. .symtab gives no version for a name's default one, so a name
 * without a version comes last, just after the default. */
static int compare_identities(const void *left, const void *right)
{
	const struct symbol *a = left;
	const struct symbol *b = right;
	int order = compare_names(a, b);
	if (order || !a->version || !b->version)
		return order ? order : !a->version - !b->version;
	order = (int)(b->flags & SYMBOL_IS_OLD_VERSION) - (int)(a->flags & SYMBOL_IS_OLD_VERSION);
	return order ? order : strcmp(a->version, b->version);
}

/* How public a name is; the first of these traits that differs decides. */
static unsigned publicity(const struct symbol *symbol)
{
	unsigned underscores = 0;
	while (underscores < MIN(symbol->name_length, 3) && symbol->name[underscores] == '_')
		underscores++;

	unsigned rank = is_sized(symbol);
	rank = 2 * rank + !!(symbol->flags & SYMBOL_IS_TYPED);
	rank = 2 * rank + !!(symbol->flags & SYMBOL_IN_DYNSYM);
	rank = 2 * rank + !(symbol->flags & SYMBOL_IS_OLD_VERSION);
	rank = 2 * rank + !!(symbol->flags & (SYMBOL_IS_GLOBAL | SYMBOL_IS_WEAK));
	rank = 4 * rank + 3 - underscores;
	return 2 * rank + !(symbol->flags & SYMBOL_IS_WEAK);
}

static int compare_preference(const void *a, const void *b)
{
	int order = (int)publicity(b) - (int)publicity(a);
	return order ? order : compare_identities(a, b);
}

static bool is_duplicate(const struct symbol *kept, const struct symbol *next)
{
	return compare_names(kept, next) == 0 &&
	       (!next->version || strcmp(kept->version, next->version) == 0);
}

static void merge_duplicate(struct symbol *kept, const struct symbol *next)
{
	if (is_sized(kept) == is_sized(next))
		kept->size = MAX(kept->size, next->size);
	else if (is_sized(next))
		kept->size = next->size;
	uint32_t sizeless = kept->flags & next->flags & SYMBOL_IS_SIZELESS;
	kept->flags = ((kept->flags | next->flags) & ~SYMBOL_IS_SIZELESS) | sizeless;
}

/* Returns how many of the aliases are left. */
static size_t order_aliases(struct symbol *aliases, size_t count)
{
	qsort(aliases, count, sizeof(*aliases), compare_identities);
	size_t kept = 1;
	for (size_t i = 1; i < count; i++) {
		if (is_duplicate(&aliases[kept - 1], &aliases[i]))
			merge_duplicate(&aliases[kept - 1], &aliases[i]);
		else
			aliases[kept++] = aliases[i];
	}
	/* A kernel has thousands of aliases that differ only in their names. */
	size_t alike = 1;
	while (alike < kept && publicity(&aliases[alike]) == publicity(aliases))
		alike++;
	if (alike < kept)
		qsort(aliases, kept, sizeof(*aliases), compare_preference);
	return kept;
}

struct span_sweep {
	span_array spans;
	uint64_t sized_until; /* the furthest end of a sized symbol so far */
	bool overlaps;
};

/* Sizeless symbols reach to the next symbol, unless they are labels within a sized one. .dynsym
 * lacks the static functions, so there the next symbol proves nothing: only the start is known. */
static bool add_spans(struct span_sweep *sweep, struct symbol *symbols, size_t first, size_t end,
		      uint64_t next_start)
{
	for (size_t i = first; i < end; i++) {
		struct symbol *symbol = &symbols[i];
		uint64_t start = symbol->start;
		uint64_t size = symbol->size;
		if (is_sized(symbol)) {
			sweep->sized_until = MAX(sweep->sized_until, add_saturating(start, size));
		} else if (start < sweep->sized_until) {
			symbol->size = 0;
			size = 0;
		} else if (symbol->flags & SYMBOL_IN_SYMTAB) {
			size = MIN(size, next_start - start);
			symbol->size = size;
		} else {
			symbol->size = 0;
			size = MIN(size, 1);
		}

		/* The innermost symbol wins: the last to start, then the preferred alias. */
		struct span span = {start, add_saturating(start, size), first + end - i, i};
		if (!size || (i != first && size <= symbols[first].size))
			continue;
		sweep->overlaps |= sweep->spans.count && array_last(&sweep->spans)->end > start;
		if (!array_push(&sweep->spans, span))
			return false;
	}
	return true;
}

bool symbol_list_finish(struct symbol_list *list)
{
	struct symbol *symbols = list->symbols.items;
	size_t count = list->symbols.count;
	struct span_sweep sweep = {0};
	bool ok =
		sort_by_key(symbols, count, sizeof(*symbols)) && array_reserve(&sweep.spans, count);

	size_t kept = 0;
	for (size_t first = 0, end = 0; ok && first < count; first = end) {
		while (end < count && symbols[end].start == symbols[first].start)
			end++;
		size_t aliases = end - first > 1 ? order_aliases(symbols + first, end - first) : 1;
		memmove(symbols + kept, symbols + first, aliases * sizeof(*symbols));
		ok = add_spans(&sweep, symbols, kept, kept + aliases,
			       end < count ? symbols[end].start : UINT64_MAX);
		kept += aliases;
	}
	list->symbols.count = kept;
	if (!sweep.overlaps) {
		list->spans = sweep.spans;
		return ok;
	}
	ok = ok && array_reserve(&list->spans, sweep.spans.count) &&
	     spans_flatten(&sweep.spans, &list->spans);
	free(sweep.spans.items);
	return ok;
}

const struct symbol *symbol_list_aliases(const struct symbol_list *list, uint64_t elf_addr,
					 size_t *ret_count)
{
	const struct symbol *symbols = list->symbols.items;
	/* Over the same range, the second search finds in the cache what the first has read. */
	size_t count = list->symbols.count;
	size_t end = count_keys_up_to(symbols, count, sizeof(*symbols), elf_addr);
	size_t first =
		elf_addr ? count_keys_up_to(symbols, count, sizeof(*symbols), elf_addr - 1) : 0;
	*ret_count = end - first;
	return first < end ? &symbols[first] : NULL;
}
