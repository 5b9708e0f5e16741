#include "daemon/cache/inputs.h"

#include <fts.h>

#include "base/hash.h"
#include "base/text.h"
#include "daemon/cache/disk/store.h"

#define DEBUG_SUFFIX ".debug"
#define MAX_DWZ_DEPTH 2

/* Debian keeps dwz files in .dwz/TRIPLET/, with no link by build id. */
static void list_dwz_files(const char *dir, const struct wanted *wanted, struct buffer *paths)
{
	SCOPED(buffer) root = {0};
	buffer_printf(&root, "%s/.dwz", dir);
	char *roots[] = {(char *)buffer_text(&root), NULL};
	FTS *walk = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	if (!walk)
		return;

	for (FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_level >= MAX_DWZ_DEPTH)
			fts_set(walk, entry, FTS_SKIP);
		if (entry->fts_info == FTS_F &&
		    strcmp(entry->fts_name, basename(wanted->name)) == 0)
			buffer_append_string(paths, entry->fts_path, entry->fts_pathlen);
	}
	fts_close(walk);
}

bool debug_dirs_list(const struct config *config, const struct wanted *wanted, struct buffer *paths)
{
	if (wanted->role > ROLE_DWZ || !wanted->id.size)
		return true;

	ARRAY_FOREACH(dir, &config->debug_dirs) {
		build_id_path(paths, *dir, wanted->id);
		/* The link to the binary has the name of the link to its debug file, less the
		 * suffix. */
		if (wanted->role == ROLE_MODULE && !paths->failed)
			paths->size -= strlen(DEBUG_SUFFIX);
		buffer_append_char(paths, '\0');
		if (wanted->role == ROLE_DWZ)
			list_dwz_files(*dir, wanted, paths);
	}
	if (config->debuginfod) {
		store_download_path(config, wanted, paths);
		buffer_append_char(paths, '\0');
	}
	return !paths->failed;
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
