#include "daemon/cache/disk/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/cache/disk/variants.h"

#define SHARED_NAME "shared"
#define USER_PREFIX "uid-"
#define TENANT_PREFIX "tenant-"
/* A longer build id would not fit a file name; its start and its hash stand for it. */
#define MAX_SPELLED_ID_SIZE 120
#define FOLDED_ID_START_SIZE 32
#define BLOCK_SIZE (4 * KIB)
#define LOCK_POLL_MS 5

const char *store_root_path(const struct globals *globals, const char *below, struct buffer *out)
{
	buffer_printf(out, "%s/v%d%s", globals->config->cache_dir, PART_FORMAT, below);
	return buffer_text(out);
}

void store_append_id(struct buffer *out, struct bytes build_id)
{
	if (build_id.size <= MAX_SPELLED_ID_SIZE) {
		text_append_hex(out, build_id);
		return;
	}
	uint8_t digest[HASH_WIDE_SIZE];
	hash_bytes_wide(build_id, digest);
	text_append_hex(out, bytes_of(build_id.data, FOLDED_ID_START_SIZE));
	buffer_append_char(out, '-');
	text_append_hex(out, bytes_of(digest, sizeof(digest)));
}

void store_module_path(const struct config *config, owner_id owner, struct bytes build_id,
		       struct buffer *out)
{
	buffer_printf(out, "%s/v%d/", config->cache_dir, PART_FORMAT);
	if (owner == SHARED_OWNER)
		buffer_append_text(out, SHARED_NAME "/");
	else if (owner_is_tenant(owner))
		buffer_printf(out, TENANT_PREFIX "%" PRIx64 "/", owner);
	else
		buffer_printf(out, USER_PREFIX "%" PRIu64 "/", owner);
	store_append_id(out, build_id);
}

void store_download_path(const struct config *config, const struct wanted *wanted,
			 struct buffer *out)
{
	store_module_path(config, SHARED_OWNER, wanted->id, out);
	buffer_append_text(out, wanted->role == ROLE_MODULE ? "/executable" : "/debuginfo");
}

bool store_parse_owner(const char *name, owner_id *ret)
{
	*ret = SHARED_OWNER;
	bool is_tenant = starts_with(name, TENANT_PREFIX);
	if (!is_tenant && !starts_with(name, USER_PREFIX))
		return strcmp(name, SHARED_NAME) == 0;
	char *end;
	*ret = strtoull(strchr(name, '-') + 1, &end, is_tenant ? 16 : 10);
	return !*end;
}

bool store_read_build_id(const char *folder, uint32_t kinds, struct buffer *out)
{
	if (!strchr(basename(folder), '-'))
		return text_parse_hex(basename(folder), out) && !out->failed;
	if (!kinds)
		return false;

	SCOPED(buffer) path = {0};
	buffer_printf(&path, "%s/%s", folder, part_kind_name(trailing_zeros(kinds)));
	AUTO_CLOSE int fd = open_regular(buffer_text(&path));
	OWNED(part) part = NULL;
	if (fd < 0 || part_open(fd, &part, NULL) < 0)
		return false;
	buffer_append(out, part->build_id.data, part->build_id.size);
	return !out->failed;
}

/* Puts in `out` the part's path. It is empty if memory ran out. */
static const char *part_path(const struct globals *globals, const struct part_key *key,
			     struct buffer *out)
{
	store_module_path(globals->config, key->owner, key->build_id, out);
	struct variant variant = variant_find(buffer_text(out), key->kind, &key->code);
	buffer_printf(out, "/%s", variant.name);
	return buffer_text(out);
}

static char *read_sources(const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);
	AUTO_FREE char *text = fd < 0 ? NULL : malloc(MAX_SOURCES_BYTES);
	ssize_t size = text ? read(fd, text, MAX_SOURCES_BYTES) : 0;
	return size > 0 ? strndup(text, (size_t)size) : NULL;
}

static void set_aside(struct globals *globals, const char *path, const struct symd_error *err)
{
	SCOPED(buffer) aside = {0};
	log_line(&globals->logger, LOG_WARNING, "%s is damaged, and was set aside: %s", path,
		 err->message);
	/* A new time tells whoever has it open, in this daemon or another. */
	utimensat(AT_FDCWD, path, NULL, 0);
	buffer_printf(&aside, "%s.damaged", path);
	rename(path, buffer_text(&aside));
	counter_add(globals, COUNTER_PARTS_DAMAGED, 1);
}

