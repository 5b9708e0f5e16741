#include "daemon/modules/sweeper.h"

#include "daemon/cache/disk/sweep.h"

#define SWEEP_INTERVAL_MS (10 * 60 * 1000)
/* A client's file that is held keeps its file system busy, and its space if it was deleted. */
#define FILE_IDLE_MS 60000
#define DELETED_PART_IDLE_MS 10000

static void note_use(struct sweeper *sweeper, const struct module *module, uint64_t wall_ms)
{
	SCOPED(buffer) path = {0};
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct stored_part *held = module->parts[kind].held;
		if (!held || part_kind_is_companion(kind))
			continue;
		path.size = 0;
		store_module_path(module->modules->globals->config,
				  held->shared ? SHARED_OWNER : module->user->uid, module->build_id,
				  &path);
		uint64_t *used_ms = int_map_at(&sweeper->recent, sweep_key(buffer_text(&path)));
		if (used_ms)
			*used_ms = MAX(*used_ms, wall_ms);
	}
}

static void run_sweep(struct task *task)
{
	struct sweeper *sweeper = CONTAINER_OF(task, struct sweeper, sweep);
	struct globals *globals = sweeper->modules->globals;
	struct symd_error err;
	if (cache_sweep(globals, &sweeper->recent, &err) < 0)
		log_line(&globals->logger, LOG_WARNING, "%s", err.message);
}

static void end_sweep(struct task *task)
{
	struct sweeper *sweeper = CONTAINER_OF(task, struct sweeper, sweep);
	int_map_clear(&sweeper->recent);
	sweeper->sweeping = false;
	sweeper->deleted_parts_open = true;
	sweeper->next_sweep_ms = monotonic_ms() + SWEEP_INTERVAL_MS;
	if (sweeper->sweep_again)
		sweeper_sweep(sweeper);
}

void sweeper_sweep(struct sweeper *sweeper)
{
	sweeper->sweep_again = sweeper->sweeping;
	if (sweeper->sweeping)
		return;

	sweeper->sweeping = true;
	uint64_t now_ms = monotonic_ms(), wall_ms = wall_clock_us() / 1000;
	struct user *user;
	struct module *module;
	LIST_FOREACH(user, &sweeper->modules->users->list, link)
		TAILQ_FOREACH(module, &user->modules, link)
			note_use(sweeper, module,
				 wall_ms - (module->pins ? 0 : now_ms - module->used_ms));

	sweeper->sweep =
		(struct task){.run = run_sweep, .done = end_sweep, .owner = (uintptr_t)sweeper};
	loop_submit(sweeper->modules->users->loop, POOL_DISK, &sweeper->sweep);
}

void sweeper_tick(struct sweeper *sweeper)
{
	uint64_t now_ms = monotonic_ms();
	if (now_ms >= sweeper->next_sweep_ms && !sweeper->sweeping)
		sweeper_sweep(sweeper);

	struct users *users = sweeper->modules->users;
	sweeper->deleted_parts_open = modules_release_idle(
		users, now_ms - MIN(now_ms, FILE_IDLE_MS),
		now_ms - MIN(now_ms, DELETED_PART_IDLE_MS), sweeper->deleted_parts_open);
	modules_trim(users);
	users_forget_idle(users);
}
