/* What lies behind `struct symd_module`. module.c keeps it up to date, load.c talks about it with
 * the daemon, and search.c finds its side files. Sets of parts are masks of PART_BIT(). */
#pragma once

#include "base/io.h"
#include "index/origin.h"
#include "libsymd/modules/result.h"

/* The file of a module that a server is asked about. See served.c. */
struct served_file {
	bool exists; /* else the module was opened by an id */
	struct code_fingerprint code;
	bool has_base; /* it is linked at another address than 0 */
	bool server_has_symbols;
	bool server_has_other_code;
	bool is_on_a_stack;        /* a walk has needed a rule that the server lacks */
	struct symd_module *local; /* the file as the local daemon has it; NULL until needed */
	const char *local_problem; /* why that could not be opened; or NULL */
};

struct client_module {
	/* What the caller holds. It owns its parts, and has none unless the client maps. Its reason
	 * is good only between module_lend() and the call's end. */
	struct symd_module index;
	struct symd *symd;
	LIST_ENTRY(client_module) link;
	struct arena strings;
	struct bytes build_id; /* empty only while the module is being opened */
	struct bytes key; /* what names it to the daemon; the build id, unless that gave another */

	const char *path; /* absolute; NULL if it has none */
	const char *name; /* see module_name() */
	int fd;           /* of the file, if the caller gave one; otherwise -1 */
	bool has_file;    /* false once `path` leads to another module */
	struct file_identity identity;
	struct served_file served;
	struct backing *owner; /* if it came with a space, and so is closed with it; or NULL */

	struct buffer reason; /* for `index.status` */
	uint64_t generation;
	uint32_t mapped;     /* parts that were mapped in this generation */
	uint32_t up_to_date; /* parts that need no request... */
	uint64_t recheck_ms; /* ...before this time; 0 if they cannot get better */
	uint32_t backoff_ms;
	bool debug_file_was_sought;
	bool counts_from_base; /* it was found with only Breakpad's symbols */

	/* See struct batch. */
	uint64_t batch_serial;
	uint32_t batch_position;
};

/* Accepts NULL. */
static inline struct client_module *client_module_of(const struct symd_module *handle)
{
	return handle ? CONTAINER_OF(handle, struct client_module, index) : NULL;
}

DEFINE_OWNED(symd_module, symd_module_close);

/* A new descriptor of its file, or a negative errno. */
int module_open_file(const struct client_module *module);

/* Copies `id`. */
int module_set_build_id(struct client_module *module, struct bytes id, struct symd_error *err);

/* For messages: its path, or else its build id. */
const char *module_name(struct client_module *module);

/* Every call asks, so this reads the cheap clock, which lags by a few milliseconds. */
static inline bool recheck_is_due(uint64_t recheck_ms)
{
	struct timespec now;
	return recheck_ms && clock_gettime(CLOCK_MONOTONIC_COARSE, &now) == 0 &&
	       timespec_ns(now) / 1000000 >= recheck_ms;
}

/* Whether `parts` can be used without module_prepare(). */
static inline bool module_is_prepared(const struct client_module *module, uint32_t parts)
{
	return !(parts & ~module->up_to_date) && !recheck_is_due(module->recheck_ms);
}

/* Has the daemon build `parts`, waits for them until the deadline, and maps them if the client
 * maps. A part that cannot be had is no failure: `index.status` then says why. */
int module_prepare(struct client_module *module, uint32_t parts, uint64_t deadline_ms,
		   struct symd_error *err);

/* Lets `result` point into the module's index until it is reset. False when memory ran out. */
bool module_lend(struct client_module *module, struct symd_result *result);

/* Takes note of the module's state in a reply. Returns whether the daemon lacks what the module was
 * prepared with, as after an eviction: prepare it again and repeat the request. */
bool module_was_lost(struct client_module *module, const Symd__ModuleState *state);

/* Lets go of its parts. */
void module_forget(struct client_module *module);

/* Checks a caller's enum symd_part, and adds the symbols. */
int module_parts_of(uint32_t api_parts, uint32_t *ret, struct symd_error *err);

/* ---- offsets.c ---- */

/* Has its file offsets translated by `headers`, the Elf64_Phdr of each load segment, if any. */
int module_set_segments(struct client_module *module, struct bytes headers, struct symd_error *err);
/* Likewise, by those of the file `fd`. One that is not a binary changes nothing. */
int module_read_segments(struct client_module *module, int fd, struct symd_error *err);

/* Moves them to start at 0, if the module counts from its base. */
void module_rebase_segments(struct client_module *module);

/* ---- breakpad.c ---- */

/* After a `load`: if the module has only Breakpad's symbols, keeps it to their addresses. */
int module_note_breakpad(struct client_module *module, const Symd__LoadReply *reply,
			 struct symd_error *err);

/* ---- served.c ---- */

#define SERVER_HAS_OTHER_CODE "the server has other code under this build id"

/* Opens a module of a client that has a server, by its `fd` or else its `path`. */
int module_open_served(struct client_module *module, struct symd_error *err);
/* After a `load`: compares the server's code with the file's. */
void module_note_served(struct client_module *module, const Symd__LoadReply *reply);
/* Gives the module of the local daemon that stands in for this one, or NULL if none can. */
int module_open_local(struct client_module *module, struct symd_module **ret,
		      struct symd_error *err);

/* ---- load.c ---- */

/* The arguments of module_load(), and then its results. */
struct load {
	bool staged; /* see Request in symd.proto */
	uint32_t parts;
	uint64_t deadline_ms;
	struct arena *arena;
	struct buffer *log; /* gets a line for each place searched; may be NULL */

	/* The daemon's last reply, in `arena`. */
	const Symd__LoadReply *reply;
	const Symd__ModuleState *state;
};

/* Sends the module's file and the side files that the daemon wants, and waits. Sets the build id if
 * the module has none yet; until the daemon has given that, the deadline does not count. */
int module_load(struct client_module *module, struct load *load, struct symd_error *err);

/* Fills `kinds` and returns how many. */
size_t list_part_kinds(uint32_t parts, Symd__PartKind kinds[PART_KIND_COUNT]);
