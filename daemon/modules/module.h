/* What one user has of one build id's code: the open parts, and the files offered for making more.
 * update.h decides when a part needs a job. */
#pragma once

#include "daemon/modules/job.h"

/* What the modules of all users share. */
struct modules {
	struct globals *globals;
	struct users *users;
	struct jobs jobs;
	uint64_t last_generation;
};

/* The state of one kind of part in a module. */
struct module_part {
	struct stored_part *held;
	struct job *job;
	struct fingerprints tried; /* by the last conversion */
	uint64_t uploads;          /* the digest of those that the last job knew of */

	/* On the module's clock. */
	uint64_t due;       /* when an update was last requested */
	uint64_t job_began; /* 0 if the job's result is no longer wanted */
	uint64_t checked;   /* when the last job to finish began */

	bool has_local_files; /* the debug directories have some, which may be replaced */
	uint64_t recheck_ms;  /* when to look for new debug files again */
	uint64_t retry_ms;    /* when to try the same files again */
	int failure;          /* of the last conversion, or 0 */
	char *reason;         /* for the failure */
	char *sources;        /* of the last conversion, if it gave no part */
};

struct module {
	struct bytes build_id;        /* first, as the key of the user's tree */
	struct code_fingerprint code; /* unknown until a file of it is loaded */
	struct module *next_variant;  /* other code with this build id */
	bool has_rivals;              /* a job has found such code on disk */
	bool is_evicted;              /* while it was in use; see module_evict() */
	struct modules *modules;
	struct user *user;
	unsigned pins; /* of requests and jobs; a pinned module stays open */
	uint64_t used_ms;
	uint64_t generation;
	uint64_t clock;      /* counts the requests for an update; see update.h */
	uint64_t news;       /* when it last got a file, or was published */
	uint64_t stamp;      /* of its uploads, at the last request */
	uint64_t side_stamp; /* likewise, of the side files */
	uint32_t owed_kinds; /* to be built although no request waits for them */
	struct module_part parts[PART_KIND_COUNT];
	ARRAY(struct client_file *) files; /* oldest first */
	TAILQ_ENTRY(module) link;
};

/* Fails with EINVAL for one that no module can have. */
int check_build_id(struct bytes build_id, struct symd_error *err);

/* Calls `visit`, which may close it, for each of the user's open modules with that build id. */
void modules_visit(struct user *user, struct bytes build_id, void (*visit)(struct module *));

/* Finds or makes the module of a key or a bare build id, and pins it. Fails with EBUSY if the user
 * has pinned all that may be open at once. */
int module_pin(struct modules *modules, struct user *user, struct bytes key, struct module **ret,
	       struct symd_error *err);
/* Accepts NULL. */
void module_unpin(struct module *module);

/* The code that its parts must match: its own, or else that of the symbols that it has found. */
const struct code_fingerprint *module_code(const struct module *module);

/* Keeps an inspected file for the module's jobs, in place of any other state of the same file. */
int module_add_file(struct module *module, struct client_file *file, struct symd_error *err);

/* Replaces a part with `stored`, which may be NULL, and resets its companions. */
void module_hold(struct module *module, enum part_kind kind, struct stored_part *stored);

/* Forgets a part and how it came about, so that the next request looks for it afresh. */
void module_reset_part(struct module *module, enum part_kind kind);

/* Forgets a part if its file was written to, after which even its header may be gone. */
void module_drop_if_damaged(struct module *module, enum part_kind kind);

/* Lets go of the module's parts and files, so that the next request looks at the cache again.
 * One that is in use keeps its files and its first builds, which requests in flight depend on. */
void module_forget(struct module *module);

/* Likewise, for all parts or for the shared ones. But a module in use keeps them until a request
 * has been answered, or evictions could keep one that waits from ever having all of its parts. */
void module_evict(struct module *module);
void module_evict_shared(struct module *module);
void module_finish_eviction(struct module *module);

/* Closes what was used longest ago, of the user who has most, until every budget holds. */
void modules_trim(struct users *users);

/* Lets go of the files of modules unused since `files_ms`, and closes those unused since
 * `modules_ms` that have a deleted part. Returns whether any with a deleted part stay open. */
bool modules_release_idle(struct users *users, uint64_t files_ms, uint64_t modules_ms,
			  bool seek_deleted);

/* None may be pinned. */
void modules_close_all(struct users *users);

/* Gives the module key of an inspected file, valid until the next call. It is empty while the file
 * is being identified: by one job, however many ask, which also makes those of `kinds` that are
 * quick to make. A file that cannot be identified fails for a while. */
int known_file_identify(struct modules *modules, struct client_file *file, uint32_t kinds,
			struct bytes *ret, struct symd_error *err);
/* No job may be running. */
void known_files_forget_all(struct users *users);
