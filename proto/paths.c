#include "proto/paths.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/hash.h"

PRINTF(3) static int path_printf(char **ret, struct symd_error *err, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	char *path;
	int length = vasprintf(&path, format, args);
	va_end(args);
	if (length < 0)
		return fail_memory(err, "making a path");
	*ret = path;
	return 0;
}

static const char *choice(const char *chosen, const char *variable)
{
	const char *value = chosen && *chosen ? chosen : secure_getenv(variable);
	return value && *value ? value : NULL;
}

/* The XDG specification says to ignore a relative path. */
static const char *directory_variable(const char *name)
{
	const char *value = secure_getenv(name);
	return value && value[0] == '/' ? value : NULL;
}

/* Also drops slashes from the end, so that both spellings of a directory lead to one daemon. */
static int make_absolute(const char *path, char **ret, struct symd_error *err)
{
	int length = (int)strlen(path);
	while (length > 1 && path[length - 1] == '/')
		length--;
	if (path[0] == '/')
		return path_printf(ret, err, "%.*s", length, path);

	AUTO_FREE char *here = getcwd(NULL, 0);
	if (!here)
		return fail_errno(err, "cannot resolve %s", path);
	return path_printf(ret, err, "%s/%.*s", here, length, path);
}

/* su and sudo can leave another user's XDG_RUNTIME_DIR in the environment. */
static const char *runtime_dir(void)
{
	const char *path = directory_variable("XDG_RUNTIME_DIR");
	struct stat st;
	return path && stat(path, &st) == 0 && st.st_uid == geteuid() ? path : NULL;
}

static int in_user_folder(const char *name, char **ret, struct symd_error *err)
{
	const char *runtime = runtime_dir();
	AUTO_FREE char *folder = NULL;
	int r = runtime ? path_printf(&folder, err, "%s/symd", runtime)
			: path_printf(&folder, err, "/tmp/symd-%u", geteuid());
	if (r < 0)
		return r;

	/* Anyone can create a name in /tmp, so what is there already proves nothing. */
	struct stat st;
	if (lstat(folder, &st) < 0 &&
	    ((mkdir(folder, 0700) < 0 && errno != EEXIST) || lstat(folder, &st) < 0))
		return fail_errno(err, "cannot create %s", folder);
	if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() || (st.st_mode & 077))
		return fail(
			err, EPERM,
			"%s is not a directory of this user alone; remove it, or set SYMD_SOCKET",
			folder);
	return path_printf(ret, err, "%s/%s", folder, name);
}

int paths_cache_dir(const char *chosen, char **ret, struct symd_error *err)
{
	const char *path = choice(chosen, "SYMD_CACHE_DIR");
	if (path)
		return make_absolute(path, ret, err);
	path = directory_variable("XDG_CACHE_HOME");
	if (path)
		return path_printf(ret, err, "%s/symd", path);
	path = directory_variable("HOME");
	if (path)
		return path_printf(ret, err, "%s/.cache/symd", path);
	return in_user_folder("cache", ret, err);
}

int paths_socket(const char *chosen, const char *cache_dir, char **ret, struct symd_error *err)
{
	const char *path = choice(chosen, "SYMD_SOCKET");
	if (path)
		return make_absolute(path, ret, err);

	char name[sizeof("0123456789abcdef-" SOCKET_NAME)];
	snprintf(name, sizeof(name), "%016" PRIx64 "-" SOCKET_NAME,
		 hash_bytes(cache_dir, strlen(cache_dir)));
	return in_user_folder(name, ret, err);
}

int paths_service_socket(const char *chosen_socket, const char *chosen_cache_dir, char **ret,
			 struct symd_error *err)
{
	*ret = NULL;
	if (choice(chosen_socket, "SYMD_SOCKET") || choice(chosen_cache_dir, "SYMD_CACHE_DIR"))
		return 0;
	if (access(SYSTEM_SOCKET, W_OK) == 0)
		return path_printf(ret, err, SYSTEM_SOCKET);

	const char *runtime = runtime_dir();
	AUTO_FREE char *path = NULL;
	int r = runtime ? path_printf(&path, err, "%s/symd/" SOCKET_NAME, runtime) : 0;
	if (path && access(path, W_OK) == 0)
		*ret = MOVE(path);
	return r;
}

int paths_socket_address(const char *path, struct sockaddr_un *ret, struct symd_error *err)
{
	*ret = (struct sockaddr_un){.sun_family = AF_UNIX};
	size_t length = strlen(path);
	if (length >= sizeof(ret->sun_path))
		return fail(err, ENAMETOOLONG, "a socket's path has at most %zu bytes, unlike %s",
			    sizeof(ret->sun_path) - 1, path);
	memcpy(ret->sun_path, path, length);
	return 0;
}
