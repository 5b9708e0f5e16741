/* libsymd: symbolization and unwinding through the symd daemon.
 *
 * Errors. A function that can fail returns 0 or a negative errno, and describes the failure in
 * `err` unless that is NULL. An address without an answer is not a failure: it gets a status.
 *
 * The host program. No call prints, exits, raises a signal, changes a signal's handler or leaves a
 * thread running. A daemon that is started on demand is a child process, in a session of its own.
 *
 * Threads. A client, with its modules and results, is for one thread at a time. Give each thread
 * its own; they share the mapped indexes through the page cache.
 *
 * Compatibility. An options struct starts with its own size, so that it can grow; its zero values
 * are the defaults, and so is a NULL pointer. Structs that come in arrays never change size. Those
 * that the library hands out one by one may grow at the end. Enums may gain values. */
#ifndef SYMD_H
#define SYMD_H

#include <stddef.h>
#include <stdint.h>

/* The records that the calls below take and give. */
#include "symd/address.h"
#include "symd/answer.h"
#include "symd/compact.h"
#include "symd/contents.h"
#include "symd/rule.h"
#include "symd/stack.h"
#include "symd/symd_error.h"

#ifdef __cplusplus
extern "C" {
#endif

#define SYMD_API __attribute__((visibility("default")))

/* The library's release, such as "0.1.0". */
SYMD_API const char *symd_version(void);

/* ---- Clients ---- */

struct symd;

enum symd_flag {
	/* Fail rather than start a daemon when none is listening. */
	SYMD_NO_START = 1 << 0,
	/* Send every lookup to the daemon, rather than map its indexes into this process. */
	SYMD_NO_MAP = 1 << 1,
	/* Open no file but those that the caller names: no debug files that the daemon lacks. */
	SYMD_NO_SIDE_FILES = 1 << 2,
	/* With a server: what it lacks of a module that was opened by its file comes from that
	 * file, through the local daemon. That is reached, or started, only then. */
	SYMD_LOCAL_FALLBACK = 1 << 3,
};

enum symd_side_role {
	SYMD_SIDE_DEBUG = 1,
	SYMD_SIDE_DWZ,
	SYMD_SIDE_DWO,
	SYMD_SIDE_DWP,
};

/* A file that a module's index lacks. */
struct symd_side_file {
	enum symd_side_role role;
	const char *name;  /* as the module records it; may be empty */
	const uint8_t *id; /* the module's build id, the dwz file's, or a split unit's id */
	size_t id_size;
};

struct symd_options {
	size_t size;    /* sizeof(struct symd_options) */
	uint32_t flags; /* enum symd_flag */
	/* How long one call waits for an index that is being built, before it answers with what is
	 * ready and SYMD_PENDING. 0 waits until the build ends. */
	uint32_t timeout_ms;
	/* By default $SYMD_SOCKET; else the system's daemon if there is one; else the user's. */
	const char *socket_path;
	/* For a daemon that is started on demand. By default $SYMD_CACHE_DIR or ~/.cache/symd. */
	const char *cache_dir;
	/* The program to start; by default the one that was installed with this library. */
	const char *daemon_path;
	/* More directories in which to look for debug files, ending with NULL. */
	const char *const *debug_dirs;
	/* Where the files of the profiled system are: /usr/lib/debug, and the paths that a module
	 * records, are looked up under it first. */
	const char *sysroot;
	/* Called a few times a second while a call waits for an index, and with 100 at the end. */
	void (*progress)(void *context, const char *module_name, unsigned percent_done);
	void *progress_context;
	/* Ask these replicas over HTTP, and no daemon. By default $SYMD_SERVER, unless there is a
	 * `socket_path`; "" for none. Only a module's build id is sent, never its file. This loads
	 * libcurl, which may use a thread to resolve the host's name. */
	const char *server_url;
	/* Their bearer token; by default $SYMD_TOKEN. */
	const char *server_token;
	/* Files to try first for whatever a process, core or recording had mapped, ending with
	 * NULL. Each is matched by its build id, or else by its name. */
	const char *const *binaries;
	/* Asked for a side file before the usual places are tried, with `index` counting from 0
	 * until it returns NULL. The path need last only until the next call. A wrong file does no
	 * harm, since the indexer checks each one. */
	const char *(*side_file)(void *context, const struct symd_side_file *wanted, size_t index);
	void *side_file_context;
};

/* Connects to the daemon, starting one if need be. The options are copied. A connection that is
 * lost later, or that fork() has shared, is made again by the call that needs it. Fails with
 * ECONNREFUSED if no daemon listens and SYMD_NO_START is set. */
SYMD_API int symd_open(const struct symd_options *options, struct symd **ret,
		       struct symd_error *err);
/* Also closes the modules that are still open. Accepts NULL. */
SYMD_API void symd_close(struct symd *symd);
/* What the user has asked for that the daemon will not do, with the remedy; or NULL. That is so
 * when $DEBUGINFOD_URLS names a server that it did not when the daemon was started on demand. This
 * sends no request, and the text is never freed. */
SYMD_API const char *symd_warning(const struct symd *symd);

/* ---- Results ---- */

/* Owns what a call returns: its arrays and every string that they point to. All of it stays valid
 * until the result is used for another call or freed, even once its modules and client are closed.
 * Reuse one result for many calls, and they allocate nothing. */
struct symd_result;

/* NULL when memory ran out. */
SYMD_API struct symd_result *symd_result_new(void);
/* Accepts NULL. */
SYMD_API void symd_result_free(struct symd_result *result);

/* Such as "no-symbol". */
SYMD_API const char *symd_status_name(enum symd_status status);

/* ---- Modules ---- */

/* Sets of the parts of a module's index. */
enum symd_part {
	SYMD_PART_SYMBOLS = 1 << 0,
	SYMD_PART_LINES = 1 << 1,
	SYMD_PART_UNWIND = 1 << 2,
};

/* Offers a file to the daemon and waits for its symbols, whatever the timeout. The other parts
 * are built when first needed, unless `parts` (enum symd_part) asks for them now. Fails with
 * ENOEXEC unless it is usable ELF or a Breakpad symbol file. The module holds no descriptor. The
 * path "ARCHIVE!MEMBER" is that of a file which lies uncompressed in a zip file. */
SYMD_API int symd_module_open(struct symd *symd, const char *path, uint32_t parts,
			      struct symd_module **ret, struct symd_error *err);
/* Likewise for a file that is open already, such as a deleted one. The module keeps a duplicate
 * of `fd`. `path`, which may be NULL, names it in messages and says where its side files are. */
SYMD_API int symd_module_open_fd(struct symd *symd, int fd, const char *path, uint32_t parts,
				 struct symd_module **ret, struct symd_error *err);
/* A module without its file: the daemon answers from its cache and its own sources. An unknown
 * build id shows in the answers, as SYMD_UNKNOWN_MODULE. */
SYMD_API int symd_module_open_build_id(struct symd *symd, const void *build_id, size_t size,
				       struct symd_module **ret, struct symd_error *err);
/* Likewise by a debug id, as Breakpad or Sentry spells it. Fails with EINVAL for other text. */
SYMD_API int symd_module_open_debug_id(struct symd *symd, const char *debug_id,
				       struct symd_module **ret, struct symd_error *err);
/* Accepts NULL. */
SYMD_API void symd_module_close(struct symd_module *module);

/* A module that lacks something looks for it again by itself, at the first use after a second, and
 * then at longer intervals up to a minute. After this, it does so at its next use. */
SYMD_API void symd_module_refresh(struct symd_module *module);

/* The GNU build id, or a hash of the file if it has none. It lives as long as the module. */
SYMD_API const uint8_t *symd_module_build_id(const struct symd_module *module, size_t *ret_size);

struct symd_part_info {
	const char *name; /* such as "lines" */
	uint64_t size;
	uint64_t item_count;       /* symbols, rows or names */
	const char *const *inputs; /* such as "dwarf"; ends with NULL */
	const char *notes;         /* lines of text: what could not be read */
	const char *sources; /* lines of text: files that the daemon used, sought or refused */
	uint32_t shared; /* nonzero if it came from the daemon's sources, and serves all users */
};

struct symd_module_info {
	enum symd_status status; /* of the parts that were asked for */
	const char *reason;      /* NULL when the status is SYMD_OK */
	uint64_t generation;     /* rises whenever the module gains a part or a better one */
	uint32_t machine;        /* the ELF e_machine */
	const struct symd_part_info *const *parts; /* those that exist; ends with NULL */
	const char *wanted;   /* lines of text: the files that would improve the answers */
	const char *searched; /* lines of text: where this library looked for side files */
};

/* Builds `parts` (enum symd_part), and says what is known of the module and from where. */
SYMD_API int symd_module_describe(struct symd_module *module, uint32_t parts,
				  struct symd_result *result, const struct symd_module_info **ret,
				  struct symd_error *err);

enum symd_evict_flag {
	/* Also the parts that all users share. Only root and the daemon's own user may. */
	SYMD_EVICT_SHARED = 1 << 0,
};

/* Has the daemon forget the module, and delete the parts that came of this user's files. `flags`
 * are enum symd_evict_flag. */
SYMD_API int symd_module_evict(struct symd_module *module, uint32_t flags, struct symd_error *err);

enum symd_publish_flag {
	/* In the daemon's state directory, even if it has a bucket. */
	SYMD_PUBLISH_LOCAL = 1 << 0,
	/* Even if the binary, its debug file or another side file is missing or damaged. */
	SYMD_PUBLISH_INCOMPLETE = 1 << 1,
	/* Build from the files alone, and put that in place of what is published, even if poorer.
	 */
	SYMD_PUBLISH_REPLACE = 1 << 2,
};

struct symd_publication {
	const char *location; /* the bucket's URL, or the state directory */
	uint64_t size;        /* of the parts together */
};

/* Builds every part, whatever the timeout, and has the daemon store them for good and for all
 * users. Fails with EPERM unless the caller is root or runs the daemon, with ENODATA if a file
 * is missing, and with EUCLEAN if one is damaged. Success means that the parts were read back.
 * `flags` are enum symd_publish_flag. */
SYMD_API int symd_module_publish(struct symd_module *module, uint32_t flags,
				 struct symd_result *result, const struct symd_publication **ret,
				 struct symd_error *err);

/* Deletes the module's publication from the daemon's bucket and state directory, and its cached
 * parts. `flags` may be SYMD_PUBLISH_LOCAL, which leaves the bucket alone. It takes the same rights
 * as publishing, and fails with ENOENT if nothing was published. `ret` gets a size of 0. With a
 * server, it deletes the tenant's uploads of the module. */
SYMD_API int symd_module_withdraw(struct symd_module *module, uint32_t flags,
				  struct symd_result *result, const struct symd_publication **ret,
				  struct symd_error *err);

enum symd_upload_flag {
	SYMD_UPLOAD_MORE = 1 << 0, /* more follow, so do not wait until every replica knows of it */
};

/* Stores a binary, or a debug, dwz, .dwo, .dwp or .sym file, on the server, for the token's tenant.
 * Fails with EPERM unless the token may write, and with ENOEXEC if the file is none of those.
 * `ret` gets the server's URL and the file's size. */
SYMD_API int symd_upload(struct symd *symd, const char *path, uint32_t flags,
			 struct symd_result *result, const struct symd_publication **ret,
			 struct symd_error *err);

/* ---- Finding the file that was mapped ---- */

/* What a recording, a profile or a log says of a file. Any of it may be NULL or 0. A build id of
 * 20 bytes also matches one that perf would cut or pad with zeros to those bytes. */
struct symd_mapped_file {
	size_t size;      /* sizeof(struct symd_mapped_file) */
	const char *path; /* on the profiled system */
	const void *build_id;
	size_t build_id_size;
	uint32_t pid; /* of a process that had it mapped, and may still be running */
	/* Without a build id, a file must have this inode, and not be modified after this time. */
	uint64_t inode;
	uint64_t inode_generation;
	uint64_t recorded_unix_ns;
};

/* Fails with ESTALE if `file` shows that the module is another build. So 0 is no proof
 * when `file` has no build id. Paths are not compared. */
SYMD_API int symd_module_check(struct symd_module *module, const struct symd_mapped_file *file,
			       struct symd_error *err);

/* The files that one source names, and their modules. Free it before closing its client. */
struct symd_locator;

/* One of a locator's files. It lives as long as the locator, which owns the module: do not
 * close that. The struct may grow at the end, so do not make or copy one. */
struct symd_binary {
	const char *path; /* as the source has it; never NULL */
	const uint8_t *build_id;
	size_t build_id_size;
	uint32_t number; /* from 1, in order of first mention */
	/* symd_locator_find() sets the module, or else the problem. */
	int32_t problem_code; /* an errno: ESTALE if the file is another build */
	const char *problem;
	struct symd_module *module;
};

struct symd_locator_options {
	size_t size; /* sizeof(struct symd_locator_options) */
	/* By default $PERF_BUILDID_DIR, perf's `buildid.dir` or ~/.debug. SYMD_NO_SIDE_FILES keeps
	 * searches out of it. */
	const char *perf_cache_dir;
	uint32_t parts; /* enum symd_part: what to build from a debug file in perf's cache */
	/* Called whenever a search ends without a module. It must not free the locator. */
	void (*on_problem)(void *context, const struct symd_binary *binary);
	void *context;
};

SYMD_API int symd_locator_new(struct symd *symd, const struct symd_locator_options *options,
			      struct symd_locator **ret, struct symd_error *err);
/* Closes its modules. Accepts NULL. */
SYMD_API void symd_locator_free(struct symd_locator *locator);

/* Gives the one entry for `file`. It copies `file`, and opens nothing. Files that differ only in
 * their pid share an entry, which keeps the first pid. */
SYMD_API int symd_locator_add(struct symd_locator *locator, const struct symd_mapped_file *file,
			      const struct symd_binary **ret, struct symd_error *err);
/* Likewise for a mapping that starts at `*file_offset`. If the file has no build id and is a zip
 * file, such as an APK, this gives the library in it, "ARCHIVE!MEMBER", and the offset into that.
 */
SYMD_API int symd_locator_add_mapping(struct symd_locator *locator,
				      const struct symd_mapped_file *file, uint64_t *file_offset,
				      const struct symd_binary **ret, struct symd_error *err);
/* The entry with that number, or NULL past the last. */
SYMD_API const struct symd_binary *symd_locator_binary(const struct symd_locator *locator,
						       uint32_t number);

enum symd_locate_flag {
	/* The source ran on the kernel that is running now, so a "[vdso]" needs no build id. */
	SYMD_LOCATE_SAME_KERNEL = 1 << 0,
	/* For a source that goes on while files are rebuilt: if the entry has no build id and the
	 * file at its path (under the `sysroot`) has changed since the last search, close its
	 * module and search again. No space may still map that module. */
	SYMD_LOCATE_IF_CHANGED = 1 << 1,
};

/* Searches once for the very file that was mapped: among the client's `binaries`, at its path
 * under the `sysroot`, under the process's root, in this process's vdso, in perf's cache, and in
 * the daemon by its build id. Not finding it is no failure; after a failure, the next call searches
 * again. `flags` are enum symd_locate_flag. */
SYMD_API int symd_locator_find(struct symd_locator *locator, const struct symd_binary *binary,
			       uint32_t flags, struct symd_error *err);

/* ---- Symbolizing ---- */

/* Gives `count` answers, in the order of the addresses, which may be of any of the client's
 * modules. There is no limit on `count`, and a few thousand at a time are fastest. `flags` are
 * enum symd_symbolize_flag. */
SYMD_API int symd_symbolize(struct symd *symd, const struct symd_address *addresses, size_t count,
			    uint32_t flags, struct symd_result *result,
			    const struct symd_answer **ret, struct symd_error *err);

/* struct symd_answer is frozen, so further facts come in arrays that run parallel to the answers.
 * `answers` are those that `result` holds, from symd_symbolize() or of one symd_stack. Each array
 * is NULL unless its flag was given. */

/* SYMD_ELF_ADDRESSES: the address that was asked about as an ELF address, or SYMD_NO_ADDRESS. A
 * return address is not moved back to its call. */
SYMD_API const uint64_t *symd_result_elf_addrs(const struct symd_result *result,
					       const struct symd_answer *answers);

/* Finds the symbols that have these linkage names, each with or without "@VERSION". A name can
 * match several symbols or none; matches come in the order of the names, then of the addresses.
 * A name that no symbol has matches the sections of that name.
 * Fails with ENOENT if the module is unknown. */
SYMD_API int symd_find(struct symd_module *module, const char *const *names, size_t count,
		       struct symd_result *result, const struct symd_match **ret, size_t *ret_count,
		       struct symd_error *err);

/* ---- Listing ---- */

/* These calls wait for the index whatever the timeout. They fail with ENOENT if the module is
 * unknown, and with ENODATA if a part cannot be built. `flags` may have SYMD_DEMANGLE and
 * SYMD_SHORT_NAMES. Items come in the order of the ranges, and then of their addresses. */

/* Lists the symbols that start in each range: {a, a + 1} gives the aliases at a, and
 * {0, UINT64_MAX} all. Of aliases, the one that symd_symbolize() gives comes first. */
SYMD_API int symd_list_symbols(struct symd_module *module, const struct symd_range *ranges,
			       size_t count, uint32_t flags, struct symd_result *result,
			       const struct symd_symbol **ret, size_t *ret_count,
			       struct symd_error *err);

struct symd_rows {
	const struct symd_row *rows;
	const struct symd_answer *answers; /* one for each row */
	size_t count;
};

/* Symbolizes every address of the ranges, by cutting them wherever the symbol or the frames change.
 * What has neither is left out. */
SYMD_API int symd_list_rows(struct symd_module *module, const struct symd_range *ranges,
			    size_t count, uint32_t flags, struct symd_result *result,
			    struct symd_rows *ret, struct symd_error *err);

/* Lists the entries of .stack_sizes, in the file's order. */
SYMD_API int symd_list_stack_sizes(struct symd_module *module, uint32_t flags,
				   struct symd_result *result, const struct symd_stack_size **ret,
				   size_t *ret_count, struct symd_error *err);

/* Lists the load segments, which turn file offsets into ELF addresses. They are those of the
 * module's own file or process. One that was opened by a build id or a debug file has those of the
 * copy that was indexed. */
SYMD_API int symd_list_segments(struct symd_module *module, struct symd_result *result,
				const struct symd_segment **ret, size_t *ret_count,
				struct symd_error *err);

/* ---- Unwind rules ---- */

/* Gives `count` answers, in the order of the addresses. For callers that cache rules and apply them
 * themselves; it works for ELF files of any machine. */
SYMD_API int symd_unwind_rules(struct symd *symd, const struct symd_address *addresses,
			       size_t count, struct symd_result *result,
			       const struct symd_rule_answer **ret, struct symd_error *err);

/* For stripped code: gives the ELF address at which each address's function starts, by the bounds
 * in its call frame information. SYMD_NO_ADDRESS where there is none, and throughout a module that
 * has a whole symbol table. */
SYMD_API int symd_find_function_starts(struct symd *symd, const struct symd_address *addresses,
				       size_t count, struct symd_result *result,
				       const uint64_t **ret, struct symd_error *err);

/* Lists every range that has a rule, in ascending order; each `elf_addr` is the range's start. It
 * waits and fails as the other listings do, and with ENODATA if only a debug file has been seen. */
SYMD_API int symd_list_rules(struct symd_module *module, struct symd_result *result,
			     const struct symd_rule_answer **ret, size_t *ret_count,
			     struct symd_error *err);

/* The same rules as a table that a BPF program can search. Also fails with ENOTSUP if the module's
 * stacks cannot be walked, and with EOVERFLOW if its code spans more than 4 GiB. */
SYMD_API int symd_compact_rules(struct symd_module *module, struct symd_result *result,
				struct symd_compact_table *ret, struct symd_error *err);

/* For callers that scan a stack: gives an enum symd_call_verdict for each address, which says
 * whether a call instruction ends there. The first call for a module has its code decoded. */
SYMD_API int symd_find_calls(struct symd *symd, const struct symd_address *addresses, size_t count,
			     struct symd_result *result, const uint8_t **ret,
			     struct symd_error *err);

/* For callers that reconstruct tail calls, from DWARF. A return address gives the call that returns
 * there, if its target may make tail calls. A function's entry gives all of its tail calls. The
 * first call for a module has its DWARF read. */
SYMD_API int symd_find_call_sites(struct symd *symd, const struct symd_address *addresses,
				  size_t count, struct symd_result *result,
				  const struct symd_call_sites **ret, struct symd_error *err);

/* ---- Unwinding one step ---- */

/* A `machine` that a call takes is an ELF e_machine, or 0 for this program's own. In a rule, 0 says
 * that the machine is not known here, so do not pass that on. */

/* Such as "rsp"; NULL for all but the general registers and the program counter. */
SYMD_API const char *symd_register_name(uint32_t machine, unsigned column);

/* These read registers as Linux stores them for `machine`. They fail with ENOTSUP unless that is
 * x86-64, AArch64, i386, ARM or RISC-V 64, and with EINVAL if some are missing. */

/* From an elf_gregset_t, as in NT_PRSTATUS and from PTRACE_GETREGSET. */
SYMD_API int symd_registers_from_gregset(uint32_t machine, const void *gregset, size_t size,
					 struct symd_registers *ret);
/* From the uc_mcontext that a signal handler gets. */
SYMD_API int symd_registers_from_mcontext(uint32_t machine, const void *mcontext, size_t size,
					  struct symd_registers *ret);
/* From PERF_SAMPLE_REGS_USER: a 64-bit value for each bit of the event's `sample_regs_user`. */
SYMD_API int symd_registers_from_perf(uint32_t machine, uint64_t sample_regs_user,
				      const void *values, size_t size, struct symd_registers *ret);

/* Where a copy of the stack that perf made starts. 0 if the register or the machine is unknown. */
SYMD_API uint64_t symd_stack_pointer(uint32_t machine, const struct symd_registers *registers);

/* Such as "frame-pointer" and "end-of-stack". */
SYMD_API const char *symd_found_by_name(enum symd_found_by found_by);
SYMD_API const char *symd_stop_name(enum symd_stop stop);

struct symd_step {
	/* Where the pc lies in its module. Set SYMD_RETURN_ADDRESS for all but a stack's first
	 * frame and those that were found SYMD_BY_SIGNAL_FRAME. */
	struct symd_address address;
	const struct symd_registers *registers;
	struct symd_memory memory;
	uint32_t address_bits; /* how many bits of a signed return address are address; 0 for 48 */
};

struct symd_step_answer {
	uint32_t stop;      /* enum symd_stop; SYMD_GOES_ON if there is a caller */
	uint32_t found_by;  /* enum symd_found_by */
	uint32_t status;    /* enum symd_status, of the address */
	const char *reason; /* why the module gives no answer, or NULL */
	struct symd_registers caller;
};

/* Recovers all the registers of each frame's caller that can be known, by the rule alone. */
SYMD_API int symd_unwind_steps(struct symd *symd, const struct symd_step *steps, size_t count,
			       struct symd_result *result, const struct symd_step_answer **ret,
			       struct symd_error *err);

/* ---- Address spaces ---- */

/* What a process has mapped where. Free a client's spaces before closing it. */
struct symd_space;

/* An empty space for that ELF e_machine; 0 is this program's own. Fails with ENOTSUP unless it is
 * x86-64, AArch64, i386, ARM or RISC-V 64. */
SYMD_API int symd_space_new(struct symd *symd, uint32_t machine, struct symd_space **ret,
			    struct symd_error *err);
/* The mappings of a running process, which is not stopped. Its modules are opened at once, also
 * those that are deleted or lie in another mount namespace, and so outlast it. They belong to the
 * space and its copies. */
SYMD_API int symd_space_of_process(struct symd *symd, uint32_t pid, struct symd_space **ret,
				   struct symd_error *err);
/* As fork() does, in constant time. Changes to one do not show in the other. */
SYMD_API int symd_space_copy(const struct symd_space *space, struct symd_space **ret,
			     struct symd_error *err);
/* Accepts NULL. */
SYMD_API void symd_space_free(struct symd_space *space);

/* As mmap() does: the mapping replaces what it overlaps. It is copied with its strings. Its module
 * stays the caller's, and must stay open for as long as a space maps it. */
SYMD_API int symd_space_map(struct symd_space *space, const struct symd_mapping *mapping,
			    struct symd_error *err);
/* Maps what a PERF_RECORD_MMAP2 of the running kernel describes: a file, the vdso or anonymous
 * memory. `record` starts with its perf_event_header. The module belongs to `locator`, which must
 * outlive the space. A file that is not found is no failure: its mapping gets a `problem`. */
SYMD_API int symd_space_map_mmap2(struct symd_space *space, struct symd_locator *locator,
				  const void *record, size_t size, struct symd_error *err);
/* As munmap() does. */
SYMD_API int symd_space_unmap(struct symd_space *space, uint64_t start, uint64_t end,
			      struct symd_error *err);

SYMD_API uint32_t symd_space_machine(const struct symd_space *space);

/* Mappings that a space hands out, here or in frames, are valid until it is changed or freed. */

/* All of them, in ascending order. It cannot fail. Every mapping that the space hands out, before
 * this call or after it, points into this array. */
SYMD_API const struct symd_mapping *symd_space_mappings(const struct symd_space *space,
							size_t *ret_count);
/* NULL if nothing is mapped there. */
SYMD_API const struct symd_mapping *symd_space_find(const struct symd_space *space,
						    uint64_t runtime_addr);

/* An address within `mapping` as the other calls take it, with `flags` (enum symd_address_flag)
 * added. */
static inline struct symd_address symd_mapping_address(const struct symd_mapping *mapping,
						       uint64_t runtime_addr, uint32_t flags)
{
	struct symd_address address = {mapping->module,
				       runtime_addr - mapping->start + mapping->file_offset,
				       flags | SYMD_FILE_OFFSET};
	return address;
}

/* A runtime address in that mapping of code, less its ELF address. Fails with ENODATA if the
 * mapping has no module, or holds none of its code. */
SYMD_API int symd_mapping_bias(const struct symd_mapping *mapping, struct symd_result *result,
			       uint64_t *ret, struct symd_error *err);

/* Like symd_symbolize(), for runtime addresses of code. Their `module` is ignored, and their only
 * flag is SYMD_RETURN_ADDRESS. The answers are those that a stack's frames would get there. */
SYMD_API int symd_space_symbolize(struct symd_space *space, const struct symd_address *addresses,
				  size_t count, uint32_t flags, struct symd_result *result,
				  const struct symd_answer **ret, struct symd_error *err);

/* ---- Unwinding whole stacks ---- */

struct symd_unwind_options {
	size_t size;              /* sizeof(struct symd_unwind_options) */
	uint32_t frame_limit;     /* for one stack: 1,024 by default, and at most 1,048,576 */
	uint32_t symbolize;       /* nonzero to get `answers` */
	uint32_t symbolize_flags; /* enum symd_symbolize_flag */
};

/* Gives `count` stacks, in the order of the samples, which may be of any of the client's spaces.
 * There is no limit on `count`, and a few hundred at a time are fastest. */
SYMD_API int symd_unwind_stacks(struct symd *symd, const struct symd_sample *samples, size_t count,
				const struct symd_unwind_options *options,
				struct symd_result *result, const struct symd_stack **ret,
				struct symd_error *err);

/* ---- Snapshots of processes and core files ---- */

struct symd_thread {
	uint32_t tid;
	uint32_t crashed; /* nonzero for the one that took the fatal signal */
	const char *name; /* or NULL */
};

/* A file of code that the process had loaded. It is valid while the space maps the file. */
struct symd_loaded_module {
	const char *path; /* as the process or the dump has it */
	const uint8_t *build_id;
	size_t build_id_size; /* 0 if it is not known */
	uint64_t start;       /* runtime addresses */
	uint64_t end;
	/* NULL if it could not be opened. With a problem, it is opened by its build id alone. */
	struct symd_module *module;
	const char *problem; /* why its file is not used, or NULL */
	uint32_t is_program;
};

/* Everything that it points to lives as long as it does. Free it before closing its client. */
struct symd_snapshot {
	struct symd_space *space;
	/* The crashed thread comes first, or else the main one. */
	const struct symd_thread *threads;
	const struct symd_sample *samples; /* one for each thread, for symd_unwind_stacks() */
	size_t thread_count;

	uint32_t pid;
	const char *command; /* or NULL */
	uint32_t signal;     /* the one that ended the process, or 0 */
	int32_t signal_code;
	uint32_t has_fault_addr;
	uint64_t fault_addr;
	uint32_t truncated;          /* nonzero if the core file is cut short */
	const char *const *warnings; /* what is missing or was not used; ends with NULL */

	uint32_t has_signal_code;
	const struct symd_loaded_module *modules; /* ascending */
	size_t module_count;
	/* What a minidump says of its machine; otherwise NULL and 0. */
	const char *system; /* "Linux" or "Android" */
	const char *system_version;
	uint32_t cpu_count;
};

/* Stops the process for as long as it takes to copy its registers and stacks, and always lets it go
 * on. It needs the right to trace the process, which cannot be the caller's own. */
SYMD_API int symd_snapshot_of_process(struct symd *symd, uint32_t pid, struct symd_snapshot **ret,
				      struct symd_error *err);

struct symd_core_options {
	size_t size;            /* sizeof(struct symd_core_options) */
	const char *executable; /* where the program's file is now */
};

/* Reads an uncompressed core file or minidump; the snapshot keeps a duplicate of `fd`. The
 * `file_offset` of a minidump's mappings counts from their module's start, and so do those of its
 * modules' segments. Its files are sought as symd_locator_find() does. One that is not the one that
 * the process had mapped is never used: its mappings get a `problem`, and whatever the daemon knows
 * under the right build id. Fails with ENOEXEC unless the core holds at least one thread. */
SYMD_API int symd_snapshot_of_core(struct symd *symd, int fd,
				   const struct symd_core_options *options,
				   struct symd_snapshot **ret, struct symd_error *err);

/* Accepts NULL. */
SYMD_API void symd_snapshot_free(struct symd_snapshot *snapshot);

/* ---- Code that is made at run time ---- */

/* The symbols of one process's JIT code. It needs no daemon, and is for one thread at a time. */
struct symd_jit;

struct symd_jit_line {
	uint64_t offset;  /* into the symbol; the line holds from there to the next */
	const char *file; /* or NULL */
	uint32_t line;
	uint32_t column;
};

struct symd_jit_symbol {
	uint64_t start; /* a runtime address */
	uint64_t size;
	const char *name;
	const char *origin; /* what the code belongs to, such as a kernel module; or NULL */
	const struct symd_jit_line *lines;
	size_t line_count;
};

/* NULL when memory ran out. */
SYMD_API struct symd_jit *symd_jit_new(void);
/* Accepts NULL. */
SYMD_API void symd_jit_free(struct symd_jit *jit);

/* Copies the symbol, with its lines and strings. It replaces what it overlaps, as mmap() does. */
SYMD_API int symd_jit_add(struct symd_jit *jit, const struct symd_jit_symbol *symbol,
			  struct symd_error *err);
/* Removes the symbol that starts at `from` and adds it at `to`. Fails with ENOENT if none does. */
SYMD_API int symd_jit_move(struct symd_jit *jit, uint64_t from, uint64_t to,
			   struct symd_error *err);
/* As munmap() does. */
SYMD_API int symd_jit_remove(struct symd_jit *jit, uint64_t start, uint64_t end,
			     struct symd_error *err);

/* NULL if there is none. It is valid until the table changes. */
SYMD_API const struct symd_jit_symbol *symd_jit_find(const struct symd_jit *jit,
						     uint64_t runtime_addr);
/* Steps through the table: gives the symbol of the first range that starts at or after the end of
 * `range`, and sets that to it; or NULL. Start with zeros. Newer code can cut a symbol in several.
 */
SYMD_API const struct symd_jit_symbol *symd_jit_next(const struct symd_jit *jit,
						     struct symd_range *range);
/* For a symbol that one of those gave; NULL if it has no line there. */
SYMD_API const struct symd_jit_line *symd_jit_line_at(const struct symd_jit_symbol *symbol,
						      uint64_t runtime_addr);

/* Has symd_jit_update() read a perf map or a jitdump. The file is kept open. */
SYMD_API int symd_jit_follow(struct symd_jit *jit, const char *path, struct symd_error *err);
/* Likewise for the jitdump of a running process, or else its perf map, under its own root and by
 * the pid that it has in its own namespace. Fails with ENOENT if it has neither, so far. */
SYMD_API int symd_jit_follow_process(struct symd_jit *jit, uint32_t pid, struct symd_error *err);
/* Gives up the descriptors of the files that are followed so far, for a caller with thousands of
 * processes. symd_jit_update() then opens a file by its name, for a moment, when it has grown. */
SYMD_API void symd_jit_close_files(struct symd_jit *jit);
/* Reads what the files have gained: all of a perf map, and of a jitdump the records up to
 * `until_ns` on CLOCK_MONOTONIC, which may be UINT64_MAX. A file that fails is read no further. */
SYMD_API int symd_jit_update(struct symd_jit *jit, uint64_t until_ns, struct symd_error *err);
/* Has the daemon turn the unwinding records that updates have met into rules, which `jit` keeps.
 * It costs nothing while none is new. After a failure, their code has no rules. */
SYMD_API int symd_jit_read_rules(struct symd_jit *jit, struct symd *symd, struct symd_error *err);

/* Has symd_unwind_stacks() name and unwind the space's frames in no module by `jit`, which may be
 * NULL and stays the caller's. Copies of the space share it. */
SYMD_API void symd_space_set_jit(struct symd_space *space, const struct symd_jit *jit);

/* ---- The kernel ---- */

/* With none of these, it is the running kernel. */
struct symd_kernel_options {
	size_t size;          /* sizeof(struct symd_kernel_options) */
	const char *kallsyms; /* a file in the form of /proc/kallsyms */
	const char *vmlinux;  /* by default it is looked for, by these two: */
	const char *release;  /* as `uname -r` gives it */
	const void *build_id;
	size_t build_id_size;
	/* A symbol such as "_text" and where it was, if that may have been in another boot. */
	const char *anchor;
	uint64_t anchor_addr;
	/* If the running kernel does not serve, take the list that this locator finds in perf's
	 * cache under `build_id`. */
	const struct symd_locator *locator;
};

/* Close it before its client. */
struct symd_kernel {
	/* The listed functions, with "[NAME]" as the origin of those of modules and "[bpf]" of BPF
	 * programs. The caller may add and remove symbols. */
	struct symd_jit *symbols;
	struct symd_module *vmlinux; /* NULL if it was not found */
	const char *vmlinux_problem; /* why not */
	uint64_t kaslr_offset;       /* a runtime address less its address in vmlinux */
};

/* A vmlinux is used only if its symbols lie as the list says. Fails with EACCES if kptr_restrict
 * hides the list's addresses, unless an anchor and vmlinux make up for that. */
SYMD_API int symd_kernel_open(struct symd *symd, const struct symd_kernel_options *options,
			      struct symd_kernel **ret, struct symd_error *err);
/* Accepts NULL. */
SYMD_API void symd_kernel_close(struct symd_kernel *kernel);

/* Like symd_symbolize(), for runtime addresses, whose `module` is ignored. Symbols start at runtime
 * addresses too. */
SYMD_API int symd_kernel_symbolize(struct symd_kernel *kernel, const struct symd_address *addresses,
				   size_t count, uint32_t flags, struct symd_result *result,
				   const struct symd_answer **ret, struct symd_error *err);

/* ---- The daemon ---- */

struct symd_counter {
	const char *name; /* those that end in "_total" only rise */
	uint64_t value;
	uint64_t limit; /* 0 if it has none */
};

/* A build of some parts. */
struct symd_job {
	const char *subject; /* such as "lines of /usr/bin/ls" */
	const char *reason;  /* why it failed; NULL while it runs */
	uint64_t age_ms;     /* since it began, or since it failed */
	uint32_t uid;        /* whom it is for */
	uint32_t percent_done;
};

struct symd_daemon_info {
	uint32_t pid;
	const char *release;
	uint64_t uptime_ms;
	const char *socket_path;
	const char *cache_dir;
	const struct symd_counter *counters;
	size_t counter_count;
	/* The caller's own; root and the daemon's user see everyone's. */
	const struct symd_job *jobs;
	size_t job_count;
	const struct symd_job *failures; /* the latest, newest first */
	size_t failure_count;
};

SYMD_API int symd_daemon_describe(struct symd *symd, struct symd_result *result,
				  const struct symd_daemon_info **ret, struct symd_error *err);

struct symd_cached_module {
	const uint8_t *build_id;
	size_t build_id_size;
	uint64_t size;              /* on disk */
	uint64_t used_unix_ms;      /* when a part of it was last built or opened */
	const char *const *parts;   /* their names; ends with NULL */
	const char *const *damaged; /* likewise: those that this call has set aside */
	uint32_t shared;            /* nonzero if it serves every user */
	uint32_t uid;               /* otherwise, whose files it came of */
};

enum symd_cache_flag {
	/* Read every part whole. A damaged one is set aside, and built again when next needed. */
	SYMD_CACHE_VERIFY = 1 << 0,
};

/* The caller's modules on disk and the shared ones, most recently used first; for root and the
 * daemon's user, all. `flags` are enum symd_cache_flag. */
SYMD_API int symd_daemon_list_cache(struct symd *symd, uint32_t flags, struct symd_result *result,
				    const struct symd_cached_module **ret, size_t *ret_count,
				    struct symd_error *err);

/* Returns once the daemon has answered its requests in flight and gone. */
SYMD_API int symd_daemon_stop(struct symd *symd, struct symd_error *err);

#ifdef __cplusplus
}
#endif

#endif
