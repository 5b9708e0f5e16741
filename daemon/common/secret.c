#include "daemon/common/secret.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/text.h"

#define MAX_SECRET_BYTES (16 * KIB)

static int keep_trimmed(const char *text, struct arena *arena, const char **ret,
			struct symd_error *err)
{
	struct bytes trimmed = text_trim(text);
	*ret = arena_string(arena, trimmed.data, trimmed.size);
	return *ret ? 0 : fail_memory(err, "reading a secret");
}

int secret_read(const char *path, struct arena *arena, const char **ret, struct symd_error *err)
{
	char text[MAX_SECRET_BYTES + 1];
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, MAX_SECRET_BYTES);
	if (size < 0)
		return fail_errno(err, "cannot read %s", path);
	text[size] = '\0';
	if (size == MAX_SECRET_BYTES || strlen(text) < (size_t)size)
		return fail(err, EINVAL, "%s is not a short text in ASCII", path);
	return keep_trimmed(text, arena, ret, err);
}

int secret_find(const char *variable, const char *credential, struct arena *arena, const char **ret,
		struct symd_error *err)
{
	const char *value = getenv(variable), *folder = getenv("CREDENTIALS_DIRECTORY");
	SCOPED(buffer) path = {0};
	if (folder && *folder)
		buffer_printf(&path, "%s/%s", folder, credential);

	*ret = NULL;
	int r = 0;
	if (value && *value)
		r = keep_trimmed(value, arena, ret, err);
	else if (access(buffer_text(&path), F_OK) == 0)
		r = secret_read(buffer_text(&path), arena, ret, err);
	for (const char *c = *ret; c && *c; c++)
		if (!isgraph((unsigned char)*c))
			return fail(err, EINVAL, "%s must be one word of ASCII",
				    value && *value ? variable : buffer_text(&path));
	if (*ret && !**ret)
		*ret = NULL;
	return r;
}
