#include "daemon/cache/published.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/io.h"

/* The folder's lock makes one name enough, and the next writer clears away what a crash left. */
#define DRAFT_NAME ".draft"

static void published_module_path(const struct config *config, struct bytes build_id,
				  struct buffer *out)
{
	buffer_printf(out, "%s/v%d/", config->state_dir, PART_FORMAT);
	store_append_id(out, build_id);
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
	struct part_header header;
	if (fd >= 0 && known && pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
	    !header_improves_on(&header, known->part->header))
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

static int store_part(int folder, const struct part *part, struct symd_error *err)
{
	enum part_kind kind = part->header->kind, parent_kind = part_kind_parent(kind);
	OWNED(stored_part) present = NULL;
	OWNED(stored_part) parent = NULL;
	int r = open_present(folder, part, kind, &present, err);
	if (r == 0 && parent_kind != kind)
		r = open_present(folder, part, parent_kind, &parent, err);
	if (r < 0 || !part_improves_on(part, part_of(present)) ||
	    (parent_kind != kind && !part_accompanies(part, part_of(parent))))
		return r;
	return write_durably(folder, part, err);
}

/* Any of the folders above may be new too. */
static int sync_folders(int folder)
{
	static const char *const names[] = {".", "..", "../.."};
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		AUTO_CLOSE int fd = openat(folder, names[i], O_RDONLY | O_CLOEXEC);
		if (fd < 0 || fsync(fd) < 0)
			return -1;
	}
	return 0;
}

int published_store(struct globals *globals, struct stored_part *const *parts, size_t count,
		    struct symd_error *err)
{
	if (!globals->config->state_dir)
		return fail(err, ENOENT, "the daemon has no state directory; see --state-dir");

	SCOPED(buffer) path = {0};
	published_module_path(globals->config, parts[0]->part->build_id, &path);
	const char *name = buffer_text(&path);
	AUTO_CLOSE int folder =
		make_directories(name) < 0 ? -1 : open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0 || flock(folder, LOCK_EX) < 0)
		return fail_errno(err, "cannot write to %s", name);

	for (size_t i = 0; i < count; i++) {
		int r = store_part(folder, parts[i]->part, err);
		if (r < 0)
			return fail_within(err, r, "%s", name);
	}
	return sync_folders(folder) < 0 ? fail_errno(err, "cannot write to %s", name) : 0;
}
