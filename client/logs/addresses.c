#include "logs/addresses.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/hash.h"
#include "base/sort.h"
#include "base/text.h"

#define SPACED_PLUS " + "
/* Between one function and the next. */
#define MAX_PADDING 64
#define SMALLEST_PAGE 4096

/* The length of the separator at `at`. Web pages and word processors add the non-ASCII ones. */
static ALWAYS_INLINE size_t separator_length(const char *at)
{
	static const char *const wide[] = {"\u00a0", "\u200b", "\ufeff", "\u2018",
					   "\u2019", "\u201c", "\u201d"};
	uint8_t c = (uint8_t)*at;
	if (LIKELY(c < 0x80))
		return c == ' ' || (c >= '\t' && c <= '\r') || c == ',' || c == ';';
	for (size_t i = 0; i < COUNT_OF(wide); i++)
		if (starts_with(at, wide[i]))
			return strlen(wide[i]);
	return 0;
}

static bool is_one_of(char c, const char *set)
{
	return !isalnum((unsigned char)c) && strchr(set, c);
}

/* A '#' starts a comment, unless it numbers a frame of a backtrace, as in "#3  0x124a". */
static const char *skip_remark(const char *hash)
{
	size_t digit_count = strspn(hash + 1, "0123456789");
	const char *after = hash + 1 + digit_count;
	size_t blank_count = strspn(after, " \t");
	if (digit_count && blank_count && starts_with(after + blank_count, "0x"))
		return after;
	return hash + strcspn(hash, "\r\n");
}

/* Debuggers put spaces into "NAME + 26". */
static const char *end_of_word(const char *at)
{
	for (;; at += strlen(SPACED_PLUS)) {
		while (*at && !separator_length(at))
			at++;
		if (*at != ' ' || !starts_with(at, SPACED_PLUS))
			return at;
	}
}

bool next_address_word(const char **at, struct bytes *ret)
{
	for (;;) {
		const char *start = *at;
		for (size_t length; (length = separator_length(start));)
			start += length;
		if (!*start)
			return false;
		if (*start == '#') {
			*at = skip_remark(start);
			continue;
		}

		const char *end = *at = end_of_word(start);
		while (start < end && is_one_of(*start, "\"'`[(<+"))
			start++;
		while (start < end && is_one_of(end[-1], "\"'`])>:"))
			end--;
		*ret = bytes_of(start, (size_t)(end - start));
		if (ret->size)
			return true;
	}
}

/* Hex after "0x", as the kernel and glibc print it; otherwise decimal, as gdb does. */
static bool parse_distance(const char *text, uint64_t *ret)
{
	if (text[0] == '0' && tolower((unsigned char)text[1]) == 'x')
		return text_parse_address(text, strlen(text), ret);

	char *end;
	errno = 0;
	*ret = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && !errno;
}

/* Cuts `word` short at its last `mark`, if a number follows that. */
static bool cut_number(char *word, char mark, uint64_t *ret)
{
	char *at = strrchr(word, mark);
	uint64_t number;
	if (!at || !parse_distance(at + 1 + (at[1] == ' '), &number))
		return false;
	at -= at > word && at[-1] == ' ';
	*at = '\0';
	*ret = number;
	return true;
}

/* ---- Names ---- */

/* How a symbol agrees with the SIZE of "NAME+OFFSET/SIZE". Higher is better. */
enum size_fit {
	SIZE_DIFFERS,
	SIZE_POSSIBLE,
	SIZE_EXACT,
};

/* A word that is a name, and the symbols that it fits best. */
struct name_search {
	char *name;
	uint64_t offset;
	uint64_t size;
	bool has_size;

	size_t namesake_count;
	enum size_fit best_fit;
	uint64_t best_start;
	bool is_tied;
};

static void name_search_clear(struct name_search *search)
{
	free(search->name);
}

