/* libsymd: symbolization and unwinding through the symd daemon.
 *
 * Errors. A function that can fail returns 0 or a negative errno, and describes the failure in
 * `err` unless that is NULL. An address without an answer is not a failure: it gets a status.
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

#ifdef __cplusplus
extern "C" {
#endif

#define SYMD_API __attribute__((visibility("default")))

struct symd_error {
	int code; /* a positive errno */
	char message[508];
};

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
};

struct symd_options {
	size_t size;    /* sizeof(struct symd_options) */
	uint32_t flags; /* enum symd_flag */
	/* How long one call waits for an index that is being built, before it answers with what is
	 * ready and SYMD_PENDING. 0 waits until the build ends. */
	uint32_t timeout_ms;
	/* By default $SYMD_SOCKET; else the system's daemon if there is one; else the user's. */
	const char *socket_path;
	/* For a daemon that is started on demand. By default $SYMD_CACHE_DIR, else ~/.cache/symd.
	 */
	const char *cache_dir;
	/* The program to start; by default the one that was installed with this library. */
	const char *daemon_path;
	/* More directories in which to look for debug files, ending with NULL. */
	const char *const *debug_dirs;
	/* Called a few times a second while a call waits for an index, and with 100 at the end. */
	void (*progress)(void *context, const char *module_name, unsigned percent_done);
	void *progress_context;
};

/* Connects to the daemon, starting one if need be. The options are copied. A connection that is
 * lost later is made again by the call that needs it. */
SYMD_API int symd_open(const struct symd_options *options, struct symd **ret,
		       struct symd_error *err);
/* Also closes the modules that are still open. Accepts NULL. */
SYMD_API void symd_close(struct symd *symd);

/* ---- Results ---- */

/* Owns what a call returns: its arrays and every string that they point to. All of it stays valid
 * until the result is used for another call or freed, even once its modules and client are closed.
 * Reuse one result for many calls, and they allocate nothing. */
struct symd_result;

/* NULL when memory ran out. */
SYMD_API struct symd_result *symd_result_new(void);
/* Accepts NULL. */
SYMD_API void symd_result_free(struct symd_result *result);

/* What became of an address, or of a module. */
enum symd_status {
	SYMD_OK,
	SYMD_NO_SYMBOL,      /* inside the module, but no symbol or function covers it */
	SYMD_OUTSIDE_MODULE, /* in none of the module's load segments */
	SYMD_UNKNOWN_MODULE, /* nothing is known under the build id */
	SYMD_NEEDS_FILE,     /* the rest of the answer needs a file that nobody has offered */
	SYMD_PENDING,        /* the rest is still being built */
	SYMD_FAILED,         /* the rest could not be built */
};

/* Such as "no-symbol". */
SYMD_API const char *symd_status_name(enum symd_status status);

/* ---- Modules ---- */

/* An executable, a shared library or a debug-only file. */
struct symd_module;

/* Sets of the parts of a module's index. */
enum symd_part {
	SYMD_PART_SYMBOLS = 1 << 0,
	SYMD_PART_LINES = 1 << 1,
	SYMD_PART_UNWIND = 1 << 2,
};

/* Offers a file to the daemon and waits for its symbols, whatever the timeout. The other parts
 * are built when first needed, unless `parts` (enum symd_part) asks for them now. Fails with
 * ENOEXEC if the file is not usable ELF. The module holds no descriptor. */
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
/* Accepts NULL. */
SYMD_API void symd_module_close(struct symd_module *module);

/* The GNU build id, or a hash of the file if it has none. It lives as long as the module. */
SYMD_API const uint8_t *symd_module_build_id(const struct symd_module *module, size_t *ret_size);

struct symd_part_info {
	const char *name; /* such as "lines" */
	uint64_t size;
	uint64_t item_count;       /* symbols, rows or names */
	const char *const *inputs; /* such as "dwarf"; ends with NULL */
	const char *notes;         /* lines of text: what could not be read */
	const char *sources; /* lines of text: files that the daemon used, sought or refused */
	int shared;          /* it came from the daemon's own sources, and serves every user */
};

