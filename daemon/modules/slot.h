/* The state of one part of a module, and when it needs a job.
 *
 * A request waits for a job that began after the last news that the request could know of, such as
 * a file being offered, and for no later one. Each module has a clock that counts such news. */
#pragma once

#include "daemon/modules/job.h"
#include "index/index.h"

struct module;

struct slot {
	struct stored_part *held;
	struct job *job;
	struct attempt tried;

	/* On the module's clock. */
	uint64_t due;       /* the last news */
	uint64_t job_began; /* 0 if the job's result is no longer wanted */
	uint64_t checked;   /* when the last job to finish began */

	uint64_t recheck_ms; /* when to look for new debug files again */
	uint64_t forgive_ms; /* when to try the same files again */
	int failure;         /* of the last attempt, or 0 */
	char *reason;        /* for the failure */
	char *sources;       /* of the last attempt, if it gave no part */
};

/* Back to knowing nothing. */
void slot_reset(struct module *module, enum part_kind kind);

/* Likewise if the part's file was written to, after which even its header may be gone. */
void slot_drop_if_damaged(struct module *module, enum part_kind kind);
/* Likewise for each part that is shared. */
void slots_drop_shared(struct module *module);

/* `kinds` is a set of PART_BITs. A companion's parent must be in it too. */

/* Drops parts whose files were damaged, and makes due the checks that time has made necessary. */
void slots_review(struct module *module, uint32_t kinds);
/* Has later requests wait for a new look at the parts that could be better. */
void slots_note_news(struct module *module);
/* Starts the jobs that a request needs which came when the clock read `since`. Returns the kinds
 * for which it has yet to wait. */
uint32_t slots_advance(struct module *module, uint32_t kinds, uint64_t since);

/* Takes a part that was made while its file was being identified. */
void slot_adopt(struct module *module, struct product *product);

/* The status of a request for `kinds`, of which `pending` are not settled. `ret_reason` lasts until
 * the module changes. */
enum symd_status slots_status(const struct module *module, uint32_t kinds, uint32_t pending,
			      const char **ret_reason);
