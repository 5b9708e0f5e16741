/* What lies behind `struct symd`. */
#pragma once

#include <sys/queue.h>

#include "index/format.h"
#include "libsymd/transport/connection.h"

#define NO_DEADLINE UINT64_MAX
/* How often one call loads a module that the daemon loses between two requests. */
#define MAX_RELOADS 32

struct symd {
	struct symd_options options; /* complete; its strings are absolute paths, in `strings` */
	struct arena strings;
	struct connection connection;
	struct symd *local; /* of the daemon that stands in for the server; NULL until needed */
	LIST_HEAD(, client_module) modules;
	bool met_other_format; /* the daemon has parts that this library cannot read */
	uint64_t batch_serial; /* of the running batch, which marks its modules and spaces */

	/* What mapped lookups remember from call to call holds only within one epoch. The next
	 * begins whenever a module is closed, or may get other parts or another status. */
	uint64_t epoch;
	struct answer_memo *answer_memo;
	struct shortcut_memo *shortcut_memo; /* NULL until a stack is walked */
	uint64_t view_count;                 /* of spaces, so far; it numbers them */
};

/* Whether lookups run in this process. Ask after preparing the modules, which can change it. */
static inline bool client_maps(const struct symd *symd)
{
	return !(symd->options.flags & SYMD_NO_MAP) && !symd->connection.server &&
	       !symd->met_other_format && symd->connection.greeting.part_format == PART_FORMAT;
}

static inline bool client_sends_side_files(const struct symd *symd)
{
	return !(symd->options.flags & SYMD_NO_SIDE_FILES) && !symd->connection.server;
}

static inline bool client_falls_back(const struct symd *symd)
{
	return symd->connection.server && (symd->options.flags & SYMD_LOCAL_FALLBACK);
}

/* Until when a call that starts now waits for builds, on the clock of monotonic_ms(). */
uint64_t client_deadline(const struct symd *symd);
/* The `timeout_ms` of a request that is to be answered by then. */
uint32_t client_wait_ms(uint64_t deadline_ms);
/* Likewise, but no longer than a caller who shows progress should go without news. */
uint32_t client_step_ms(const struct symd *symd, uint64_t deadline_ms);

/* `path` made absolute but not resolved, in `arena`; or NULL, with errno set. */
const char *absolute_path(struct arena *arena, const char *path);

/* Copies a caller's options struct, which starts with its size and may be NULL, older or newer. */
int options_copy(void *to, size_t size, const void *from, struct symd_error *err);