int store_open(struct globals *globals, const struct part_key *key, struct stored_part *known,
	       struct stored_part **ret, struct symd_error *err)
{
	*ret = NULL;
	SCOPED(buffer) path = {0};
	AUTO_CLOSE int fd = open_regular(part_path(globals, key, &path));
	if (is_shortage(fd))
		return fail(err, -fd, "cannot open the cache: %s", file_problem(fd));
	if (fd < 0)
		return 0;
	struct stat st;
	if (known && fstat(fd, &st) == 0 && st.st_dev == known->device &&
	    st.st_ino == known->inode && stored_part_is_intact(known)) {
		*ret = stored_part_ref(known);
		return 0;
	}

	int r = stored_part_open(MOVE_FD(fd), key, ret, err);
	if (is_shortage(r))
		return r;
	if (r < 0) {
		set_aside(globals, buffer_text(&path), err);
		return STORE_FOUND_DAMAGE;
	}

	buffer_append_text(&path, ".log");
	(*ret)->sources = read_sources(buffer_text(&path));
	return 0;
}

void store_note_use(struct globals *globals, const struct part_key *key)
{
	SCOPED(buffer) folder = {0};
	store_module_path(globals->config, key->owner, key->build_id, &folder);
	utimensat(AT_FDCWD, buffer_text(&folder), NULL, 0);
}

/* Owners have separate ranges, so that no choice of build id holds up another user. From the top,
 * an offset's bits are:
 *
 *   0, the owner (32), the build id's hash (27), a number (3)   kinds 0 to 4, or DOWNLOADS_LOCK
 *   1, the owner (32), the build id's hash (24), the kind (6)   all later kinds */
#define DOWNLOADS_LOCK 5
_Static_assert(PART_KIND_COUNT <= 64, "a lock's offset has 6 bits for the kind");

static uint64_t module_locks(owner_id owner, struct bytes build_id, unsigned low_bits)
{
	uint64_t hash = hash_bytes(build_id.data, build_id.size) >> (64 - 30 + low_bits);
	return (uint64_t)(uint32_t)owner << 30 | hash << low_bits;
}

off_t store_lock_offset(const struct part_key *key)
{
	if (key->kind < DOWNLOADS_LOCK)
		return (off_t)(module_locks(key->owner, key->build_id, 3) | key->kind);
	return (off_t)((uint64_t)1 << 62 | module_locks(key->owner, key->build_id, 6) | key->kind);
}

