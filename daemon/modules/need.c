#include "daemon/modules/need.h"

#include "daemon/daemon.h"

static uint32_t with_implied_kinds(uint32_t kinds)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (kinds & PART_BIT(kind))
			kinds |= PART_BIT(part_kind_parent(kind));
	return kinds | PART_BIT(PART_SYMBOLS);
}

int need_open(struct need *need, struct user *user, struct bytes build_id, uint32_t kinds,
	      struct symd_error *err)
{
	*need = (struct need){.kinds = with_implied_kinds(kinds)};
	int r = module_pin(user, build_id, &need->module, err);
	if (r < 0)
		return r;

	slots_review(need->module, need->kinds);
	need->since = need->module->clock;
	tally_add(&user->daemon->commons,
		  need_is_settled(need) ? TALLY_MODULE_HITS : TALLY_MODULE_MISSES, 1);
	return 0;
}

void need_close(struct need *need)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		stored_part_unref(need->stored[kind]);
	module_unpin(need->module);
}

void need_review(struct need *need)
{
	for (uint32_t kinds = need->kinds; kinds; kinds &= kinds - 1)
		slot_drop_if_damaged(need->module, trailing_zeros(kinds));
}

bool need_is_settled(struct need *need)
{
	return !need->module || !slots_advance(need->module, need->kinds, need->since);
}

/* Of the build that has come least far. */
static unsigned percent_done(const struct module *module, uint32_t pending)
{
	unsigned least = 100;
	bool any = false;
	for (; pending; pending &= pending - 1) {
		const struct job *job = module->slots[trailing_zeros(pending)].job;
		unsigned percent = job ? job->build.percent_done : least;
		least = MIN(least, percent);
		any |= job != NULL;
	}
	return any ? least : 0;
}

static enum symd_status take_parts(struct need *need, const char **ret_reason)
{
	struct module *module = need->module;
	uint32_t pending = slots_advance(module, need->kinds, need->since);
	for (uint32_t kinds = need->kinds; kinds; kinds &= kinds - 1) {
		enum part_kind kind = trailing_zeros(kinds);
		need->stored[kind] = stored_part_ref(module->slots[kind].held);
		need->index.parts[kind] = part_of(need->stored[kind]);
		if (need->stored[kind] && part_kind_parent(kind) == kind)
			need->state.wanted_count += need->index.parts[kind]->header->wanted_count;
	}
	need->state.generation = module->generation;
	need->state.percent_done = percent_done(module, pending);
	return slots_status(module, need->kinds, pending, ret_reason);
}

void need_take(struct need *need, struct arena *arena)
{
	need->state = (Symd__ModuleState)SYMD__MODULE_STATE__INIT;
	const char *reason = "the file is still being identified";
	need->index.status = need->module ? take_parts(need, &reason) : SYMD_PENDING;
	need->index.reason = reason ? arena_string(arena, reason, strlen(reason)) : NULL;
	need->state.status = (Symd__Status)need->index.status;
	need->state.reason = text_to_wire(need->index.reason);
}
