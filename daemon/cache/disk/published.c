#include "daemon/cache/disk/published.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/io.h"
#include "daemon/cache/disk/aliases.h"

/* The folder's lock makes one name enough, and the next writer clears away what a crash left. */
#define DRAFT_NAME ".draft"
#define LOCK_POLL_MS 5

static void published_module_path(const struct config *config, struct bytes build_id,
				  struct buffer *out)
{
	buffer_printf(out, "%s/v%d/", config->state_dir, PART_FORMAT);
	store_append_id(out, build_id);
}

struct variant published_find(const struct globals *globals, const struct part_key *key)
{
	if (!globals->config->state_dir)
		return (struct variant){0};
	SCOPED(buffer) path = {0};
	published_module_path(globals->config, key->build_id, &path);
	return variant_find(buffer_text(&path), key->kind, &key->code);
}

int published_open(struct globals *globals, const struct part_key *key,
		   const struct stored_part *known, struct stored_part **ret,
		   struct symd_error *err)
{
	*ret = NULL;
	if (!globals->config->state_dir)
		return 0;
	SCOPED(buffer) path = {0};
	published_module_path(globals->config, key->build_id, &path);
	buffer_printf(&path, "/%s", part_kind_name(key->kind));
	AUTO_CLOSE int fd = open_regular(buffer_text(&path));
	if (fd == -ENOENT)
		return 0;
	/* This spares validating it each time that a module which lacks a file is looked at. */
	OWNED(part) part = NULL;
	if (fd >= 0 && part_open(fd, &part, NULL) == 0 &&
	    !(code_matches(&key->code, &part->origin.code) &&
	      part_improves_on(part, part_of(known))))
		return 0;

	int r = fd < 0 ? fail(err, -fd, "cannot open it: %s", file_problem(fd))
		       : stored_part_open(MOVE_FD(fd), key, ret, err);
	if (is_shortage(r))
		return fail_within(err, r, "%s", buffer_text(&path));
	if (r < 0) {
		log_line(&globals->logger, LOG_ERR, "passing over the published part %s: %s",
			 buffer_text(&path), err->message);
		return 0;
	}

	if (asprintf(&(*ret)->sources, "published as %s\n", buffer_text(&path)) < 0)
		(*ret)->sources = NULL;
	return 0;
}

/* NULL if it is absent or damaged. */
static int open_present(int folder, const struct part *like, enum part_kind kind,
			struct stored_part **ret, struct symd_error *err)
{
	int fd = openat(folder, part_kind_name(kind), O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? 0
				       : fail_errno(err, "cannot open %s", part_kind_name(kind));
	struct part_key key = {.owner = SHARED_OWNER, .build_id = like->build_id, .kind = kind};
	int r = stored_part_open(fd, &key, ret, err);
	return r == -EBADMSG || r == -EPROTONOSUPPORT ? 0 : r;
}

static int write_durably(int folder, const struct part *part, struct symd_error *err)
{
	const char *name = part_kind_name(part->header->kind);
	unlinkat(folder, DRAFT_NAME, 0);
	AUTO_CLOSE int fd =
		openat(folder, DRAFT_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd >= 0 && write_all(fd, part->file.data, part->file.size) == 0 && fsync(fd) == 0 &&
	    renameat(folder, DRAFT_NAME, folder, name) == 0)
		return 0;
	int r = fail_errno(err, "cannot write %s", name);
	unlinkat(folder, DRAFT_NAME, 0);
	return r;
}

int published_check_code(const struct code_fingerprint *published,
			 const struct code_fingerprint *code, struct symd_error *err)
{
	if (code_matches(published, code) || code_gives_way(published, code))
		return 0;
	return fail(err, EEXIST,
		    "other code is published under this build id; replace it, or withdraw it by "
		    "the id");
}

/* A new time tells every daemon that has the file open to let go of it. */
static void retire(int fd)
{
	if (fd >= 0)
		futimens(fd, NULL);
}

static int store_part(int folder, const struct part *part, bool replace, struct symd_error *err)
{
	enum part_kind kind = part->header->kind, parent_kind = part_kind_parent(kind);
	OWNED(stored_part) present = NULL;
	OWNED(stored_part) parent = NULL;
	int r = open_present(folder, part, kind, &present, err);
	if (r == 0 && parent_kind != kind)
		r = open_present(folder, part, parent_kind, &parent, err);
	if (r == 0 && present && !replace)
		r = published_check_code(&present->part->origin.code, &part->origin.code, err);
	if (r < 0 || (present && bytes_equal(present->part->file, part->file)))
		return r;

	replace |= present && code_gives_way(&present->part->origin.code, &part->origin.code);
	bool is_wanted = parent_kind != kind ? part_accompanies(part, part_of(parent))
					     : replace || part_improves_on(part, part_of(present));
	if (is_wanted && (r = write_durably(folder, part, err)) == 0 && present && replace)
		retire(present->fd);
	return r;
}

/* From the disk, and not from what the kernel remembers having been told to write. */
static int read_back(int folder, const struct part *part, struct symd_error *err)
{
	enum part_kind kind = part->header->kind;
	const char *name = part_kind_name(kind);
	AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
	/* It was not written, since it belongs to a poorer parent than the one that is there. */
	if (fd < 0 && errno == ENOENT && part_kind_is_companion(kind))
		return 0;
	if (fd < 0 || fsync(fd) < 0)
		return fail_errno(err, "cannot read back %s", name);
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);

