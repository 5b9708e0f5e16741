#include "libsymd/kernel/kallsyms.h"

#include "base/sort.h"
#include "base/text.h"
#include "libsymd/modules/procfs.h"

#define SMALLEST_PAGE 4096
#define SPACE " \t"

void kallsyms_clear(struct kallsyms *list)
{
	buffer_clear(&list->text);
	free(list->symbols.items);
	*list = (struct kallsyms){0};
}

/* "ADDRESS TYPE NAME [MODULE]" */
static bool parse_line(char *line, struct kallsym *ret)
{
	char *rest;
	const char *address = strtok_r(line, SPACE, &rest);
	const char *type = strtok_r(NULL, SPACE, &rest);
	*ret = (struct kallsym){.name = strtok_r(NULL, SPACE, &rest)};
	if (!ret->name || type[1])
		return false;
	ret->type = *type;
	ret->origin = strtok_r(NULL, SPACE, &rest);
	return text_parse_address(address, strlen(address), &ret->address);
}

/* The linker's marks, such as _etext and __sched_text_end, may be all that lies before a gap. */
static bool is_mark(const char *name)
{
	const char *last = strrchr(name, '_');
	return *name == '$' || (last == name && strstr(name, "text")) ||
	       (starts_with(name, "__") &&
		(strcmp(last, "_end") == 0 || strcmp(last, "_begin") == 0) &&
		(strstr(name, "_text_") || starts_with(name, "__init_")));
}

/* Higher is better, and 0 is no code. */
static size_t rank(const struct kallsym *symbol)
{
	if (!strchr("tTwW", symbol->type) || is_mark(symbol->name))
		return 0;
	size_t binding = symbol->type == 'T' ? 2 : symbol->type == 't';
	return 100 * (binding + 1) - MIN(strspn(symbol->name, "_"), 9) -
	       50 * !!strstr(symbol->name, "_text_start");
}

static bool same_origin(const struct kallsym *a, const struct kallsym *b)
{
	return a->origin && b->origin ? strcmp(a->origin, b->origin) == 0 : a->origin == b->origin;
}

/* The list has no sizes. A symbol reaches to the next of its module. The last of a module, and a
 * BPF program, which lies anywhere, is sure only of the rest of its page. */
static uint64_t size_before(const struct kallsym *symbol, const struct kallsym *next)
{
	uint64_t rest_of_page = SMALLEST_PAGE - symbol->address % SMALLEST_PAGE;
	uint64_t gap = next ? next->address - symbol->address : rest_of_page;
	bool is_bpf = symbol->origin && strcmp(symbol->origin, "[bpf]") == 0;
	if (is_bpf)
		return gap <= 16 * SMALLEST_PAGE ? gap : rest_of_page;
	return next && same_origin(symbol, next) ? gap : MIN(gap, rest_of_page);
}

static void give_sizes(struct kallsyms *list)
{
	struct kallsym *end = list->symbols.items + list->symbols.count;
	for (struct kallsym *first = list->symbols.items, *next; first < end; first = next) {
		struct kallsym *best = first;
		for (next = first + 1; next < end && next->address == first->address; next++)
			best = rank(next) > rank(best) ? next : best;
		if (rank(best))
			best->size = size_before(best, next < end ? next : NULL);
	}
}

int kallsyms_read(struct kallsyms *list, const char *path, struct symd_error *err)
{
	int r = read_whole_file(path, &list->text, err);
	if (r < 0)
		return r;

	char *rest = (char *)list->text.data;
	rest += starts_with(rest, "\ufeff") ? strlen("\ufeff") : 0;
	for (char *line; (line = strsep(&rest, "\r\n"));) {
		struct kallsym symbol;
		if (parse_line(line, &symbol) && !array_push(&list->symbols, symbol))
			return fail_memory(err, "reading the kernel's symbols");
	}
	if (list->symbols.count == 0)
		return fail(err, EBADMSG, "%s has no line of the form \"ADDRESS TYPE NAME\"", path);
	if (!sort_by_key(list->symbols.items, list->symbols.count, sizeof(struct kallsym)))
		return fail_memory(err, "reading the kernel's symbols");
	if (array_last(&list->symbols)->address == 0)
		return fail(err, EACCES,
			    "%s hides its addresses: read it as root, or lower the sysctls "
			    "kernel.kptr_restrict and kernel.perf_event_paranoid",
			    path);
	give_sizes(list);
	return 0;
}

uint64_t kallsyms_address_of(const struct kallsyms *list, const char *name)
{
	ARRAY_FOREACH(symbol, &list->symbols)
		if (!symbol->origin && strcmp(symbol->name, name) == 0)
			return symbol->address;
	return 0;
}
