/* A helper process, as its job sees it. These functions block. */
#pragma once

#include "base/buffer.h"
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

/* ---- One run of symd-fetch, which has --fetch-timeout for all its work (fetcher.c) ---- */

/* The errno for a server that could not be asked, or gave no clear answer. */
#define FETCH_OUTAGE EHOSTUNREACH
/* For one object that the bucket lists but will not give. */
#define FETCH_UNREADABLE EREMOTEIO

/* Only these two get the credentials. The second also takes files of --upload-size. */
int fetcher_start_bucket(struct helper *fetcher, struct globals *globals, struct symd_error *err);
int fetcher_start_uploads(struct helper *fetcher, struct globals *globals, struct symd_error *err);
/* `folder` is an empty one for libdebuginfod to work in. */
int fetcher_start_debuginfod(struct helper *fetcher, struct globals *globals, const char *folder,
			     struct symd_error *err);

/* Appends the command's text to `ret_text` unless that is NULL. Fails with ENOENT if the source
 * lacks the file, with FETCH_UNREADABLE, EFBIG, ENOSPC or ECANCELED, or else with FETCH_OUTAGE. */
int fetcher_ask(struct helper *fetcher, const struct packet *command, struct buffer *ret_text,
		struct symd_error *err);

/* How long to leave alone a source that has failed, after being asked at `asked_ms`. */
uint64_t outage_memory_ms(const struct config *config, uint64_t asked_ms);
