#include "base/sort.h"
#include "base/text.h"
#include "daemon/cache/sweep.h"
#include "daemon/requests/handlers.h"

static int prepare(struct call *call, UNUSED struct symd_error *err)
{
	call->pool =
		call->daemon->pools[POOL_LANES +
				    (call->request->list_cache->verify ? LANE_SLOW : LANE_DISK)];
	return 0;
}

/* Opening a part validates it, and sets it aside if it is damaged. */
static int add_part(struct call *call, const struct part_key *key, Symd__CachedModule *listed,
		    struct symd_error *err)
{
	OWNED(stored_part) stored = NULL;
	bool verify = call->request->list_cache->verify;
	int r = verify ? store_open(&call->daemon->commons, key, NULL, &stored, err) : 0;
	if (r == STORE_FOUND_DAMAGE)
		listed->damaged[listed->n_damaged++] = (Symd__PartKind)key->kind;
	else if (stored || !verify)
		listed->parts[listed->n_parts++] = (Symd__PartKind)key->kind;
	return MIN(r, 0);
}

static int add_module(struct call *call, const struct cached_module *module,
		      Symd__ListCacheReply *reply, struct symd_error *err)
{
	SCOPED(buffer) id = {0};
	if (!user_may_see(call->user, module->owner) ||
	    !store_read_build_id(module->path, module->kinds, &id))
		return 0;

	Symd__CachedModule *listed = message_new(call, &symd__cached_module__descriptor);
	Symd__PartKind *kinds = arena_array(&call->arena, 2, PART_KIND_COUNT * sizeof(*kinds));
	const char *kept_id = arena_string(&call->arena, id.data, id.size);
	if (!listed || !kinds || !kept_id)
		return fail_reply_memory(err);

	reply->modules[reply->n_modules++] = listed;
	listed->build_id = bytes_to_wire(bytes_of(kept_id, id.size));
	listed->shared = module->owner == SHARED_OWNER;
	listed->uid = listed->shared ? 0 : module->owner;
	listed->size = module->size;
	listed->used_unix_ms = module->used_ms;
	listed->parts = kinds;
	listed->damaged = kinds + PART_KIND_COUNT;

	int r = 0;
	for (uint32_t rest = module->kinds; r == 0 && rest; rest &= rest - 1) {
		struct part_key key = {module->owner, buffer_bytes(&id), trailing_zeros(rest)};
		r = add_part(call, &key, listed, err);
	}
	return r;
}

static int answer(struct call *call, struct symd_error *err)
{
	SCOPED(cache_listing) listing = {0};
	int r = cache_list(&call->daemon->commons, &listing, err);
	if (r < 0)
		return r;

	size_t count = listing.modules.count;
	Symd__ListCacheReply *reply = reply_body_new(call, &symd__list_cache_reply__descriptor);
	if (!reply || !(reply->modules = arena_array(&call->arena, count, sizeof(void *))) ||
	    !sort_by_key(listing.modules.items, count, sizeof(struct cached_module)))
		return fail_reply_memory(err);
	for (size_t i = count; r == 0 && i-- > 0 && !call->abandoned;)
		r = add_module(call, &listing.modules.items[i], reply, err);
	return r;
}

const struct handler list_cache_handler = {
	.body = SYMD__REQUEST__BODY_LIST_CACHE,
	.prepare = prepare,
	.answer = answer,
};
