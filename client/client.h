/* What lies behind `struct symd`. */
#pragma once

#include <sys/queue.h>

#include "client/connection.h"

#define NO_DEADLINE UINT64_MAX

struct symd {
	struct symd_options options; /* complete; its strings are absolute paths, in `strings` */
	struct arena strings;
	struct connection connection;
	LIST_HEAD(, symd_module) modules;
	bool met_other_format; /* the daemon has parts that this library cannot read */
	uint64_t batch_serial; /* see batch.h */
};

/* Whether lookups run in this process. Ask after preparing the modules, which can change it. */
bool client_maps(const struct symd *symd);

/* Until when a call that starts now waits for builds, on the clock of monotonic_ms(). */
uint64_t client_deadline(const struct symd *symd);
/* The `timeout_ms` of a request that is to be answered by then. */
uint32_t client_wait_ms(uint64_t deadline_ms);

/* `path` made absolute but not resolved, in `arena`; or NULL, with errno set. */
const char *absolute_path(struct arena *arena, const char *path);

/* For passing on the `err` of a public function. */
static inline struct error *own_error(struct symd_error *err)
{
	_Static_assert(sizeof(struct error) == sizeof(struct symd_error), "one layout");
	return (struct error *)err;
}

/* For asserting that a public type can stand for the library's own. */
#define SAME_MEMBER(api, own, member)                                                              \
	(sizeof(struct api) - offsetof(struct api, member) ==                                      \
		 sizeof(struct own) - offsetof(struct own, member) &&                              \
	 offsetof(struct api, member) == offsetof(struct own, member))
#define SAME_VALUE(api, own) ((int)(api) == (int)(own))

/* For calling a public function. */
static inline struct symd_error *api_error(struct error *err)
{
	return (struct symd_error *)err;
}

/* Copies a caller's options struct, which starts with its size and may be NULL, older or newer. */
int options_copy(void *to, size_t size, const void *from, struct error *err);
