/* The second pass of a query to a server: the addresses for which it lacked the module, or had
 * other code, are put to the local daemon as a batch of their own, with the same result. */
#pragma once

#include "libsymd/queries/query.h"

struct fallback {
	struct batch *outer;
	struct batch batch; /* of the local client, once there is an address */
	size_t room;
	struct symd_address *addresses; /* in the local daemon's modules */
	size_t *positions;              /* of each among the outer addresses */
	size_t count;
};

static inline bool status_is_lack(uint32_t status)
{
	return status == SYMD_UNKNOWN_MODULE || status == SYMD_NEEDS_FILE || status == SYMD_FAILED;
}

/* If so, the server's answer must not be passed on. */
static inline bool server_has_other_code(const struct symd_address *address)
{
	return client_module_of(address->module)->served.server_has_other_code;
}

/* After the server has answered for the `count` addresses of `outer`. */
int fallback_begin(struct fallback *fallback, struct batch *outer, size_t count,
		   struct symd_error *err);
/* Adds `addresses[position]` if the local daemon can answer for it. If that has failed, `reason`,
 * which may be NULL, gets to say why. */
int fallback_add(struct fallback *fallback, const struct symd_address *addresses, size_t position,
		 const char **reason, struct symd_error *err);
/* Gives the batch for the addresses that were added, of which there must be some. */
struct batch *fallback_batch(struct fallback *fallback);
