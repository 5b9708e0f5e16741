#include "daemon/cache/build.h"

bool build_failure_is_transient(int r)
{
	return r == -EINTR || r == -ESTALE || r == -ENOSPC || r == -ECHILD || is_shortage(r);
}

bool part_refutes(const struct stored_part *own, const struct stored_part *shared)
{
	return own && shared && !own->shared && shared->shared &&
	       !code_matches(&own->part->origin.code, &shared->part->origin.code);
}

struct stored_part *target_best(const struct build_target *target)
{
	if (target->shared && !part_refutes(target->own, target->shared) &&
	    part_improves_on(target->shared->part, part_of(target->own)))
		return target->shared;
	return target->own;
}

bool target_is_final(const struct build *build, const struct build_target *target)
{
	const struct stored_part *best = target_best(target);
	return best && (build->parent || part_is_final(best->part));
}

void build_clear_targets(struct build *build)
{
	for (size_t i = 0; i < build->target_count; i++) {
		struct build_target *target = &build->targets[i];
		stored_part_unref(target->own);
		stored_part_unref(target->shared);
		buffer_clear(&target->sources);
		*target = (struct build_target){.kind = target->kind};
	}
}

void build_clear(struct build *build)
{
	build_clear_targets(build);
	stored_part_unref(build->parent);
	early_queue_clear(&build->early);
	buffer_clear(&build->build_id);
}