/* Cuts "+0x1a", "+26" or "+0x1a/0x40" off `word`. */
static int name_search_begin(struct name_search *search, struct bytes word, struct symd_error *err)
{
	char *name = search->name = strndup((const char *)word.data, word.size);
	if (!name)
		return fail_memory(err, "reading an address");
	search->has_size = strchr(name, '+') && cut_number(name, '/', &search->size);
	cut_number(name, '+', &search->offset);
	if (search->has_size && search->offset > search->size)
		return fail(err, ENXIO, "the offset into '%.200s' is past its size", name);
	return 0;
}

static void consider(struct name_search *search, uint64_t start, enum size_fit fit)
{
	search->namesake_count++;
	if (fit == search->best_fit)
		search->is_tied |= start != search->best_start;
	if (fit > search->best_fit) {
		search->best_fit = fit;
		search->best_start = start;
		search->is_tied = false;
	}
}

static int fail_size(const struct name_search *search, struct symd_error *err)
{
	return fail(err, ENXIO,
		    "no symbol named '%.200s' has the size %#" PRIx64
		    ", so the frame is of another build",
		    search->name, search->size);
}

/* The kernel prints an offset that equals the size only for a call that never returns. */
static void take_best(const struct name_search *search, struct symd_address *address)
{
	address->address = search->best_start + search->offset;
	if (search->has_size && search->size && search->offset == search->size &&
	    !(address->flags & SYMD_DATA))
		address->flags |= SYMD_RETURN_ADDRESS;
}

/* The kernel's size reaches to the next symbol, so it includes padding. Gives an enum size_fit. */
static int fit_size(struct symd_module *module, const struct symd_match *match, uint64_t size,
		    struct symd_result *result, struct symd_error *err)
{
	uint64_t reach = add_saturating(MAX(size, match->size), MAX_PADDING);
	struct symd_range after = {add_saturating(match->elf_addr, 1),
				   add_saturating(match->elf_addr, reach)};
	const struct symd_symbol *next;
	size_t count;
	int r = symd_list_symbols(module, &after, 1, 0, result, &next, &count, err);
	if (r < 0)
		return r;
	if (count && next->elf_addr - match->elf_addr == size)
		return SIZE_EXACT;
	bool may_be_padded = !count && size - match->size < MAX_PADDING;
	return size == match->size || may_be_padded ? SIZE_POSSIBLE : SIZE_DIFFERS;
}

static int search_module(struct name_search *search, struct symd_module *module,
			 struct symd_result *result, struct symd_error *err)
{
	const struct symd_match *found;
	size_t count;
	int r = symd_find(module, &(const char *){search->name}, 1, result, &found, &count, err);
	if (r < 0)
		return r;
	AUTO_FREE struct symd_match *matches = calloc(count + 1, sizeof(*matches));
	if (!matches)
		return fail_memory(err, "reading an address");
	memcpy(matches, found, count * sizeof(*matches));

	for (size_t i = 0; i < count; i++) {
		int fit = search->has_size
				  ? fit_size(module, &matches[i], search->size, result, err)
				  : SIZE_EXACT;
		if (fit < 0)
			return fit;
		consider(search, matches[i].elf_addr, (enum size_fit)fit);
	}
	return 0;
}

int parse_name_word(struct bytes word, struct symd_result *result, struct symd_address *address,
		    struct symd_error *err)
{
	SCOPED(name_search) search = {0};
	int r = name_search_begin(&search, word, err);
	if (r < 0 || (r = search_module(&search, address->module, result, err)) < 0)
		return r;
	if (!search.namesake_count)
		return fail(err, ENXIO,
			    "'%.*s' is neither a 64-bit hex address nor a name in the module",
			    (int)MIN(word.size, 200), word.data);
	if (search.best_fit == SIZE_DIFFERS)
		return fail_size(&search, err);
	if (search.is_tied)
		return fail(err, ENOTUNIQ, "%zu symbols are named '%s'; 'symctl find' lists them",
			    search.namesake_count, search.name);
	take_best(&search, address);
	return 0;
}

