#include "daemon/helpers/fetch/credentials.h"

#include <ctype.h>

#include "base/text.h"
#include "daemon/common/secret.h"

static char *trim(char *text)
{
	struct bytes trimmed = text_trim(text);
	char *start = (char *)trimmed.data;
	start[trimmed.size] = '\0';
	return start;
}

static bool is_one_word(const char *text)
{
	for (; text && *text; text++)
		if (!isgraph((unsigned char)*text))
			return false;
	return true;
}

static void read_setting(char *line, struct credentials *ret)
{
	const char *name = trim(strsep(&line, "="));
	const char *value = line ? trim(line) : "";
	if (!*value)
		return;
	if (strcasecmp(name, "aws_access_key_id") == 0)
		ret->id = value;
	else if (strcasecmp(name, "aws_secret_access_key") == 0)
		ret->key = value;
	else if (strcasecmp(name, "aws_session_token") == 0)
		ret->token = value;
}

int credentials_parse(char *text, const char *profile, struct credentials *ret,
		      struct symd_error *err)
{
	*ret = (struct credentials){0};
	bool is_in_profile = false;
	while (text) {
		char *line = trim(strsep(&text, "\n"));
		if (*line == '[') {
			*strchrnul(line, ']') = '\0';
			is_in_profile = strcmp(trim(line + 1), profile) == 0;
		} else if (is_in_profile) {
			read_setting(line, ret);
		}
	}
	if (!ret->id || !ret->key)
		return fail(err, EAGAIN, "[%s] lacks aws_access_key_id or aws_secret_access_key",
			    profile);
	if (!is_one_word(ret->id) || !is_one_word(ret->key) || !is_one_word(ret->token))
		return fail(err, EINVAL, "each key of [%s] must be one word of ASCII", profile);
	return 0;
}

static int read_file(const char *path, struct arena *arena, struct credentials *ret,
		     struct symd_error *err)
{
	const char *text, *profile = getenv("AWS_PROFILE");
	int r = secret_read(path, arena, &text, err);
	if (r < 0)
		return r;
	r = credentials_parse((char *)text, profile && *profile ? profile : "default", ret, err);
	return r < 0 ? fail_within(err, r, "%s", path) : 0;
}

int credentials_find(struct arena *arena, struct credentials *ret, struct symd_error *err)
{
	*ret = (struct credentials){0};
	int r = secret_find("AWS_ACCESS_KEY_ID", "aws-access-key-id", arena, &ret->id, err);
	if (r == 0)
		r = secret_find("AWS_SECRET_ACCESS_KEY", "aws-secret-access-key", arena, &ret->key,
				err);
	if (r == 0)
		r = secret_find("AWS_SESSION_TOKEN", "aws-session-token", arena, &ret->token, err);
	if (r < 0)
		return r;
	if (!ret->id != !ret->key)
		return fail(err, EINVAL, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together");

	const char *path = getenv(CREDENTIALS_FILE_VARIABLE);
	return ret->id || !path || !*path ? 0 : read_file(path, arena, ret, err);
}
