/* A descriptor that a client has passed. Even fstat() or close() can block on it, so both happen
 * off the loop, and the loop itself only counts references. */
#pragma once

#include "daemon/cache/inputs.h"
#include "daemon/modules/user.h"

struct client_file {
	struct offered_file offered; /* whole once `inspected` */
	struct user *user;
	unsigned references;
	bool inspected;
	int problem; /* of file_identify() */
	struct task task;
};

/* Takes over `fd`, even when it returns NULL for lack of memory. */
struct client_file *client_file_new(struct user *user, int fd);
struct client_file *client_file_ref(struct client_file *file);
/* Accepts NULL. */
void client_file_unref(struct client_file *file);

/* Records what the client says of the file, and has it inspected, which ends in the users'
 * `on_progress`. Call it once. */
int client_file_inspect(struct client_file *file, enum file_role role, struct bytes id,
			struct bytes name, struct symd_error *err);
