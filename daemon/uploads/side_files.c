#include "daemon/uploads/side_files.h"

#include <endian.h>

#include "base/sort.h"

/* Each unit costs a listing, so a search ends after so many that lead nowhere. */
#define MAX_MISSES 8

typedef ARRAY(uint64_t) id_array;

struct side_query {
	struct objects *objects;
	const char *tenant;
	upload_array *found;
};

bool wants_side_files(struct cursor wants)
{
	for (struct wanted wanted; wanted_decode(&wants, &wanted);)
		if (wanted.role >= ROLE_DWZ)
			return true;
	return false;
}

/* Adds the side files with that id, and returns whether there are any. */
static int add_files(struct side_query *search, struct bytes id)
{
	AUTO_FREE upload_array uploads = {0};
	size_t before = search->found->count;
	int r = catalog_find(search->objects, search->tenant, id, &uploads);
	ARRAY_FOREACH(upload, &uploads)
		if (upload_is_side_file(upload) && !array_push(search->found, *upload))
			return fail_memory(search->objects->err, "listing uploads");
	return r < 0 ? r : search->found->count > before;
}

static int add_split_files(struct side_query *search, uint64_t id)
{
	uint64_t spelled = htobe64(id);
	return add_files(search, bytes_of(&spelled, sizeof(spelled)));
}

/* A package may have more or fewer units than the module, and then has another id. The one that
 * has most of the module's lowest units is taken. */
static int add_likeliest_package(struct side_query *search, const id_array *units)
{
	SCOPED(buffer) ids = {0};
	int r = 0;
	for (size_t i = 0; r == 0 && i < MIN(units->count, MAX_MISSES); i++)
		r = catalog_find_packages(search->objects, search->tenant, units->items[i], &ids);
	size_t count = ids.size / sizeof(uint64_t);
	if (r == 0 && !sort_by_key(ids.data, count, sizeof(uint64_t)))
		return fail_memory(search->objects->err, "listing uploads");

	/* A package may have been withdrawn. */
	const uint64_t *votes = (const void *)ids.data;
	for (size_t needed = MAX_MISSES; r == 0 && needed > 0; needed--)
		for (size_t i = 0; r == 0 && i + needed <= count; i++)
			if (votes[i] == votes[i + needed - 1] && (!i || votes[i - 1] != votes[i]))
				r = add_split_files(search, votes[i]);
	return r;
}

static int add_split_dwarf(struct side_query *search, const id_array *units)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < units->count; i++)
		sum += i && units->items[i] == units->items[i - 1] ? 0 : units->items[i];
	int r = add_split_files(search, sum);
	if (r != 0)
		return r;

	size_t hits = 0;
	for (size_t i = 0; r >= 0 && i < units->count && hits < MAX_DWO_FILES; i++) {
		if (!hits && i == MAX_MISSES)
			break;
		r = add_split_files(search, units->items[i]);
		hits += r > 0;
	}
	return r < 0 || hits == units->count ? r : add_likeliest_package(search, units);
}

static int search_tenant(struct side_query *search, struct cursor wants)
{
	AUTO_FREE id_array units = {0};
	int r = 0;
	bool ok = true, has_dwz = false;
	for (struct wanted wanted; ok && r >= 0 && wanted_decode(&wants, &wanted);) {
		if (wanted.role == ROLE_DWO && wanted.id.size == sizeof(uint64_t))
			ok = array_push(&units, load_u64(wanted.id.data));
		else if (wanted.role == ROLE_DWZ && wanted.id.size && !has_dwz)
			r = add_files(search, wanted.id);
		has_dwz |= wanted.role == ROLE_DWZ;
	}
	if (!ok || !sort_by_key(units.items, units.count, sizeof(uint64_t)))
		return fail_memory(search->objects->err, "listing uploads");
	if (r >= 0 && units.count)
		r = add_split_dwarf(search, &units);
	return MIN(r, 0);
}

int side_files_find(struct upload_view *view, struct cursor wants, upload_array *out)
{
	struct side_query search = {
		.objects = &view->objects, .tenant = view->tenant, .found = out};
	int r = search_tenant(&search, wants);
	search.tenant = COMMON_TENANT;
	return r == 0 && *view->tenant ? search_tenant(&search, wants) : r;
}
