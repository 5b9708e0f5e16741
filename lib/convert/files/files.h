/* The files of one module. Each is asked of the host when first needed, and checked. */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/intern.h"
#include "convert/elf/image.h"
#include "convert/files/host.h"

#define MINIDEBUGINFO ".gnu_debugdata"

/* A binary or a debug file of the module. There may be several copies of each. */
struct own_file {
	struct image *image;
	char *name;
	struct code_fingerprint code;
};

struct module_files {
	const struct convert_host *host;
	pthread_mutex_t host_lock;
	struct interner logged; /* each line is told once */
	struct buffer build_id;
	struct code_fingerprint code; /* that its files must match */
	ARRAY(struct own_file) own;   /* in the order they came */
	size_t preferred;             /* the one of them that is used for all that it has */
	struct image *embedded;       /* MiniDebugInfo, once it has been opened */
	uint64_t refused_symbols; /* of a debug file that only the binary showed to be of other code
				   */
	bool sought;
	atomic_bool ran_out_of_memory; /* so a file that seems to be missing may not be */
};

/* One part in the making. */
struct convert_job {
	struct module_files *files;
	const struct part *previous; /* the module's present part of this kind, or NULL */
	uint32_t kept_inputs;        /* to take from `previous`, and not from the files */
	bool has_rivals;             /* a part from another copy of the files may win */
	struct part_writer *writer;
};

/* Its build id, or else the hash of its contents, which is put in `digest`. */
struct bytes module_id(const struct image *image, uint8_t digest[HASH_WIDE_SIZE]);

/* Each of these is NULL if the host has none. They may be one and the same file. */

/* The file that is loaded. */
const struct image *files_binary(struct module_files *files);
/* The file with the DWARF; or else a debug-only file, which may have just symbols. With
 * no ELF file at all, Breakpad's symbol file. */
const struct image *files_debug(struct module_files *files);
/* The debug file if there is one, and otherwise the binary. */
const struct image *files_best(struct module_files *files);
/* Breakpad's symbol file, whose addresses count from the base of files_best(). */
const struct image *files_breakpad(struct module_files *files);
/* The file with the best .symtab, since a binary may keep a few symbols when stripped. */
const struct image *files_symtab(struct module_files *files);

/* What those files tell of their code. */
struct code_fingerprint files_used_code(struct module_files *files);
/* Tells the host which they are. */
void files_log_use(struct module_files *files);

/* The ELF file that MiniDebugInfo packs into the binary, or NULL. If it is damaged, `writer` gets a
 * note. */
const struct image *files_embedded(struct module_files *files, struct part_writer *writer);

/* Returns 0 if `candidate` is the wanted file, and otherwise says why not. */
typedef int side_file_check(const struct image *candidate, const struct wanted *wanted,
			    void *context, struct symd_error *err);

/* The host's first candidate that passes the check, which the caller closes; or NULL. Any thread
 * may call this and the next. */
struct image *files_seek(struct module_files *files, const struct wanted *wanted,
			 side_file_check *check, void *context);
void files_progress(struct module_files *files, unsigned percent_done);

/* Whether `image` refers to a file in which dwz put what several debug files share, by
 * .gnu_debugaltlink or by DWARF 5's .debug_sup. */
bool find_dwz_link(const struct image *image, struct wanted *ret);
/* The id by which others refer to that file; may be empty. */
struct bytes dwz_file_id(const struct image *image);
/* That file, which the caller closes; or NULL. */
struct image *files_seek_dwz(struct module_files *files, const struct wanted *wanted);

/* Notes in a part that it lacks the binary or the debug file; unless `previous`, whose contents it
 * keeps, did not. */
void files_want(struct module_files *files, enum file_role role, const struct part *previous,
		struct part_writer *writer);
