#include "libsymd/transport/client.h"

#include "base/io.h"

#define PROGRESS_INTERVAL_MS 200

uint64_t client_deadline(const struct symd *symd)
{
	return symd->options.timeout_ms ? monotonic_ms() + symd->options.timeout_ms : NO_DEADLINE;
}

uint32_t client_wait_ms(uint64_t deadline_ms)
{
	if (deadline_ms == NO_DEADLINE)
		return LONGEST_WAIT_MS;
	uint64_t now_ms = monotonic_ms();
	return deadline_ms > now_ms ? (uint32_t)MIN(deadline_ms - now_ms, LONGEST_WAIT_MS) : 1;
}

uint32_t client_step_ms(const struct symd *symd, uint64_t deadline_ms)
{
	uint32_t wait_ms = client_wait_ms(deadline_ms);
	return symd->options.progress ? MIN(wait_ms, PROGRESS_INTERVAL_MS) : wait_ms;
}

const char *absolute_path(struct arena *arena, const char *path)
{
	if (path[0] == '/')
		return arena_string(arena, path, strlen(path));

	while (path[0] == '.' && path[1] == '/')
		path += 2;
	AUTO_FREE char *here = getcwd(NULL, 0);
	return here ? arena_printf(arena, "%s/%s", here[1] ? here : "", path) : NULL;
}

int options_copy(void *to, size_t size, const void *from, struct symd_error *err)
{
	memset(to, 0, size);
	if (!from)
		return 0;

	size_t given = *(const size_t *)from;
	if (given < sizeof(given) || given > 4 * KIB)
		return fail(err, EINVAL, "the options' size is %zu; set it to their sizeof", given);
	for (size_t i = size; i < given; i++)
		if (((const uint8_t *)from)[i])
			return fail(err, EOPNOTSUPP,
				    "an option needs a later libsymd than " SYMD_VERSION);
	memcpy(to, from, MIN(size, given));
	return 0;
}