static int lock_byte(struct globals *globals, off_t offset, uint64_t deadline_ms, int *ret_fd,
		     struct symd_error *err)
{
	SCOPED(buffer) path = {0};
	make_directories(store_root_path(globals, "", &path));
	buffer_append_text(&path, "/lock");
	AUTO_CLOSE int fd = open(buffer_text(&path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	struct flock range = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};

	/* Nothing could cancel a wait inside fcntl(). */
	while (fd >= 0 && fcntl(fd, F_OFD_SETLK, &range) < 0 && errno == EAGAIN) {
		if (monotonic_ms() >= deadline_ms)
			return STORE_LOCK_BUSY;
		if (wait_unless_stopping(globals, -1, LOCK_POLL_MS, err) < 0)
			return -ECANCELED;
	}
	*ret_fd = MOVE_FD(fd);
	return 0;
}

int store_lock(struct globals *globals, const struct part_key *key, uint64_t deadline_ms,
	       int *ret_fd, struct symd_error *err)
{
	return lock_byte(globals, store_lock_offset(key), deadline_ms, ret_fd, err);
}

int store_lock_downloads(struct globals *globals, owner_id owner, struct bytes build_id,
			 uint64_t deadline_ms, int *ret_fd, struct symd_error *err)
{
	off_t offset = (off_t)(module_locks(owner, build_id, 3) | DOWNLOADS_LOCK);
	int r = lock_byte(globals, offset, deadline_ms, ret_fd, err);
	return MIN(r, 0);
}

int draft_open_in(const char *folder, struct draft *draft)
{
	SCOPED(buffer) path = {0};
	if (make_directories(folder) < 0)
		return -1;
	buffer_printf(&path, "%s/XXXXXX", folder);
	draft->write_fd = *buffer_text(&path) ? mkostemp((char *)path.data, O_CLOEXEC) : -1;
	if (draft->write_fd < 0)
		return -1;

	draft->path = path;
	path = (struct buffer){0};
	draft->read_fd = open(buffer_text(&draft->path), O_RDONLY | O_CLOEXEC);
	/* The lock tells a sweep that the draft was not left by a killed daemon. */
	return draft->read_fd < 0 ? -1 : flock(draft->read_fd, LOCK_SH | LOCK_NB);
}

int draft_open(struct globals *globals, bool in_memory, struct draft *draft, struct symd_error *err)
{
	if (!in_memory) {
		SCOPED(buffer) folder = {0};
		if (draft_open_in(store_root_path(globals, STORE_DRAFT_DIR, &folder), draft) == 0)
			return 0;
		int r = fail_errno(err, "cannot write to %s", globals->config->cache_dir);
		if (is_shortage(r))
			return r;
		log_line(&globals->logger, LOG_WARNING, "%s; using memory", err->message);
		draft_clear(draft);
	}

	draft->write_fd = memfd_create("symd-part", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (draft->write_fd >= 0)
		draft->read_fd = fcntl(draft->write_fd, F_DUPFD_CLOEXEC, 0);
	return draft->read_fd < 0 ? fail_errno(err, "cannot make a file in memory") : 0;
}

void draft_clear(struct draft *draft)
{
	if (draft->path.size)
		unlink(buffer_text(&draft->path));
	buffer_clear(&draft->path);
	close_owned(&draft->write_fd);
	close_owned(&draft->read_fd);
}

int draft_validate(struct draft *draft, const struct part_key *key, struct stored_part **ret,
		   struct symd_error *err)
{
	/* Clients get this descriptor, which in memory only seals make read-only. */
	int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL;
	if (!draft->path.size && fcntl(draft->write_fd, F_ADD_SEALS, seals) < 0)
		return fail_errno(err, "cannot seal a part");
	close_owned(&draft->write_fd);

	return stored_part_open(MOVE_FD(draft->read_fd), key, ret, err);
}

static void write_sources(const char *path, const char *sources)
{
	unlink(path);
	if (!sources)
		return;
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0)
		write_all(fd, sources, strlen(sources));
}

/* There is no fsync: a part that a power cut leaves incomplete fails its checksum. */
void draft_save(struct globals *globals, struct draft *draft, const struct part_key *key,
		const struct stored_part *stored)
{
	if (!draft->path.size) {
		counter_add(globals, COUNTER_PARTS_UNSAVED, 1);
		return;
	}

	SCOPED(buffer) folder = {0};
	SCOPED(buffer) path = {0};
	store_module_path(globals->config, key->owner, key->build_id, &folder);
	part_path(globals, key, &path);
	if (make_directories(buffer_text(&folder)) < 0 ||
	    rename(buffer_text(&draft->path), buffer_text(&path)) < 0) {
		log_line(&globals->logger, LOG_WARNING, "cannot save %s: %s", buffer_text(&path),
			 strerrordesc_np(errno));
		counter_add(globals, COUNTER_PARTS_UNSAVED, 1);
		return;
	}
	buffer_clear(&draft->path);
	buffer_append_text(&path, ".log");
	write_sources(buffer_text(&path), stored->sources);
	/* A block for the folder and one for the sources, at a guess, until the next sweep. */
	globals->cache_bytes += align_up(stored->part->header->size, BLOCK_SIZE) + 2 * BLOCK_SIZE;
}

/* Any of the folders above may be new too. Those that cannot be opened are not ours, and so not
 * new. */
int store_sync_folders(int folder)
{
	struct stat below = {0}, st;
	AUTO_CLOSE int fd = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	while (fd >= 0 && fstat(fd, &st) == 0 &&
	       (!below.st_ino || (st.st_dev == below.st_dev && st.st_ino != below.st_ino))) {
		if (fsync(fd) < 0)
			return -1;
		below = st;
		AUTO_CLOSE int child = fd;
		fd = openat(child, "..", O_RDONLY | O_CLOEXEC);
	}
	return 0;
}

int store_remove_folder(const char *path, struct symd_error *err)
{
	DIR *folder = opendir(path);
	if (!folder)
		return errno == ENOENT ? 0 : fail_errno(err, "cannot delete %s", path);

	int r = 0;
	for (struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] != '.' && unlinkat(dirfd(folder), entry->d_name, 0) < 0 &&
		    errno != ENOENT)
			r = fail_errno(err, "cannot delete %s/%s", path, entry->d_name);
	closedir(folder);
	/* This fails only if a job has just put a new part there. */
	rmdir(path);
	return r;
}
