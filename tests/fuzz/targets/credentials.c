/* A file of the bucket's keys. */

#include "daemon/helpers/fetch/credentials.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	SCOPED(arena) arena = {0};
	char *text = arena_string(&arena, data, size);
	struct credentials found;
	if (!text || credentials_parse(text, "default", &found, NULL) < 0)
		return 0;
	assert(*found.id && *found.key);
	assert(!found.token || !strpbrk(found.token, "\r\n"));
	return 0;
}
