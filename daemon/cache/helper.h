/* A helper process, as its job sees it. These functions block. */
#pragma once

#include "base/error.h"
#include "daemon/common/globals.h"
#include "daemon/helpers/channel.h"

#define NUMBER_SIZE 24 /* of an argument that is a number */

/* Zero is a helper that is not running. */
struct helper {
	struct globals *globals;
	const char *name;
	pid_t pid;
	int channel;
	uint64_t timeout_ms;
	uint64_t deadline_ms;
};

/* Starts the program `args[0]` of the helper directory, with no variable but those of `env`. It
 * has `timeout_ms` for all its work, and must be ended by the thread that started it. */
int helper_start(struct helper *helper, struct globals *globals, const char *const *args,
		 const char *const *env, uint64_t timeout_ms, struct symd_error *err);

/* These fail with ETIMEDOUT past the deadline, with ECANCELED if the daemon is stopping, with
 * EINTR if someone else killed the helper, and with EPROTO if it crashed or spoke out of turn. */
int helper_send(struct helper *helper, const struct packet *packet, struct symd_error *err);
int helper_receive(struct helper *helper, struct packet_buffer *buffer, struct packet *ret,
		   struct symd_error *err);

/* Kills the helper if it is running, and returns once it is gone. */
void helper_clear(struct helper *helper);
