/* Tells a mapped file that has no build id from one that has taken its place. */
#pragma once

#include "symd.h"

#include <stdbool.h>

/* Whether `fd` has the inode that `file` gives, if any, and is no newer than its recording. */
bool mapped_file_has_inode(const struct symd_mapped_file *file, int fd);
