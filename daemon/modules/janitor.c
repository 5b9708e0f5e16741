#include "daemon/modules/janitor.h"

#include <malloc.h>

#include "daemon/cache/sweep.h"
#include "daemon/daemon.h"

#define SWEEP_INTERVAL_MS (10 * 60 * 1000)
/* A client's file that is held keeps its file system busy, and its space if it was deleted. */
#define FILE_IDLE_MS 60000
#define DELETED_PART_IDLE_MS 10000

static void note_use(struct daemon *daemon, const struct module *module, uint64_t wall_ms)
{
	SCOPED(buffer) path = {0};
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct stored_part *held = module->slots[kind].held;
		if (!held || part_kind_parent(kind) != kind)
			continue;
		path.size = 0;
		store_module_path(&daemon->commons, held->shared ? SHARED_OWNER : module->user->uid,
				  module->build_id, &path);
		uint64_t *used_ms =
			int_map_at(&daemon->janitor.recent, sweep_key(buffer_text(&path)));
		if (used_ms)
			*used_ms = MAX(*used_ms, wall_ms);
	}
}

static void note_uses(struct daemon *daemon)
{
	uint64_t now_ms = monotonic_ms(), wall_ms = wall_clock_us() / 1000;
	struct user *user;
	struct module *module;
	LIST_FOREACH(user, &daemon->users.list, link)
		TAILQ_FOREACH(module, &user->modules, link)
			note_use(daemon, module,
				 wall_ms - (module->pins ? 0 : now_ms - module->used_ms));
}

static void run_sweep(struct task *task)
{
	struct daemon *daemon = CONTAINER_OF(task, struct daemon, janitor.sweep);
	struct janitor *janitor = &daemon->janitor;
	janitor->sweep_result =
		cache_sweep(&daemon->commons, &janitor->recent, &janitor->sweep_error);
}

static void end_sweep(struct task *task)
{
	struct daemon *daemon = CONTAINER_OF(task, struct daemon, janitor.sweep);
	struct janitor *janitor = &daemon->janitor;
	int_map_clear(&janitor->recent);
	janitor->sweeping = false;
	janitor->deleted_parts_open = true;
	janitor->next_sweep_ms = monotonic_ms() + SWEEP_INTERVAL_MS;
	if (janitor->sweep_result < 0)
		log_line(&daemon->commons.logger, LOG_WARNING, "%s", janitor->sweep_error.message);
	if (janitor->sweep_again)
		janitor_sweep(daemon);
}

void janitor_sweep(struct daemon *daemon)
{
	struct janitor *janitor = &daemon->janitor;
	janitor->sweep_again = janitor->sweeping;
	if (janitor->sweeping)
		return;

	janitor->sweeping = true;
	note_uses(daemon);
	janitor->sweep =
		(struct task){.run = run_sweep, .done = end_sweep, .owner = (uintptr_t)janitor};
	pool_submit(daemon->pools[POOL_LANES + LANE_DISK], &janitor->sweep);
}

static void give_back_memory(struct daemon *daemon)
{
	struct janitor *janitor = &daemon->janitor;
	uint64_t requests = daemon->commons.tallies[TALLY_REQUESTS];
	bool quiet = requests == janitor->requests_at_tick;
	janitor->requests_at_tick = requests;

	/* One huge request must not leave its buffers behind for as long as others keep coming. */
	calls_free_spare(&daemon->calls);
	workspaces_clear(&daemon->workspaces);
	if (quiet && !janitor->memory_trimmed)
		malloc_trim(0);
	janitor->memory_trimmed = quiet;
}

void janitor_tick(struct daemon *daemon)
{
	struct janitor *janitor = &daemon->janitor;
	uint64_t now_ms = monotonic_ms();
	if (now_ms >= janitor->next_sweep_ms && !janitor->sweeping)
		janitor_sweep(daemon);

	janitor->deleted_parts_open = modules_release_idle(
		daemon, now_ms - MIN(now_ms, FILE_IDLE_MS),
		now_ms - MIN(now_ms, DELETED_PART_IDLE_MS), janitor->deleted_parts_open);
	modules_trim(daemon);
	users_forget_idle(daemon);
	give_back_memory(daemon);
}
