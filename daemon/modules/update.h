/* Decides when a part of a module needs a job, and takes in the job's result.
 *
 * If a client offers a file while a job is running, that job has not seen the file. So the client's
 * next request waits for the job after it, and for no later one. The module's clock orders these.
 *
 * `kinds` is a set of PART_BITs. A companion's parent must be in it too. */
#pragma once

#include "daemon/modules/module.h"
#include "index/index.h"

/* Drops parts whose files were damaged, and looks again at those checked long ago. */
void update_review(struct module *module, uint32_t kinds);

/* Makes later requests wait for a new look at the parts that could be better. */
void update_request(struct module *module);

/* Likewise, even for those that lack nothing: another user has published the module. */
void update_demand(struct module *module);

/* Starts the jobs for a request that came when the clock read `since`. Returns the kinds for which
 * it must still wait. */
uint32_t update_advance(struct module *module, uint32_t kinds, uint64_t since);

/* The job that is building the lines from the files that the module has now, or NULL. */
struct job *update_lines_job(const struct module *module);

/* Has `kinds` built to the end, now that a request which would have waited for them has not. */
void update_owe(struct module *module, uint32_t kinds);

/* Takes a part that was made while its file was being identified. */
void update_adopt(struct module *module, struct build_target *target);

/* The status of a request for `kinds`, of which `pending` are still being built. `ret_reason` lasts
 * until the module changes. */
enum symd_status update_status(const struct module *module, uint32_t kinds, uint32_t pending,
			       const char **ret_reason);
