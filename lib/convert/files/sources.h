/* The files of one module. Each is asked of the host when first needed, and checked. */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/intern.h"
#include "convert/elf/image.h"
#include "convert/files/host.h"

#define MINIDEBUGINFO ".gnu_debugdata"

struct sources {
	const struct convert_host *host;
	pthread_mutex_t host_lock;
	struct interner logged; /* each line is told once */
	struct buffer build_id;
	ARRAY(struct image *) images; /* those of the module itself, in the order they came */
	struct image *embedded;       /* MiniDebugInfo, once it has been opened */
	bool sought_module;
	bool sought_debug;
	atomic_bool ran_out_of_memory; /* so a file that seems to be missing may not be */
};

/* One part in the making. */
struct convert_job {
	struct sources *sources;
	const struct part *previous; /* the module's present part of this kind, or NULL */
	struct part_writer *writer;
};

/* Each of these is NULL if the host has none. They may be one and the same file. */

/* The file that is loaded. */
const struct image *sources_binary(struct sources *sources);
/* The file with the DWARF; or else a debug-only file, which may have just symbols. */
const struct image *sources_debug(struct sources *sources);
/* The debug file if there is one, and otherwise the binary. */
const struct image *sources_best(struct sources *sources);
/* The file with the longest .symtab, since a binary may keep a few symbols when stripped. */
const struct image *sources_symtab(struct sources *sources);

/* The ELF file that MiniDebugInfo packs into the binary, or NULL. If it is damaged, `writer` gets a
 * note. */
const struct image *sources_embedded(struct sources *sources, struct part_writer *writer);

bool image_has_dwarf(const struct image *image);

/* Returns 0 if `candidate` is the wanted file, and otherwise says why not. */
typedef int side_file_check(const struct image *candidate, const struct wanted *wanted,
			    void *context, struct symd_error *err);

/* The host's first candidate that passes the check, which the caller closes; or NULL. Any thread
 * may call this and the next two. */
struct image *sources_seek(struct sources *sources, const struct wanted *wanted,
			   side_file_check *check, void *context);
PRINTF(2) void sources_log(struct sources *sources, const char *format, ...);
void sources_progress(struct sources *sources, unsigned percent_done);

/* The dwz file that links_find_dwz() has described, which the caller closes; or NULL. */
struct image *sources_seek_dwz(struct sources *sources, const struct wanted *wanted);

/* Notes in a part that it lacks the binary or the debug file; unless `previous`, whose contents it
 * keeps, did not. */
void sources_want(struct sources *sources, enum file_role role, const struct part *previous,
		  struct part_writer *writer);
