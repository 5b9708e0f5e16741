/* One run of symd-fetch, which has --fetch-timeout for all its work. These functions block. */
#pragma once

#include "base/buffer.h"
#include "daemon/cache/helper.h"

/* The errno for a server that could not be asked, or gave no clear answer. */
#define FETCH_OUTAGE EHOSTUNREACH

/* Only this one gets the credentials. */
int fetcher_start_bucket(struct helper *fetcher, struct globals *globals, struct symd_error *err);
/* `folder` is an empty one for libdebuginfod to work in. */
int fetcher_start_debuginfod(struct helper *fetcher, struct globals *globals, const char *folder,
			     struct symd_error *err);

/* Appends the command's text to `ret_text` unless that is NULL. Fails with ENOENT if the source
 * lacks the file, with EFBIG, ENOSPC or ECANCELED, or else with FETCH_OUTAGE. */
int fetcher_ask(struct helper *fetcher, const struct packet *command, struct buffer *ret_text,
		struct symd_error *err);

/* How long to leave alone a source that has failed, after being asked at `asked_ms`. */
uint64_t outage_memory_ms(const struct config *config, uint64_t asked_ms);
