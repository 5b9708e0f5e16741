#include "daemon/modules/view.h"

#include "daemon/modules/update.h"

int view_open(struct module_view *view, struct modules *modules, struct user *user,
	      struct bytes build_id, uint32_t kinds, struct symd_error *err)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (kinds & PART_BIT(kind))
			kinds |= PART_BIT(part_kind_parent(kind));
	*view = (struct module_view){.kinds = kinds | PART_BIT(PART_SYMBOLS)};
	int r = module_pin(modules, user, build_id, &view->module, err);
	if (r < 0)
		return r;

	update_review(view->module, view->kinds);
	view->since = view->module->clock;
	counter_add(modules->globals,
		    view_is_settled(view) ? COUNTER_MODULE_HITS : COUNTER_MODULE_MISSES, 1);
	return 0;
}

void view_close(struct module_view *view)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		stored_part_unref(view->stored[kind]);
	module_unpin(view->module);
}

void view_review(struct module_view *view)
{
	for (uint32_t kinds = view->kinds; kinds; kinds &= kinds - 1)
		module_drop_if_damaged(view->module, trailing_zeros(kinds));
}

bool view_is_settled(struct module_view *view)
{
	return !view->module || !update_advance(view->module, view->kinds, view->since);
}

/* Of the build that has come least far. */
static unsigned percent_done(const struct module *module, uint32_t pending)
{
	unsigned least = 100;
	bool any = false;
	for (; pending; pending &= pending - 1) {
		const struct job *job = module->parts[trailing_zeros(pending)].job;
		unsigned percent = job ? job->build.percent_done : least;
		least = MIN(least, percent);
		any |= job != NULL;
	}
	return any ? least : 0;
}

static enum symd_status take_parts(struct module_view *view, const char **ret_reason)
{
	struct module *module = view->module;
	uint32_t pending = update_advance(module, view->kinds, view->since);
	for (uint32_t kinds = view->kinds; kinds; kinds &= kinds - 1) {
		enum part_kind kind = trailing_zeros(kinds);
		view->stored[kind] = stored_part_ref(module->parts[kind].held);
		view->ready.parts[kind] = part_of(view->stored[kind]);
		if (view->stored[kind] && !part_kind_is_companion(kind))
			view->state.wanted_count += view->ready.parts[kind]->header->wanted_count;
	}
	view->state.generation = module->generation;
	view->state.percent_done = percent_done(module, pending);
	return update_status(module, view->kinds, pending, ret_reason);
}

void view_take(struct module_view *view, struct arena *arena)
{
	view->state = (Symd__ModuleState)SYMD__MODULE_STATE__INIT;
	const char *reason = "the file is still being identified";
	view->ready.status = view->module ? take_parts(view, &reason) : SYMD_PENDING;
	view->ready.reason = reason ? arena_string(arena, reason, strlen(reason)) : NULL;
	view->state.status = (Symd__Status)view->ready.status;
	view->state.reason = text_to_wire(view->ready.reason);
}
