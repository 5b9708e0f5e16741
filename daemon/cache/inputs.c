#include "daemon/cache/inputs.h"

#include <sys/stat.h>

#include "base/hash.h"
#include "base/text.h"
#include "daemon/cache/debug_dirs.h"
#include "daemon/cache/store.h"

/* An honest indexer asks for a few of the daemon's files, and for each offered one a few times. */
#define MAX_LOCAL_FILES 32
#define MAX_LOANS (1 << 20)

void inputs_clear(struct indexer_inputs *inputs)
{
	ARRAY_FOREACH(file, &inputs->lent)
		if (file->owned)
			close(file->fd);
	free(inputs->lent.items);
}

void sources_add_line(struct buffer *sources, const char *format, ...)
{
	SCOPED(buffer) line = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&line, format, args);
	va_end(args);

	size_t start = sources->size;
	text_append_escaped(sources, buffer_text(&line));
	buffer_append_char(sources, '\n');
	if (sources->failed || sources->size > MAX_SOURCES_BYTES ||
	    memmem(sources->data, start, sources->data + start, sources->size - start))
		sources->size = start;
}

static struct file_state file_state_of(int fd)
{
	struct stat st;
	if (fstat(fd, &st) < 0)
		return (struct file_state){0};
	return (struct file_state){
		.stamp = file_stamp(&st),
		.change = hash_bytes(&st.st_ctim, sizeof(st.st_ctim)),
		.link_count = st.st_nlink,
	};
}

/* A writer can set the modification time back, as reproducible builds do, but not the change time.
 * That also moves when the file is deleted, which does no harm. */
static bool was_written(struct file_state before, struct file_state after)
{
	return after.stamp != before.stamp ||
	       (after.change != before.change && after.link_count == before.link_count);
}

int inputs_lend(struct indexer_inputs *inputs, int fd, bool owned, struct symd_error *err)
{
	size_t own_count = 0;
	for (size_t i = 0; owned && i < inputs->lent.count; i++)
		own_count += inputs->lent.items[i].owned;
	if (own_count >= MAX_LOCAL_FILES || inputs->lent.count >= MAX_LOANS)
		return fail(err, E2BIG, "the indexer asked for too many files");
	struct lent_file file = {.fd = fd, .owned = owned, .state = file_state_of(fd)};
	return array_push(&inputs->lent, file) ? 0
					       : fail_memory(err, "finding a file for the indexer");
}

static bool is_module_or_debug(enum file_role role)
{
	return role == ROLE_MODULE || role == ROLE_DEBUG;
}

/* An unstripped copy of a binary serves as its debug file, and the other way round. */
static bool may_serve_as(const struct offered_file *file, const struct wanted *wanted)
{
	if (is_module_or_debug(wanted->role))
		return is_module_or_debug(file->role);
	return file->role == wanted->role &&
	       (!file->id.size || !wanted->id.size || bytes_equal(file->id, wanted->id));
}

/* Newest first. Subtracts from `*index` the candidates that it skips. */
static const struct offered_file *find_offered(const struct indexer_inputs *inputs,
					       const struct wanted *wanted, uint64_t *index)
{
	for (size_t i = inputs->offered.count; i-- > 0;) {
		if (!may_serve_as(inputs->offered.items[i], wanted))
			continue;
		if (*index == 0)
			return inputs->offered.items[i];
		--*index;
	}
	return NULL;
}

static int find_local(struct indexer_inputs *inputs, const struct wanted *wanted, uint64_t index,
		      int *ret_fd, struct buffer *name, struct symd_error *err)
{
	SCOPED(buffer) paths = {0};
	if (!debug_dirs_list(inputs->config, wanted, &paths))
		return fail_memory(err, "searching the debug directories");

	for (struct cursor c = cursor_over(buffer_bytes(&paths), false); cursor_left(&c);) {
		const char *path = cursor_string(&c);
		AUTO_CLOSE int fd = open_regular(path);
		if (fd == -EMFILE || fd == -ENFILE)
			return fail(err, -fd, "cannot open %s: %s", path, file_problem(fd));
		if (fd < 0 && (fd != -ENOENT || wanted->role != ROLE_MODULE))
			sources_add_line(inputs->sources, "sought %s: %s", path, file_problem(fd));
		if (fd < 0 || index-- > 0)
			continue;

		buffer_append_text(name, path);
		int r = inputs_lend(inputs, fd, true, err);
		if (r == 0)
			*ret_fd = MOVE_FD(fd);
		return r;
	}
	return 0;
}

int inputs_find(struct indexer_inputs *inputs, const struct wanted *wanted, uint64_t index,
		int *ret_fd, struct buffer *name, struct symd_error *err)
{
	const struct offered_file *file = find_offered(inputs, wanted, &index);
	*ret_fd = file ? file->fd : -1;
	if (!file)
		return find_local(inputs, wanted, index, ret_fd, name, err);
	buffer_append_text(name, file->name);
	return inputs_lend(inputs, file->fd, false, err);
}

bool inputs_has_changed(const struct indexer_inputs *inputs)
{
	ARRAY_FOREACH(file, &inputs->lent)
		if (was_written(file->state, file_state_of(file->fd)))
			return true;
	return false;
}

uint64_t fingerprint_offered(struct offered_files files)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < files.count; i++) {
		const struct offered_file *file = files.items[i];
		sum += hash_bytes(&file->identity, sizeof(file->identity)) +
		       hash_bytes(file->id.data, file->id.size) * (file->role + 1);
	}
	return sum;
}

static uint64_t fingerprint_wanted(const struct config *config, const struct wanted *wanted)
{
	SCOPED(buffer) paths = {0};
	debug_dirs_list(config, wanted, &paths);

	uint64_t sum = 0;
	for (struct cursor c = cursor_over(buffer_bytes(&paths), false); cursor_left(&c);) {
		struct stat st;
		if (stat(cursor_string(&c), &st) < 0)
			continue;
		const uint64_t facts[] = {st.st_dev, st.st_ino, st.st_size, st.st_ctim.tv_sec,
					  st.st_ctim.tv_nsec};
		sum += hash_bytes(facts, sizeof(facts));
	}
	return sum;
}

uint64_t fingerprint_local(const struct config *config, struct bytes build_id,
			   const struct part *part)
{
	struct wanted binary = wanted_by_id(ROLE_MODULE, build_id);
	struct wanted debug = wanted_by_id(ROLE_DEBUG, build_id);
	uint64_t sum = fingerprint_wanted(config, &binary) + fingerprint_wanted(config, &debug);

	/* A module has one dwz file at most. */
	struct cursor c = part ? part_wanted(part) : cursor_over((struct bytes){0}, false);
	for (struct wanted wanted; wanted_decode(&c, &wanted);)
		if (wanted.role == ROLE_DWZ)
			return sum + fingerprint_wanted(config, &wanted);
	return sum;
}
