#include "cli/addresses.h"

#include <ctype.h>

#include "base/text.h"

#define SPACED_PLUS " + "

/* How many bytes at `at` part two words. Web pages and word processors add the non-ASCII ones. */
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

struct name_suffix cut_name_suffix(char *word)
{
	struct name_suffix suffix = {0};
	suffix.has_size = strchr(word, '+') && cut_number(word, '/', &suffix.size);
	cut_number(word, '+', &suffix.offset);
	return suffix;
}

int resolve_name(struct cli *cli, struct symd_module *module, struct bytes word, uint64_t *ret,
		 struct symd_error *err)
{
	AUTO_FREE char *name = strndup((const char *)word.data, word.size);
	if (!name)
		return fail_memory(err, "reading an address");
	struct name_suffix suffix = cut_name_suffix(name);

	const struct symd_match *matches, *chosen = NULL;
	size_t count;
	int r = symd_find(module, &(const char *){name}, 1, cli->result, &matches, &count, err);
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

int parse_address_word(struct cli *cli, struct bytes word, uint64_t origin,
		       struct symd_address *address, struct symd_error *err)
{
	if (text_parse_address((const char *)word.data, word.size, &address->address)) {
		address->address += origin;
		return 0;
	}
	address->flags &= ~(uint32_t)SYMD_FILE_OFFSET;
	return resolve_name(cli, address->module, word, &address->address, err);
}
