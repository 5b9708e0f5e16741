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
	if (view->stored[PART_SYMBOLS] && view->ready.status != SYMD_PENDING)
		module_finish_eviction(view->module);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		stored_part_unref(view->stored[kind]);
	early_lookup_unref(view->early);
	module_unpin(view->module);
}

void view_review(struct module_view *view)
{
	for (uint32_t kinds = view->kinds; kinds; kinds &= kinds - 1)
		module_drop_if_damaged(view->module, trailing_zeros(kinds));
}

_Static_assert(MAX_EARLY_ADDRESSES * sizeof(uint64_t) <= PACKET_MAX_TEXT, "a packet holds them");

static struct early_lookup *new_early_lookup(const struct module_view *view)
{
	struct stored_part *symbols = view->module->parts[PART_SYMBOLS].held;
	struct symd_module module = view->ready;
	module.parts[PART_SYMBOLS] = symbols->part;

	uint64_t elf_addrs[MAX_EARLY_ADDRESSES];
	size_t count = 0;
	for (size_t i = 0; i < view->address_count; i++) {
		struct symd_address address = view->addresses[i];
		const char *reason;
		if (address.module != &view->ready)
			continue;
		address.module = &module;
		count += address_resolve(&address, &elf_addrs[count], &reason) == SYMD_OK;
	}
	return early_lookup_new(symbols, view->kinds, elf_addrs, count);
}

/* Each job is asked once, when the symbols are known: file offsets are translated by them. */
static void ask_early(struct module_view *view, uint32_t pending)
{
	struct module *module = view->module;
	struct job *job = update_lines_job(module);
	if (!job || view->early_job == module->parts[PART_LINES].job_began ||
	    (pending & PART_BIT(PART_SYMBOLS)) || !module->parts[PART_SYMBOLS].held)
		return;

	early_lookup_unref(view->early);
	view->early = new_early_lookup(view);
	view->early_job = module->parts[PART_LINES].job_began;
	if (view->early)
		early_queue_add(&job->build.early, view->early);
}

static bool has_early_answer(const struct module_view *view)
{
	return view->early && view->early->is_answered;
}

bool view_is_settled(struct module_view *view)
{
	if (!view->module || has_early_answer(view))
		return true;
	uint32_t pending = update_advance(view->module, view->kinds, view->since);
	if (view->address_count && (pending & PART_BIT(PART_LINES)))
		ask_early(view, pending);
	return !pending;
}

void view_allow_early(struct module_view *view, const struct symd_address *addresses, size_t count)
{
	view->addresses = addresses;
	view->address_count = count;
	view_is_settled(view);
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

static enum symd_status take_early_parts(struct module_view *view, const char **ret_reason)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		view->ready.parts[kind] = part_of(view->early->parts[kind]);
	view->state.generation = view->module->generation;
	view->state.early = true;
	counter_add(view->module->modules->globals, COUNTER_EARLY_ANSWERS, 1);
	update_owe(view->module, view->kinds);
	*ret_reason = NULL;
	return SYMD_OK;
}

void view_take(struct module_view *view, struct arena *arena)
{
	view->state = (Symd__ModuleState)SYMD__MODULE_STATE__INIT;
	const char *reason = "the file is still being identified";
	if (has_early_answer(view))
		view->ready.status = take_early_parts(view, &reason);
	else
		view->ready.status = view->module ? take_parts(view, &reason) : SYMD_PENDING;
	view->ready.reason = reason ? arena_string(arena, reason, strlen(reason)) : NULL;
	view->state.status = (Symd__Status)view->ready.status;
	view->state.reason = text_to_wire(view->ready.reason);
}
