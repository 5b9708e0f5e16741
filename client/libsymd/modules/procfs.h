/* Files whose size is not known beforehand, as in /proc and /sys. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the file, and puts a NUL after it. */
int read_whole_file(const char *path, struct buffer *out, struct symd_error *err);

/* These are for /proc/PID/NAME. proc_open() returns a descriptor or a negative errno. */
int proc_read(uint32_t pid, const char *name, struct buffer *out, struct symd_error *err);
int proc_open(uint32_t pid, const char *name);
