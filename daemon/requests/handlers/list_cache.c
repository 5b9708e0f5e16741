#include "base/sort.h"
#include "daemon/cache/disk/sweep.h"
#include "daemon/requests/request.h"

static int prepare(struct request *request, UNUSED struct symd_error *err)
{
	request->pool = request->message->list_cache->verify ? POOL_SLOW : POOL_DISK;
	return 0;
}

/* Opening a part validates it, and sets it aside if it is damaged. */
static int add_part(struct request *request, const struct part_key *key, Symd__CachedModule *listed,
		    struct symd_error *err)
{
	OWNED(stored_part) stored = NULL;
	bool verify = request->message->list_cache->verify;
	int r = verify ? store_open(request->globals, key, NULL, &stored, err) : 0;
	if (r == STORE_FOUND_DAMAGE)
		listed->damaged[listed->n_damaged++] = (Symd__PartKind)key->kind;
	else if (stored || !verify)
		listed->parts[listed->n_parts++] = (Symd__PartKind)key->kind;
	return MIN(r, 0);
}

static int add_module(struct request *request, const struct cached_module *module,
		      Symd__ListCacheReply *reply, struct symd_error *err)
{
	SCOPED(buffer) id = {0};
	if (!user_may_see(request->user, module->owner) || owner_is_tenant(module->owner) ||
	    !store_read_build_id(module->path, module->kinds, &id))
		return 0;

	Symd__CachedModule *listed = message_new(&request->arena, &symd__cached_module__descriptor);
	Symd__PartKind *kinds = arena_array(&request->arena, 2, PART_KIND_COUNT * sizeof(*kinds));
	const char *kept_id = arena_string(&request->arena, id.data, id.size);
	if (!listed || !kinds || !kept_id)
		return fail_reply_memory(err);

	reply->modules[reply->n_modules++] = listed;
	listed->build_id = bytes_to_wire(bytes_of(kept_id, id.size));
	listed->shared = module->owner == SHARED_OWNER;
	listed->uid = listed->shared ? 0 : (uint32_t)module->owner;
	listed->size = module->size;
	listed->used_unix_ms = module->used_ms;
	listed->parts = kinds;
	listed->damaged = kinds + PART_KIND_COUNT;

	int r = 0;
	for (uint32_t rest = module->kinds; r == 0 && rest; rest &= rest - 1) {
		struct part_key key = {.owner = module->owner,
				       .build_id = buffer_bytes(&id),
				       .kind = trailing_zeros(rest)};
		r = add_part(request, &key, listed, err);
	}
	return r;
}

static int answer(struct request *request, struct symd_error *err)
{
	SCOPED(cache_listing) listing = {0};
	int r = cache_list(request->globals, &listing, err);
	if (r < 0)
		return r;

	size_t count = listing.modules.count;
	Symd__ListCacheReply *reply = request->reply.list_cache;
	reply->modules = arena_array(&request->arena, count, sizeof(void *));
	if (!reply->modules ||
	    !sort_by_key(listing.modules.items, count, sizeof(struct cached_module)))
		return fail_reply_memory(err);
	for (size_t i = count; r == 0 && i-- > 0 && !request->abandoned;)
		r = add_module(request, &listing.modules.items[i], reply, err);
	return r;
}

const struct handler list_cache_handler = {
	.prepare = prepare,
	.answer = answer,
};
