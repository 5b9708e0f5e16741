/* A descriptor that a client has passed. Even fstat() or close() can block on it, so both happen
 * off the loop, and the loop itself only counts references. */
#pragma once

#include "daemon/cache/supply.h"
#include "daemon/pool.h"
#include "daemon/user.h"

struct offer {
	struct offered_file file; /* whole once `inspected` */
	struct user *user;
	unsigned references;
	bool inspected;
	int problem; /* of file_identify() */
	struct task task;
};

/* Takes over `fd`, even when it returns NULL for lack of memory. */
struct offer *offer_new(struct user *user, int fd);
struct offer *offer_ref(struct offer *offer);
/* Accepts NULL. */
void offer_unref(struct offer *offer);

/* Records what the client says of the file, and has it inspected, after which parked calls wake.
 * Call it once. */
int offer_inspect(struct offer *offer, enum file_role role, struct bytes id, struct bytes name,
		  struct symd_error *err);
