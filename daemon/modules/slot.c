#include "daemon/modules/slot.h"

#include "base/text.h"
#include "daemon/daemon.h"
#include "daemon/modules/module.h"

#define RECHECK_MS 2000
#define FAILURE_MEMORY_MS 60000

static bool is_companion(enum part_kind kind)
{
	return part_kind_parent(kind) != kind;
}

static bool is_final(const struct module *module, enum part_kind kind)
{
	const struct stored_part *held = module->slots[kind].held;
	return held && (is_companion(kind) || part_is_final(held->part));
}

static void charge_part(struct user *user, const struct stored_part *stored, int64_t sign)
{
	if (stored) {
		user_charge(user, RESOURCE_PARTS, sign);
		user_charge(user, RESOURCE_MAPPED_BYTES, sign * (int64_t)stored->part->file.size);
	}
}

static void hold(struct module *module, enum part_kind kind, struct stored_part *stored)
{
	struct slot *slot = &module->slots[kind];
	if (slot->held == stored)
		return;

	charge_part(module->user, slot->held, -1);
	charge_part(module->user, stored, 1);
	stored_part_assign(&slot->held, stored);
	module->generation = ++module->user->daemon->last_generation;
	for (enum part_kind other = 0; other < PART_KIND_COUNT; other++)
		if (other != kind && part_kind_parent(other) == kind)
			slot_reset(module, other);
}

static void note_outcome(struct slot *slot, int r, const char *reason, const char *sources)
{
	free(slot->reason);
	free(slot->sources);
	slot->failure = r;
	slot->reason = r < 0 ? strdup(reason) : NULL;
	slot->sources = *sources ? strdup(sources) : NULL;
	slot->forgive_ms = monotonic_ms() + (build_failure_is_transient(r) ? 0 : FAILURE_MEMORY_MS);
}

void slot_reset(struct module *module, enum part_kind kind)
{
	struct slot *slot = &module->slots[kind];
	hold(module, kind, NULL);
	note_outcome(slot, 0, NULL, "");
	*slot = (struct slot){.job = slot->job, .due = ++module->clock};
}

void slots_drop_shared(struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->slots[kind].held && module->slots[kind].held->shared)
			slot_reset(module, kind);
}

void slot_drop_if_damaged(struct module *module, enum part_kind kind)
{
	if (module->slots[kind].held && !stored_part_is_intact(module->slots[kind].held))
		slot_reset(module, kind);
}

static void take_product(struct module *module, struct product *product)
{
	struct slot *slot = &module->slots[product->kind];
	struct stored_part *best = product_best(product);
	if (best && (!slot->held || part_improves_on(best->part, slot->held->part)))
		hold(module, product->kind, best);
	if (product->attempted)
		slot->tried = product->tried;
}

void slot_adopt(struct module *module, struct product *product)
{
	slot_drop_if_damaged(module, product->kind);
	take_product(module, product);
	if (product->attempted)
		note_outcome(&module->slots[product->kind], 0, NULL,
			     buffer_text(&product->sources));
}

static void end_job(struct job *job, int r)
{
	struct module *module = job->context;
	struct product *product = &job->build.products[0];
	struct slot *slot = &module->slots[product->kind];
	slot->job = NULL;
	slot_drop_if_damaged(module, product->kind);

	if (slot->job_began) {
		bool had_part = slot->held;
		take_product(module, product);
		/* A job that had nothing new to try leaves the last failure standing. */
		if (r < 0 || product->attempted || (slot->held && !had_part))
			note_outcome(slot, r, job->build.error.message,
				     buffer_text(&product->sources));
		slot->checked = slot->job_began;
		slot->recheck_ms =
			monotonic_ms() + (build_failure_is_transient(r) ? 0 : RECHECK_MS);
	}
	modules_trim(module->user->daemon);
	module_unpin(module);
}

static struct job *new_job(struct module *module, enum part_kind kind)
{
	SCOPED(buffer) subject = {0};
	buffer_printf(&subject, "%s of ", part_kind_name(kind));
	if (module->offers.count)
		buffer_append_text(&subject, module->offers.items[0]->file.name);
	else
		text_append_hex(&subject, module->build_id);

