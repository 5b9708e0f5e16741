/* What a file is, and by which id it can be found: what symd-index says of an upload. */
#pragma once

#include "base/error.h"
#include "index/origin.h"

#define REPORT_MAX_ID_SIZE 64 /* as debuginfod's clients have it */
#define REPORT_MAX_UNITS 64

enum file_kind {
	FILE_UNSTRIPPED, /* a binary with its DWARF */
	FILE_BINARY,
	FILE_DEBUG,
	FILE_SYMBOLS, /* a debug file without DWARF */
	FILE_BREAKPAD,
	/* From here on, they are of no one module. */
	FILE_DWZ,
	FILE_DWO,
	FILE_DWP,
	FILE_KIND_COUNT,
};

struct file_report {
	uint32_t kind;
	uint32_t id_size;
	/* A build id. For split DWARF, the sum of its units' ids, most significant byte first. */
	uint8_t id[REPORT_MAX_ID_SIZE];
	struct code_fingerprint code;
	uint64_t unit_count;
	uint64_t units[REPORT_MAX_UNITS]; /* the lowest ids of a package */
};

/* In symd-index. Fails with ENOEXEC if it is no file that a conversion could find and use. */
int inspect_file(int fd, struct file_report *ret, struct symd_error *err);
