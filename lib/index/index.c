#include "index/index.h"

const char *status_name(enum status status)
{
	static const char *const names[STATUS_COUNT] = {
		[STATUS_OK] = "ok",
		[STATUS_NO_SYMBOL] = "no-symbol",
		[STATUS_OUTSIDE_MODULE] = "outside-module",
		[STATUS_UNKNOWN_MODULE] = "unknown-module",
		[STATUS_NEEDS_FILE] = "needs-file",
		[STATUS_PENDING] = "pending",
		[STATUS_FAILED] = "failed",
	};
	return status < STATUS_COUNT ? names[status] : "unknown";
}

enum status index_lacks_part(const struct index *index, const char **ret_reason)
{
	*ret_reason = index->reason;
	return index->status == STATUS_OK ? STATUS_UNKNOWN_MODULE : index->status;
}

enum status query_resolve(const struct query *query, uint64_t *ret_elf_addr,
			  const char **ret_reason)
{
	*ret_elf_addr = query->address - !!(query->flags & QUERY_RETURN_ADDRESS);
	*ret_reason = NULL;
	if (!(query->flags & QUERY_FILE_OFFSET))
		return STATUS_OK;

	const struct part *part = query->index->parts[PART_SYMBOLS];
	if (!part)
		return index_lacks_part(query->index, ret_reason);
	if (!(part->header->inputs & INPUT_BINARY)) {
		*ret_reason = "file offsets need the binary, and only its debug file is known";
		return STATUS_NEEDS_FILE;
	}
	return symbols_offset_to_addr(&part->symbols, *ret_elf_addr, ret_elf_addr)
		       ? STATUS_OK
		       : STATUS_OUTSIDE_MODULE;
}
