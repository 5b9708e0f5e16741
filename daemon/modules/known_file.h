/* The build ids of files that a user has offered, by device, inode, size and change time. */
#pragma once

#include "daemon/modules/offer.h"

/* Returns 1 and the build id of an inspected file, valid until the next call. For a new file it
 * returns 0 and starts one job, however many ask, which also makes those of `kinds` that are quick
 * to make; parked calls wake when it ends. A file that cannot be identified fails for a while. */
int known_file_identify(struct offer *offer, uint32_t kinds, struct bytes *ret,
			struct symd_error *err);

/* No job may be running. */
void known_files_forget_all(struct daemon *daemon);
