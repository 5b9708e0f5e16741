/* Opening and closing a client, and the names of things. */
#include "libsymd/modules/module.h"
#include "libsymd/queries/answer_memo.h"

#define ALL_FLAGS (SYMD_NO_START | SYMD_NO_MAP | SYMD_NO_SIDE_FILES | SYMD_LOCAL_FALLBACK)

DEFINE_OWNED(symd, symd_close);

const char *symd_status_name(enum symd_status status)
{
	return status_name(status);
}

const char *symd_found_by_name(enum symd_found_by found_by)
{
	return found_by_name(found_by);
}

const char *symd_stop_name(enum symd_stop stop)
{
	return stop_name(stop);
}

const char *symd_version(void)
{
	return SYMD_VERSION;
}

/* Replaces `*list`, which may be NULL, by a copy with absolute paths. */
static bool keep_path_list(struct arena *arena, const char *const **list)
{
	size_t count = 0;
	while (*list && (*list)[count])
		count++;

	const char **paths = arena_calloc(arena, count + 1, sizeof(*paths));
	for (size_t i = 0; paths && i < count; i++)
		if (!(paths[i] = absolute_path(arena, (*list)[i])))
			return false;
	*list = paths;
	return paths != NULL;
}

/* Likewise for one path, which may be NULL or empty. */
static bool keep_path(struct arena *arena, const char **path)
{
	if (!*path)
		return true;
	*path = **path ? absolute_path(arena, *path) : "";
	return *path;
}

/* The program may change its directory, or free its strings, before these are used. */
static bool keep_paths(struct symd *symd)
{
	struct symd_options *options = &symd->options;
	options->server_url = options->server_token = NULL;
	if (!client_falls_back(symd))
		options->socket_path = options->cache_dir = options->daemon_path = NULL;
	if (!keep_path(&symd->strings, &options->socket_path) ||
	    !keep_path(&symd->strings, &options->cache_dir) ||
	    !keep_path(&symd->strings, &options->daemon_path))
		return false;
	if (options->sysroot &&
	    !(options->sysroot = absolute_path(&symd->strings, options->sysroot)))
		return false;
	return keep_path_list(&symd->strings, &options->debug_dirs) &&
	       keep_path_list(&symd->strings, &options->binaries);
}

int symd_open(const struct symd_options *options, struct symd **ret, struct symd_error *err)
{
	struct symd_options given;
	int r = options_copy(&given, sizeof(given), options, err);
	if (r < 0)
		return r;
	if (given.flags & ~(uint32_t)ALL_FLAGS)
		return fail(err, EINVAL, "unknown client flags in %#x", given.flags);

	OWNED(symd) symd = calloc(1, sizeof(*symd));
	if (!symd)
		return fail_memory(err, "opening a client");
	symd->options = given;
	if ((r = connection_open(&symd->connection, &given, err)) < 0)
		return r;
	if (!(symd->answer_memo = answer_memo_new()))
		return fail_memory(err, "opening a client");
	if (!keep_paths(symd))
		return fail_errno(err, "cannot take the search paths");
	*ret = MOVE(symd);
	return 0;
}

const char *symd_warning(const struct symd *symd)
{
	if (!symd->connection.greeting.lacks_debuginfod)
		return NULL;
	return "DEBUGINFOD_URLS is ignored, since the daemon was started without these servers; "
	       "run "
	       "`symctl stop`, and the next command starts one that has them";
}

void symd_close(struct symd *symd)
{
	if (!symd)
		return;
	while (!LIST_EMPTY(&symd->modules))
		symd_module_close(&LIST_FIRST(&symd->modules)->index);
	symd_close(symd->local);
	answer_memo_free(symd->answer_memo);
	free(symd->shortcut_memo);
	connection_clear(&symd->connection);
	arena_clear(&symd->strings);
	free(symd);
}
