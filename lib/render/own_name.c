#include "render/own_name.h"

#include <ctype.h>

#include "base/text.h"

#define OPERATOR "operator"

/* Past the bracket that closes the one at `at`; or the end. */
static const char *skip_brackets(const char *at)
{
	size_t depth = 0;
	do {
		if (strchr("<([{", *at))
			depth++;
		else if (strchr(">)]}", *at) && at[-1] != '-')
			depth--;
	} while (*++at && depth);
	return at;
}

/* An operator's name may have brackets, spaces and scopes of its own, up to its parameters. */
static const char *skip_operator(const char *at)
{
	if (!starts_with(at, OPERATOR))
		return at;
	const char *symbol = at + strlen(OPERATOR);
	if (isalnum((unsigned char)*symbol) || *symbol == '_')
		return at;

	at = starts_with(symbol, "()") ? symbol + 2 : symbol + strspn(symbol, "<>=-");
	while (*at && *at != '(')
		at = *at == '<' ? skip_brackets(at) : at + 1;
	return at;
}

/* Go's names, such as "main.(*T).f", have neither. */
static bool is_tag_or_parameters(const char *at)
{
	return starts_with(at, "[abi:") || (*at == '(' && at[-1] != '.');
}

struct bytes own_name(const char *demangled)
{
	const char *start = demangled, *end = NULL;
	const char *at = skip_operator(start);
	while (*at) {
		if (starts_with(at, "::") || (*at == ' ' && !end)) {
			start = at + (*at == ' ' ? 1 : 2);
			end = NULL;
			at = skip_operator(start);
			continue;
		}
		if (!end && at > start && is_tag_or_parameters(at))
			end = at;
		at = strchr("<([{", *at) ? skip_brackets(at) : at + 1;
	}
	return bytes_of(start, (size_t)((end ? end : at) - start));
}
