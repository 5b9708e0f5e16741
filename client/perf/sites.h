/* The distinct places in code that a recording's stacks pass through. Each is symbolized once, in
 * a batch with the others that are new. Strings are offsets in `strings`. */
#pragma once

#include "base/intern.h"
#include "perf/frame_link.h"
#include "perf/tasks.h"

enum site_kind {
	SITE_BINARY,
	SITE_KERNEL,
	SITE_JIT,
	SITE_UNKNOWN
};

struct site_frame {
	uint32_t function;
	uint32_t alias; /* another form of that name, if the sites need one */
	uint32_t file;
	uint32_t line;
	uint32_t column;
	uint32_t start_line;
};

struct site {
	enum site_kind kind;
	uint32_t flags;   /* SYMD_RETURN_ADDRESS or 0 */
	uint64_t address; /* an offset in the binary; otherwise a runtime address */
	const struct symd_binary *binary;
	uint32_t module_name;
	uint32_t first_frame;    /* innermost first */
	uint32_t frame_count;    /* 0 if it has no name */
	uint64_t function_start; /* then, its function's ELF address; 0 if unknown */
	enum frame_link link;
	bool has_symbol_offset;
	uint64_t symbol_offset;
};

/* What is known of each binary, by its number. */
struct binary_use {
	struct symd_mapping mapping; /* the first in which a stack met it */
	size_t site_count;
	size_t unnamed_count;
	bool has_lines;
};

/* Failing to allocate sticks, and sites_symbolize() reports it. */
struct sites {
	const struct tasks *tasks;
	bool needs_offsets; /* from the start of the symbol */
	bool needs_links;
	bool needs_function_starts;
	bool needs_aliases;
	uint32_t alias_flags; /* enum symd_symbolize_flag */

	ARRAY(struct site) all;
	ARRAY(struct site_frame) frames;
	ARRAY(struct binary_use) uses;
	struct interner strings;
	struct int_map by_offset;   /* a key to a position + 1 */
	struct int_map by_address;  /* of the kernel's */
	struct int_map by_contents; /* of the rest */
	size_t symbolized_count;
	ARRAY(struct symd_address) batch;
	bool failed;

	struct symd_kernel_options kernel_options; /* what the recording says of its kernel */
	struct symd_range kernel_range;            /* likewise; empty if it does not */
	struct symd_kernel *kernel;
	struct symd_error kernel_problem; /* its code is 0 until there is one */
};

void sites_clear(struct sites *sites);

/* These give a position in `all`. */

uint32_t sites_add_in_binary(struct sites *sites, const struct symd_mapping *mapping,
			     uint64_t file_offset, uint32_t flags, uint64_t key);

static inline uint32_t sites_in_binary(struct sites *sites, const struct symd_mapping *mapping,
				       uint64_t runtime_addr, uint32_t flags)
{
	const struct symd_binary *binary = mapping->context;
	uint64_t offset = runtime_addr - mapping->start + mapping->file_offset;
	uint64_t key = (uint64_t)binary->number << 42 | (offset << 23 >> 22) | (flags != 0);
	uint64_t position = int_map_get(&sites->by_offset, key);
	return LIKELY(position) ? (uint32_t)position - 1
				: sites_add_in_binary(sites, mapping, offset, flags, key);
}

uint32_t sites_in_kernel(struct sites *sites, uint64_t runtime_addr, uint32_t flags);
/* Code that came and went while recording; `symbol` is NULL if nothing is known of it. */
uint32_t sites_in_dynamic(struct sites *sites, enum site_kind kind,
			  const struct symd_jit_symbol *symbol, uint64_t runtime_addr,
			  uint32_t flags);

/* Gives frames to the sites that were added since the last call. It uses the options' result. */
int sites_symbolize(struct sites *sites, struct symd_error *err);

static inline const char *sites_string(const struct sites *sites, uint32_t offset)
{
	return interned_string(&sites->strings, offset);
}

uint32_t sites_intern(struct sites *sites, const char *text);
