/* Libraries that lie uncompressed in a zip file. One goes by the path "ARCHIVE!MEMBER". */
#pragma once

#include "elf/zip.h"
#include "libsymd/transport/client.h"

/* As open_regular(), but the path may also be that of a member, which is then copied to memory. */
int open_file_or_member(const char *path);
/* Likewise, but for a member it opens the archive. */
int open_file_or_archive(const char *path);
/* As file_problem(), for both. */
const char *file_or_member_problem(int r);

/* Zero is an empty one. */
struct archive {
	ARRAY(struct archived_library) libraries; /* ascending */
	struct arena paths;
};

struct archived_library {
	uint64_t file_offset;
	uint64_t size;
	const char *path;
};

void archive_clear(struct archive *archive);

/* Looks for a mapped file, and lists its libraries if it is a zip file. False when memory ran out.
 */
bool archive_list(const struct symd *symd, const struct symd_mapped_file *file,
		  struct archive *ret);

/* The library that holds that byte of the archive, or NULL. */
const struct archived_library *archive_find(const struct archive *archive, uint64_t file_offset);

/* If `member_path` leads into an archive with the file name of `path`, its part from the "!" on;
 * otherwise NULL. */
const char *archive_member_within(const char *path, const char *member_path);
