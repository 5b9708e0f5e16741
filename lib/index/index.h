/* What is known of one module: the parts that are ready, and why any other is not. */
#pragma once

#include "index/part.h"

/* The values are those of the protocol and the C API. */
enum status {
	STATUS_OK,
	STATUS_NO_SYMBOL,
	STATUS_OUTSIDE_MODULE,
	STATUS_UNKNOWN_MODULE,
	STATUS_NEEDS_FILE,
	STATUS_PENDING,
	STATUS_FAILED,
	STATUS_COUNT,
};

/* Such as "no-symbol". */
const char *status_name(enum status status);

/* It borrows its parts and its reason, and so do the answers that come of it. */
struct index {
	/* NULL when not ready. A companion must accompany the parent beside it. */
	struct part *parts[PART_KIND_COUNT];
	/* What an address gets, with all that is ready, when it needs a part that is missing. */
	enum status status;
	const char *reason;
};

/* The status and reason for an address that cannot be answered at all without a missing part. */
enum status index_lacks_part(const struct index *index, const char **ret_reason);

enum query_flag {
	QUERY_FILE_OFFSET = 1 << 0,
	QUERY_RETURN_ADDRESS = 1 << 1,
	QUERY_DATA = 1 << 2,
	QUERY_ALL_FLAGS = (1 << 3) - 1,
};

/* Laid out like struct symd_address, whose module starts with its index. */
struct query {
	const struct index *index;
	uint64_t address;
	uint32_t flags; /* enum query_flag */
};

/* The ELF address that `query` asks about. If the status is not OK there is none, and `ret_reason`
 * may say why. An ELF address needs no part, and is not checked against the load segments. */
enum status query_resolve(const struct query *query, uint64_t *ret_elf_addr,
			  const char **ret_reason);