int resolve_name(struct symd_module *module, struct bytes word, struct symd_result *result,
		 uint64_t *ret, struct symd_error *err)
{
	struct symd_address address = {.module = module};
	int r = parse_name_word(word, result, &address, err);
	*ret = address.address;
	return r;
}

int parse_address_word(struct bytes word, uint64_t origin, struct symd_result *result,
		       struct symd_address *address, struct symd_error *err)
{
	if (text_parse_address((const char *)word.data, word.size, &address->address)) {
		address->address += origin;
		return 0;
	}
	address->flags &= ~(uint32_t)SYMD_FILE_OFFSET;
	return parse_name_word(word, result, address, err);
}

/* ---- The kernel's ---- */

void kernel_names_clear(struct kernel_names *names)
{
	free(names->by_hash.items);
}

static bool sort_names(struct kernel_names *names)
{
	struct symd_range range = {0};
	for (const struct symd_jit_symbol *symbol;
	     (symbol = symd_jit_next(names->kernel->symbols, &range));) {
		struct hashed_symbol entry = {hash_bytes(symbol->name, strlen(symbol->name)),
					      symbol};
		if (!array_push(&names->by_hash, entry))
			return false;
	}
	return sort_by_key(names->by_hash.items, names->by_hash.count,
			   sizeof(struct hashed_symbol));
}

/* The kernel takes its sizes from this same list. But the list does not tell where a BPF program
 * ends, or a module, whose last symbol is taken to fill its page. */
static enum size_fit fit_listed(const struct name_search *search,
				const struct symd_jit_symbol *symbol)
{
	if (!search->has_size || symbol->size == search->size)
		return SIZE_EXACT;
	bool is_estimate = symbol->origin && (strcmp(symbol->origin, "[bpf]") == 0 ||
					      (symbol->start + symbol->size) % SMALLEST_PAGE == 0);
	return is_estimate && search->offset < symbol->size ? SIZE_POSSIBLE : SIZE_DIFFERS;
}

static void search_list(struct name_search *search, const struct kernel_names *names)
{
	const struct hashed_symbol *entries = names->by_hash.items;
	uint64_t hash = hash_bytes(search->name, strlen(search->name));
	for (size_t i = count_keys_up_to(entries, names->by_hash.count, sizeof(*entries), hash);
	     i-- && entries[i].hash == hash;)
		if (strcmp(entries[i].symbol->name, search->name) == 0)
			consider(search, entries[i].symbol->start,
				 fit_listed(search, entries[i].symbol));
}

int parse_kernel_word(struct kernel_names *names, struct bytes word, struct symd_result *result,
		      struct symd_address *address, struct symd_error *err)
{
	if (text_parse_address((const char *)word.data, word.size, &address->address))
		return 0;
	if (!names->by_hash.count && !sort_names(names))
		return fail_memory(err, "sorting the kernel's names");

	SCOPED(name_search) search = {0};
	int r = name_search_begin(&search, word, err);
	if (r < 0)
		return r;
	search_list(&search, names);
	if (search.best_fit != SIZE_DIFFERS && search.is_tied)
		return fail(err, ENOTUNIQ, "%zu functions of the kernel are named '%s'",
			    search.namesake_count, search.name);
	if (search.best_fit != SIZE_DIFFERS) {
		take_best(&search, address);
		return 0;
	}

	/* vmlinux also knows aliases. */
	address->module = names->kernel->vmlinux;
	r = address->module ? parse_name_word(word, result, address, err)
			    : fail(err, ENXIO,
				   "'%.200s' is neither a hex address nor a function of the kernel",
				   search.name);
	address->address += names->kernel->kaslr_offset;
	return r == -ENXIO && search.namesake_count ? fail_size(&search, err) : r;
}

bool is_kernel_remark(const char *line, struct bytes word)
{
	const char *text = (const char *)word.data;
	uint64_t address;
	return (word.size == 1 && *text == '?') ||
	       (text > line && text[-1] == '[' && !memchr(text, '+', word.size) &&
		!text_parse_address(text, word.size, &address));
}
