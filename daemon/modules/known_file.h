/* The build ids of files that a user has offered, by device, inode, size and change time. */
#pragma once

#include "daemon/modules/module.h"

/* Gives the build id of an inspected file, valid until the next call. It is empty while the file is
 * being identified: by one job, however many ask, which also makes those of `kinds` that are quick
 * to make. A file that cannot be identified fails for a while. */
int known_file_identify(struct modules *modules, struct client_file *file, uint32_t kinds,
			struct bytes *ret, struct symd_error *err);

/* No job may be running. */
void known_files_forget_all(struct users *users);
