/* Tokens and keys. They come from variables and files, never from flags, and no message has one. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* The file's text, less a byte order mark and the white space around it. */
int secret_read(const char *path, struct arena *arena, const char **ret, struct symd_error *err);

/* The variable, or else the systemd credential of that name; NULL if there is neither. Fails with
 * EINVAL if it holds anything but visible ASCII. */
int secret_find(const char *variable, const char *credential, struct arena *arena, const char **ret,
		struct symd_error *err);