	size_t offer_count = is_companion(kind) ? 0 : module->offers.count;
	return job_new(module->user, module->offers.items, offer_count, buffer_text(&subject));
}

static void describe_build(struct build *build, const struct module *module, enum part_kind kind)
{
	const struct slot *slot = &module->slots[kind];
	buffer_append(&build->build_id, module->build_id.data, module->build_id.size);
	if (is_companion(kind))
		build->parent = stored_part_ref(module->slots[part_kind_parent(kind)].held);

	struct product *product = &build->products[build->product_count++];
	product->kind = kind;
	if (slot->held)
		stored_part_assign(slot->held->shared ? &product->shared : &product->own,
				   slot->held);
	if (!slot->failure || monotonic_ms() < slot->forgive_ms)
		product->tried = slot->tried;
}

static void start_job(struct module *module, enum part_kind kind)
{
	struct slot *slot = &module->slots[kind];
	slot->job = new_job(module, kind);
	if (!slot->job) {
		note_outcome(slot, -ENOMEM, "out of memory starting a job", "");
		slot->checked = module->clock;
		return;
	}

	describe_build(&slot->job->build, module, kind);
	slot->job->run = build_part;
	slot->job->finished = end_job;
	slot->job->context = module;
	slot->job_began = module->clock;
	module->pins++;
	job_start(slot->job, LANE_DISK);
}

static void review(struct module *module, enum part_kind kind)
{
	struct slot *slot = &module->slots[kind];
	slot_drop_if_damaged(module, kind);
	if (slot->job || !slot->checked || is_final(module, kind) ||
	    module->used_ms < slot->recheck_ms)
		return;

	/* With a part to answer from, nobody need wait for what is seldom found. */
	if (slot->held)
		start_job(module, kind);
	else
		slot->due = ++module->clock;
}

void slots_review(struct module *module, uint32_t kinds)
{
	for (; kinds; kinds &= kinds - 1)
		review(module, trailing_zeros(kinds));
}

void slots_note_news(struct module *module)
{
	module->clock++;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		module->slots[kind].due = module->clock;
}

static bool advance(struct module *module, enum part_kind kind, uint64_t since)
{
	struct slot *slot = &module->slots[kind];
	if (is_final(module, kind) || slot->checked >= MIN(slot->due, since))
		return true;
	if (!slot->job)
		start_job(module, kind);
	return !slot->job;
}

/* A parent's kind is lower than its companion's. */
uint32_t slots_advance(struct module *module, uint32_t kinds, uint64_t since)
{
	uint32_t pending = 0;
	for (; kinds; kinds &= kinds - 1) {
		enum part_kind kind = trailing_zeros(kinds), parent = part_kind_parent(kind);
		bool can_be_built = parent == kind || module->slots[parent].held;
		if ((pending & PART_BIT(parent)) || (can_be_built && !advance(module, kind, since)))
			pending |= PART_BIT(kind);
	}
	return pending;
}

static bool holds_any_part(const struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->slots[kind].held)
			return true;
	return false;
}

enum symd_status slots_status(const struct module *module, uint32_t kinds, uint32_t pending,
			      const char **ret_reason)
{
	*ret_reason = pending ? "the index is still being built" : NULL;
	if (pending)
		return SYMD_PENDING;

	/* Without a companion, names merely stay mangled. */
	const struct slot *lacks_file = NULL;
	for (; kinds; kinds &= kinds - 1) {
		const struct slot *slot = &module->slots[trailing_zeros(kinds)];
		if (slot->held || is_companion(trailing_zeros(kinds)))
			continue;
		if (slot->failure != -ENOENT) {
			*ret_reason = slot->reason ? slot->reason : "the indexer gave no index";
			return SYMD_FAILED;
		}
		lacks_file = slot;
	}
	if (!lacks_file)
		return SYMD_OK;

	bool is_known = holds_any_part(module);
	*ret_reason = is_known && !module->offers.count
			      ? "the daemon does not hold the module's file; load it again"
			      : lacks_file->reason;
	return is_known ? SYMD_NEEDS_FILE : SYMD_UNKNOWN_MODULE;
}
