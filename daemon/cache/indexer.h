/* One run of symd-index. While it works on a command, its requests for files are served. */
#pragma once

#include "daemon/cache/early.h"
#include "daemon/cache/inputs.h"

struct indexer {
	struct offered_files offered;
	struct buffer *sources; /* gets a line for each file that was sought in vain */
	atomic_uint *percent_done;
	struct early_exchange early;
	struct helper helper;         /* set by indexer_start() */
	ARRAY(struct lent_file) lent; /* starts empty */
};

int indexer_start(struct indexer *indexer, struct globals *globals, uint64_t timeout_ms,
		  int niceness, struct symd_error *err);

/* Notes that the indexer was given a file. indexer_clear() closes one that is `owned`. */
int indexer_lend(struct indexer *indexer, int fd, bool owned, struct symd_error *err);

/* Whether it has been given that very file, under any name. */
bool indexer_has_file(const struct indexer *indexer, const struct offered_file *file);

/* Gives the command's result and appends its text; either pointer may be NULL. Fails as
 * helper_receive() does, or with what the converter reports: ENOENT, ENOEXEC, ENOSPC, or for any
 * other cause EIO. */
int indexer_ask(struct indexer *indexer, const struct packet *command, int64_t *ret_value,
		struct buffer *ret_text, struct symd_error *err);

/* Ends the process, after which its output can be validated. Returns `r`, the outcome so far; but
 * fails with ESTALE if an input changed under the indexer, which makes any outcome worthless. */
int indexer_stop(struct indexer *indexer, int r, struct symd_error *err);

void indexer_clear(struct indexer *indexer);
