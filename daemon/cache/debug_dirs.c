#include "daemon/cache/debug_dirs.h"

#include <fts.h>

#include "daemon/cache/store.h"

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
