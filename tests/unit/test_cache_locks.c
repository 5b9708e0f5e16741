/* Daemons of different releases may share a cache, so they must lock the same bytes. */

#include "testing.h"

#include <fcntl.h>

#include "base/hash.h"
#include "base/io.h"
#include "daemon/cache/disk/store.h"

#define FIRST_RELEASE_KINDS 5
#define FIRST_RELEASE_DOWNLOADS 5
#define MOST_KINDS 64

static const uid_t owners[] = {0, 1000, SHARED_OWNER};

static off_t offset_in_first_release(uid_t owner, struct bytes build_id, unsigned number)
{
	uint64_t module = hash_bytes(build_id.data, build_id.size) >> 37;
	return (off_t)((uint64_t)owner << 30 | module << 3 | number);
}

static off_t offset_of(uid_t owner, struct bytes build_id, unsigned kind)
{
	return store_lock_offset(
		&(struct part_key){.owner = owner, .build_id = build_id, .kind = kind});
}

static void released_kinds_keep_their_bytes(UNUSED void **state)
{
	for (uint64_t id = 0; id < 100; id++) {
		struct bytes build_id = bytes_of(&id, sizeof(id));
		for (size_t i = 0; i < COUNT_OF(owners); i++)
			for (unsigned kind = 0; kind < FIRST_RELEASE_KINDS; kind++)
				assert_int_equal(
					offset_of(owners[i], build_id, kind),
					offset_in_first_release(owners[i], build_id, kind));
	}
}

static void later_kinds_have_bytes_of_their_own(UNUSED void **state)
{
	struct bytes build_id = bytes_of("id", 2);
	off_t last =
		(off_t)((uint64_t)SHARED_OWNER << 30 | ((1 << 30) - 1)); /* of the first release */
	for (size_t i = 0; i < COUNT_OF(owners); i++) {
		for (unsigned kind = FIRST_RELEASE_KINDS; kind < MOST_KINDS; kind++) {
			off_t offset = offset_of(owners[i], build_id, kind);
			assert_true(offset > last);
			last = offset;
		}
	}
}

static void downloads_keep_their_byte(UNUSED void **state)
{
	char folder[] = "/tmp/symd-locks-XXXXXX";
	assert_non_null(mkdtemp(folder));
	struct globals globals = {.config = &(struct config){.cache_dir = folder}, .cancel_fd = -1};
	struct bytes build_id = bytes_of("id", 2);
	AUTO_CLOSE int lock = -1;
	assert_int_equal(
		store_lock_downloads(&globals, SHARED_OWNER, build_id, UINT64_MAX, &lock, NULL), 0);

	SCOPED(buffer) path = {0};
	buffer_printf(&path, "%s/v1/lock", folder);
	AUTO_CLOSE int other = open(buffer_text(&path), O_RDWR | O_CLOEXEC);
	remove_tree(folder);
	struct flock held = {.l_type = F_WRLCK};
	assert_int_equal(fcntl(other, F_OFD_GETLK, &held), 0);
	assert_int_equal(held.l_start,
			 offset_in_first_release(SHARED_OWNER, build_id, FIRST_RELEASE_DOWNLOADS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(released_kinds_keep_their_bytes),
		cmocka_unit_test(later_kinds_have_bytes_of_their_own),
		cmocka_unit_test(downloads_keep_their_byte),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
