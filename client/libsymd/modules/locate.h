/* Decides which file stands for a mapping. docs/debug-info.md lists the places, in order. */
#pragma once

#include "elf/loaded.h"
#include "libsymd/modules/module.h"

/* What a live process or a core tells of a mapped file, beyond struct symd_mapped_file. */
struct loaded_file {
	const struct elf_identity *identity; /* NULL if its headers are not in the memory */
	struct symd_memory memory;
	struct symd_range mapping; /* any one of its mappings */
	bool deleted;
	bool has_own_mounts;    /* the process is in another mount namespace */
	const char *other_path; /* a less likely reading of its path; or NULL */
	const char *moved_to;   /* where the user says that it is now; or NULL */
	/* Where a file may be that goes by its name alone; ends with NULL. Or NULL. */
	const char *const *folders;
};

struct locate_request {
	struct symd_mapped_file file;
	const struct loaded_file *loaded; /* or NULL */
	const char *perf_cache_dir;       /* NULL for perf's default */
	uint32_t parts;                   /* enum symd_part: to build at once */
	uint32_t debug_parts;             /* likewise, from a debug file in perf's cache */
	bool same_kernel;                 /* so this process's vdso is the one */
};

struct locate_result {
	/* With no file, it is opened by its build id, which the daemon may not know, or by its Go
	 * build id. NULL if neither leads to one, or if what was mapped is not ELF. */
	struct symd_module *module;
	bool has_file;
	const char *path; /* the request's path, or its other reading if that led to the file */
	/* Why no file was found. Its code is 0 if one was, or if none was to be expected. */
	struct symd_error problem;
};

void locate_result_clear(struct locate_result *located);

/* Fails only if the daemon does, or memory runs out. Clear `ret` in any case. */
int locate(struct symd *symd, const struct locate_request *request, struct locate_result *ret,
	   struct symd_error *err);

/* Copies a caller's struct, and makes a NULL path or build id empty. */
int mapped_file_copy(struct symd_mapped_file *to, const struct symd_mapped_file *from,
		     struct symd_error *err);

/* ---- alias.c ---- */

/* Asks which build ids have an alias. The reply is in `arena`. */
int client_resolve(struct symd *symd, const char *kind, struct bytes name, struct arena *arena,
		   const Symd__ResolveReply **ret, struct symd_error *err);
/* Opens the module with that alias, whose `kind` is such as ALIAS_GO; or gives NULL. */
int module_open_alias(struct symd *symd, const char *kind, struct bytes name,
		      struct symd_module **ret, struct symd_error *err);
/* Gives the size of the module's symbols part, or 0 if the daemon has none. */
int module_symbols_size(struct client_module *module, uint64_t *ret, struct symd_error *err);

/* ---- locator.c ---- */

/* The `perf_cache_dir` of its options. */
const char *locator_perf_cache_dir(const struct symd_locator *locator);
