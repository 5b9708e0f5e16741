#include "daemon/requests/resolving.h"

#include "base/debug_id.h"
#include "base/text.h"
#include "daemon/cache/bucket.h"
#include "daemon/cache/disk/aliases.h"
#include "daemon/uploads/catalog.h"
#include "daemon/uploads/changes.h"

enum pool_id resolving_pool(const struct globals *globals)
{
	return globals->config->bucket ? POOL_BUCKET : POOL_DISK;
}

static bool has_alias(struct bytes build_id, const char *alias)
{
	struct debug_id id;
	if (!starts_with(alias, ALIAS_DEBUG_ID))
		return true;
	alias += strlen(ALIAS_DEBUG_ID);
	return debug_id_parse(bytes_of(alias, strlen(alias)), &id) && debug_id_names(&id, build_id);
}

/* A name that is no build id, or is there already, is passed over. False when memory ran out. */
static bool add_build_id(struct arena *arena, const char *name, const char *alias,
			 struct resolved_ids *found)
{
	SCOPED(buffer) id = {0};
	if (!text_parse_hex(name, &id) || !id.size || !has_alias(buffer_bytes(&id), alias))
		return !id.failed;
	for (size_t i = 0; i < found->count; i++)
		if (bytes_equal(found->ids[i], buffer_bytes(&id)))
			return true;

	size_t at = found->count++;
	for (; at && found->ids[at - 1].size < id.size; at--)
		found->ids[at] = found->ids[at - 1];
	found->ids[at] = bytes_of(arena_string(arena, id.data, id.size), id.size);
	return found->ids[at].data;
}

/* Like aliases_list(), for a debug id. A bucket that cannot be asked adds nothing. */
static void list_uploads(struct globals *globals, const char *tenant, const char *alias,
			 struct buffer *names)
{
	SCOPED(buffer) start = {0};
	if (!alias_append_id_prefix(&start, alias) || !*buffer_text(&start) ||
	    changes_check(globals->changes, NULL) < 0)
		return;

	struct symd_error err;
	SCOPED(objects) objects = {.globals = globals, .err = &err};
	AUTO_FREE upload_array uploads = {0};
	if (catalog_search(&objects, tenant, buffer_text(&start), &uploads) == 0 && *tenant)
		catalog_search(&objects, COMMON_TENANT, buffer_text(&start), &uploads);
	ARRAY_FOREACH(upload, &uploads) {
		text_append_hex(names, upload->id);
		buffer_append_char(names, '\0');
	}
}

bool resolve_alias(struct globals *globals, const struct user *user, const char *alias,
		   struct arena *arena, struct resolved_ids *ret)
{
	SCOPED(buffer) names = {0};
	aliases_list(globals, user->uid, alias, &names);
	bucket_list_alias(globals, alias, &names);
	if (owner_is_tenant(user->uid))
		list_uploads(globals, user->tenant, alias, &names);
	bool ok = !names.failed;
	ret->count = 0;
	for (struct cursor c = cursor_over(buffer_bytes(&names), false);
	     ok && cursor_left(&c) && ret->count < MAX_RESOLVED;)
		ok = add_build_id(arena, cursor_string(&c), alias, ret);
	return ok;
}

struct bytes resolve_debug_id(struct globals *globals, const struct user *user,
			      const char *debug_id, struct arena *arena)
{
	const char *alias = arena_printf(arena, ALIAS_DEBUG_ID "%s", debug_id);
	struct resolved_ids found;
	struct debug_id id;
	if (!alias || !debug_id_parse(bytes_of(debug_id, strlen(debug_id)), &id) ||
	    !resolve_alias(globals, user, alias, arena, &found))
		return (struct bytes){0};
	return found.count ? found.ids[0]
			   : bytes_of(arena_string(arena, &id, sizeof(id)), sizeof(id));
}
