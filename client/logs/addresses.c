#include "logs/addresses.h"

#include <ctype.h>

#include "base/text.h"

#define SPACED_PLUS " + "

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

struct name_suffix {
	uint64_t offset;
	uint64_t size;
	bool has_size;
};

/* Cuts "+0x1a", "+26" or "+0x1a/0x40" off `word`. */
static struct name_suffix cut_name_suffix(char *word)
{
	struct name_suffix suffix = {0};
	suffix.has_size = strchr(word, '+') && cut_number(word, '/', &suffix.size);
	cut_number(word, '+', &suffix.offset);
	return suffix;
}

int resolve_name(struct symd_module *module, struct bytes word, struct symd_result *result,
		 uint64_t *ret, struct symd_error *err)
{
	AUTO_FREE char *name = strndup((const char *)word.data, word.size);
	if (!name)
		return fail_memory(err, "reading an address");
	struct name_suffix suffix = cut_name_suffix(name);

	const struct symd_match *matches, *chosen = NULL;
	size_t count;
	int r = symd_find(module, &(const char *){name}, 1, result, &matches, &count, err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < count; i++) {
		/* The kernel's size reaches to the next symbol, so it includes padding. */
		if (suffix.has_size && count > 1 && suffix.size - matches[i].size >= 64)
			continue;
		if (chosen && chosen->elf_addr != matches[i].elf_addr)
			return fail(err, ENOTUNIQ,
				    "%zu symbols are named '%s'; 'symctl find' lists them", count,
				    name);
		chosen = &matches[i];
	}
	if (!chosen)
		return fail(err, ENXIO,
			    "'%.*s' is neither a 64-bit hex address nor a name in the module",
			    (int)MIN(word.size, 200), word.data);
	*ret = chosen->elf_addr + suffix.offset;
	return 0;
}

int parse_address_word(struct bytes word, uint64_t origin, struct symd_result *result,
		       struct symd_address *address, struct symd_error *err)
{
	if (text_parse_address((const char *)word.data, word.size, &address->address)) {
		address->address += origin;
		return 0;
	}
	address->flags &= ~(uint32_t)SYMD_FILE_OFFSET;
	return resolve_name(address->module, word, result, &address->address, err);
}

/* ---- The kernel's ---- */

/* Returns how many listed symbols `word` may mean. The kernel takes its sizes from this same list,
 * so one that agrees tells namesakes apart. */
static size_t find_listed(const struct symd_jit *symbols, char *word, uint64_t *ret)
{
	struct name_suffix suffix = cut_name_suffix(word);
	size_t named_count = 0, sized_count = 0;
	struct symd_range range = {0};
	for (const struct symd_jit_symbol *symbol; (symbol = symd_jit_next(symbols, &range));) {
		if (strcmp(symbol->name, word) != 0)
			continue;
		bool is_sized = suffix.has_size && symbol->size == suffix.size;
		if (is_sized || !sized_count)
			*ret = symbol->start + suffix.offset;
		named_count++;
		sized_count += is_sized;
	}
	return sized_count ? sized_count : named_count;
}

int parse_kernel_word(const struct symd_kernel *kernel, struct bytes word,
		      struct symd_result *result, uint64_t *ret, struct symd_error *err)
{
	if (text_parse_address((const char *)word.data, word.size, ret))
		return 0;
	AUTO_FREE char *name = strndup((const char *)word.data, word.size);
	if (!name)
		return fail_memory(err, "reading an address");
	size_t count = find_listed(kernel->symbols, name, ret);
	if (count > 1)
		return fail(err, ENOTUNIQ, "%zu functions of the kernel are named '%s'", count,
			    name);
	if (count == 1)
		return 0;

	/* vmlinux also knows aliases. */
	if (!kernel->vmlinux)
		return fail(err, ENXIO,
			    "'%.200s' is neither a hex address nor a function of the kernel", name);
	int r = resolve_name(kernel->vmlinux, word, result, ret, err);
	if (r == 0)
		*ret += kernel->kaslr_offset;
	return r;
}

bool is_kernel_remark(const char *line, struct bytes word)
{
	const char *text = (const char *)word.data;
	uint64_t address;
	return (word.size == 1 && *text == '?') ||
	       (text > line && text[-1] == '[' && !memchr(text, '+', word.size) &&
		!text_parse_address(text, word.size, &address));
}