struct symd_module_info {
	enum symd_status status; /* of the parts that were asked for */
	const char *reason;      /* NULL when the status is SYMD_OK */
	uint64_t generation;     /* rises whenever the module gains a part or a better one */
	uint32_t machine;        /* the ELF e_machine */
	const struct symd_part_info *const *parts; /* those that exist; ends with NULL */
	const char *searched; /* lines of text: where this library looked for side files */
};

/* Builds `parts` (enum symd_part), and says what is known of the module and from where. */
SYMD_API int symd_module_describe(struct symd_module *module, uint32_t parts,
				  struct symd_result *result, const struct symd_module_info **ret,
				  struct symd_error *err);

/* Has the daemon forget the module, and delete the parts that came of this user's files. */
SYMD_API int symd_module_evict(struct symd_module *module, struct symd_error *err);

/* ---- Symbolizing ---- */

enum symd_address_flag {
	/* An offset into the binary: runtime address - start of mapping + offset of mapping. */
	SYMD_FILE_OFFSET = 1 << 0,
	/* It was found on a stack, so the answer is for the call just before it. */
	SYMD_RETURN_ADDRESS = 1 << 1,
	/* An address of data: only its symbol is looked up, and it gets no frames. */
	SYMD_DATA = 1 << 2,
};

struct symd_address {
	struct symd_module *module;
	uint64_t address; /* as the ELF file's own tables give it, unless the flags say otherwise */
	uint32_t flags;   /* enum symd_address_flag */
};

/* What is unknown is NULL or 0. Strings are bytes from the file, and need not be UTF-8. */
struct symd_frame {
	const char *function;
	const char *file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator; /* as DWARF has it; clang packs several values into one */
	uint32_t start_line;    /* where the function is declared */
};

struct symd_answer {
	/* From the innermost inlined function to the physical one. */
	const struct symd_frame *frames;
	uint32_t frame_count;
	uint32_t status; /* enum symd_status */
	/* The ELF symbol that covers the address, or NULL. */
	const char *symbol_name;
	uint64_t symbol_start;
	uint64_t symbol_size;
	/* Why the answer is missing or what it lacks, or NULL. */
	const char *reason;
};

enum symd_symbolize_flag {
	/* Only what the symbol tables give, which is ready in milliseconds. */
	SYMD_NO_LINES = 1 << 0,
	/* Turn C++ and Rust linkage names into source names. */
	SYMD_DEMANGLE = 1 << 1,
};

/* Gives `count` answers, in the order of the addresses, which may be of any of the client's
 * modules. There is no limit on `count`, and a few thousand at a time are fastest. `flags` are
 * enum symd_symbolize_flag. */
SYMD_API int symd_symbolize(struct symd *symd, const struct symd_address *addresses, size_t count,
			    uint32_t flags, struct symd_result *result,
			    const struct symd_answer **ret, struct symd_error *err);

struct symd_match {
	size_t name_index;
	uint64_t elf_addr;
	uint64_t size;
	const char *version; /* or NULL */
};

/* Finds the symbols that have these linkage names, each with or without "@VERSION". A name can
 * match several symbols or none; matches come in the order of the names, then of the addresses.
 * Fails with ENOENT if the module is unknown. */
SYMD_API int symd_find(struct symd_module *module, const char *const *names, size_t count,
		       struct symd_result *result, const struct symd_match **ret, size_t *ret_count,
		       struct symd_error *err);

/* ---- The daemon ---- */

struct symd_counter {
	const char *name; /* those that end in "_total" only rise */
	uint64_t value;
	uint64_t limit; /* 0 if it has none */
};

struct symd_daemon_info {
	uint32_t pid;
	const char *release;
	uint64_t uptime_ms;
	const char *socket_path;
	const char *cache_dir;
	const struct symd_counter *counters;
	size_t counter_count;
};

SYMD_API int symd_daemon_describe(struct symd *symd, struct symd_result *result,
				  const struct symd_daemon_info **ret, struct symd_error *err);
/* Returns once the daemon has answered its requests in flight and gone. */
SYMD_API int symd_daemon_stop(struct symd *symd, struct symd_error *err);

#ifdef __cplusplus
}
#endif

#endif
