#include "daemon/http/tokens.h"

#include <ctype.h>
#include <strings.h>

#include "daemon/common/secret.h"

#define SCHEME "Bearer "

static int add_line(struct tokens *tokens, char *line, const char *path, struct symd_error *err)
{
	line += strspn(line, " \t");
	size_t length = 0;
	while (isgraph((unsigned char)line[length]))
		length++;
	if (*line == '#' || !*line)
		return 0;
	if (line[length + strspn(line + length, " \t")])
		return fail(err, EINVAL, "%s must have one word of ASCII on each line", path);
	line[length] = '\0';
	return array_push(&tokens->words, line) ? 0 : fail_memory(err, "reading tokens");
}

int tokens_load(struct tokens *tokens, const char *path, struct symd_error *err)
{
	const char *text;
	int r = path ? secret_read(path, &tokens->strings, &text, err)
		     : secret_find("SYMD_TOKEN", "symd-token", &tokens->strings, &text, err);
	for (char *rest = r == 0 ? (char *)text : NULL; r == 0 && rest;)
		r = add_line(tokens, strsep(&rest, "\r\n"), path ? path : "the token", err);
	if (r == 0 && path && !tokens->words.count)
		return fail(err, EINVAL, "%s holds no token", path);
	return r;
}

void tokens_clear(struct tokens *tokens)
{
	free(tokens->words.items);
	arena_clear(&tokens->strings);
}

/* Its time does not depend on where the two differ. glibc has no such comparison. */
static bool is_same_secret(const char *secret, const char *shown)
{
	size_t length = strlen(secret), shown_length = strlen(shown);
	volatile size_t difference = length ^ shown_length;
	for (size_t i = 0; i < shown_length; i++)
		difference |= (uint8_t)(secret[i % length] ^ shown[i]);
	return difference == 0;
}

bool tokens_admit(const struct tokens *tokens, const char *authorization)
{
	bool admitted = tokens->words.count == 0;
	if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
		return admitted;

	const char *shown = authorization + strlen(SCHEME);
	ARRAY_FOREACH(word, &tokens->words)
		admitted |= is_same_secret(*word, shown + strspn(shown, " "));
	return admitted;
}