	OWNED(stored_part) stored = NULL;
	struct part_key key = {.owner = SHARED_OWNER, .build_id = part->build_id, .kind = kind};
	int r = stored_part_open(MOVE_FD(fd), &key, &stored, err);
	if (r < 0)
		return fail_within(err, r, "cannot read back %s", name);
	if (part_kind_is_companion(kind) || bytes_equal(stored->part->file, part->file) ||
	    part_improves_on(stored->part, part))
		return 0;
	return fail(
		err, EEXIST,
		"other %s are published there, neither better nor worse; withdraw or replace them",
		name);
}

/* Returns a descriptor. The holder may be a stopped daemon, so the wait ends at --job-timeout. */
static int lock_folder(const struct globals *globals, const char *path, struct symd_error *err)
{
	uint64_t deadline_ms = monotonic_ms() + globals->config->job_timeout_ms;
	AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	while (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return fail_errno(err, "cannot write to %s", path);
		if (monotonic_ms() >= deadline_ms)
			return fail(err, ETIMEDOUT,
				    "%s is locked past --job-timeout, perhaps by a stopped daemon",
				    path);
		if (wait_unless_stopping(globals, -1, LOCK_POLL_MS, err) < 0)
			return -ECANCELED;
	}
	return MOVE_FD(folder);
}

int published_store(struct globals *globals, struct stored_part *const *parts, size_t count,
		    bool replace, struct symd_error *err)
{
	if (!globals->config->state_dir)
		return fail(err, ENOENT, "the daemon has no state directory; see --state-dir");

	SCOPED(buffer) path = {0};
	published_module_path(globals->config, parts[0]->part->build_id, &path);
	const char *name = buffer_text(&path);
	if (make_directories(name) < 0)
		return fail_errno(err, "cannot write to %s", name);
	AUTO_CLOSE int folder = lock_folder(globals, name, err);
	if (folder < 0)
		return folder;

	for (size_t i = 0; i < count; i++) {
		int r = store_part(folder, parts[i]->part, replace, err);
		if (r < 0 || (r = read_back(folder, parts[i]->part, err)) < 0)
			return fail_within(err, r, "%s", name);
	}
	if (store_sync_folders(folder) < 0)
		return fail_errno(err, "cannot write to %s", name);
	return aliases_publish(globals, parts[PART_SYMBOLS]->part, err);
}

int published_withdraw(struct globals *globals, struct bytes build_id, struct symd_error *err)
{
	if (!globals->config->state_dir)
		return 0;
	SCOPED(buffer) path = {0};
	published_module_path(globals->config, build_id, &path);
	const char *name = buffer_text(&path);
	AUTO_CLOSE int folder = lock_folder(globals, name, err);
	if (folder < 0)
		return folder == -ENOENT ? 0 : folder;

	SCOPED(buffer) root = {0};
	published_module_path(globals->config, (struct bytes){0}, &root);
	int r = aliases_remove(buffer_text(&root), build_id, err);
	if (r < 0)
		return r;

	int count = 0;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		AUTO_CLOSE int fd = openat(folder, part_kind_name(kind), O_RDONLY | O_CLOEXEC);
		if (unlinkat(folder, part_kind_name(kind), 0) == 0)
			count++;
		else if (errno != ENOENT)
			return fail_errno(err, "cannot delete %s/%s", name, part_kind_name(kind));
		retire(fd);
	}
	if (fsync(folder) < 0)
		return fail_errno(err, "cannot write to %s", name);
	rmdir(name);
	return count;
}
