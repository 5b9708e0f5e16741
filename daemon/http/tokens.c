#include "daemon/http/tokens.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "daemon/common/secret.h"
#include "daemon/modules/user.h"

#define SCHEME "Bearer "
#define BLANKS " \t"
#define TENANT_WORD "tenant="

/* It becomes the name of a folder, and part of an object's key. */
static bool is_tenant_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum((unsigned char)*c) && (c == name || !strchr("._-", *c)))
			return false;
	return *name && strlen(name) <= TENANT_MAX_LENGTH;
}

/* No message repeats a word, which may be a token that has slipped. */
static int add_word(struct bearer_token *token, const char *word, struct symd_error *err)
{
	if (strcmp(word, "write") == 0) {
		token->may_write = true;
		return 0;
	}
	if (!starts_with(word, TENANT_WORD) || *token->tenant)
		return fail(err, EINVAL, "it must have the form TOKEN [tenant=NAME] [write]");
	token->tenant = word + strlen(TENANT_WORD);
	if (!is_tenant_name(token->tenant))
		return fail(err, EINVAL,
			    "a tenant's name is a letter or digit, and up to %d more of those or "
			    "of \"._-\"",
			    TENANT_MAX_LENGTH - 1);
	return 0;
}

static int check_secret(const struct tokens *tokens, const struct bearer_token *token,
			struct symd_error *err)
{
	for (const char *c = token->secret; *c; c++)
		if (!isgraph((unsigned char)*c))
			return fail(err, EINVAL, "a token must be one word of ASCII");
	if (starts_with(token->secret, TENANT_WORD))
		return fail(err, EINVAL, "it must start with a token");
	ARRAY_FOREACH(other, &tokens->list)
		if (strcmp(other->secret, token->secret) == 0 &&
		    (strcmp(other->tenant, token->tenant) != 0 ||
		     other->may_write != token->may_write))
			return fail(err, EINVAL, "an earlier line gives that token other rights");
	return 0;
}

static int add_line(struct tokens *tokens, char *line, struct symd_error *err)
{
	char *rest;
	struct bearer_token token = {.secret = strtok_r(line, BLANKS, &rest),
				     .tenant = COMMON_TENANT};
	if (!token.secret || *token.secret == '#')
		return 0;

	int r = 0;
	for (const char *word; r == 0 && (word = strtok_r(NULL, BLANKS, &rest));)
		r = add_word(&token, word, err);
	if (r < 0 || (r = check_secret(tokens, &token, err)) < 0)
		return r;
	return array_push(&tokens->list, token) ? 0 : fail_memory(err, "reading tokens");
}

static int add_lines(struct tokens *tokens, char *text, const char *name, struct symd_error *err)
{
	while (text) {
		int r = add_line(tokens, strsep(&text, "\r\n"), err);
		if (r < 0)
			return fail_within(err, r, "%s, at token %zu", name,
					   tokens->list.count + 1);
	}
	return 0;
}

/* Gives NULL if there is neither. */
static int read_default(struct arena *strings, const char **ret, struct symd_error *err)
{
	const char *value = getenv("SYMD_TOKEN"), *folder = getenv("CREDENTIALS_DIRECTORY");
	SCOPED(buffer) path = {0};
	if (folder && *folder && !(value && *value))
		buffer_printf(&path, "%s/symd-token", folder);
	if (access(buffer_text(&path), F_OK) == 0)
		return secret_read(buffer_text(&path), strings, ret, err);
	return secret_find("SYMD_TOKEN", "symd-token", strings, ret, err);
}

int tokens_load(struct tokens *tokens, const char *path, struct symd_error *err)
{
	const char *text;
	int r = path ? secret_read(path, &tokens->strings, &text, err)
		     : read_default(&tokens->strings, &text, err);
	if (r == 0)
		r = add_lines(tokens, (char *)text, path ? path : "symd-token", err);
	if (r == 0 && path && !tokens->list.count)
		return fail(err, EINVAL, "%s holds no token", path);
	return r;
}

void tokens_clear(struct tokens *tokens)
{
	free(tokens->list.items);
	arena_clear(&tokens->strings);
	*tokens = (struct tokens){0};
}

bool tokens_have_tenants(const struct tokens *tokens)
{
	ARRAY_FOREACH(token, &tokens->list)
		if (*token->tenant || token->may_write)
			return true;
	return false;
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

const struct bearer_token *tokens_find(const struct tokens *tokens, const char *authorization)
{
	static const struct bearer_token anyone = {.tenant = COMMON_TENANT};
	const struct bearer_token *found = tokens->list.count ? NULL : &anyone;
	if (!authorization || strncasecmp(authorization, SCHEME, strlen(SCHEME)) != 0)
		return found;

	const char *shown = authorization + strlen(SCHEME);
	ARRAY_FOREACH(token, &tokens->list)
		if (is_same_secret(token->secret, shown + strspn(shown, " ")))
			found = token;
	return found;
}
